#!/usr/bin/env python3
"""Times the reading of a long PDF and a long sheet: benches/documents.py [BINARY]."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

SCHEMAS = "http://schemas.openxmlformats.org"
LINE = b"(The buyer shall pay the whole amount within thirty days of the date of the invoice.)'\n"


def write_pdf(path: Path, pages: int) -> None:
    """Each page has 50 lines."""
    content = zlib.compress(b"BT /F 10 Tf 14 TL 60 780 Td\n" + LINE * 50 + b"ET")
    kids = b" ".join(b"%d 0 R" % (4 + 2 * page) for page in range(pages))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, pages),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for _ in range(pages):
        page = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(b"<<%s/Contents %d 0 R>>" % (page, len(objects) + 2))
        objects.append(b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(content), content))
    data = b"%PDF-1.4\n"
    table = b""
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(data))
    path.write_bytes(data + b"xref\n0 %d\n0000000000 65535 f \n" % size + table + trailer)


def write_workbook(path: Path, rows: int) -> None:
    """Four columns of text and four of numbers."""
    lines = []
    for row in range(1, rows + 1):
        texts = [f'<c r="{column}{row}" t="inlineStr"><is><t>客户 {row}</t></is></c>' for column in "ABCD"]
        numbers = [f'<c r="{column}{row}"><v>{row / 4}</v></c>' for column in "EFGH"]
        lines.append(f'<row r="{row}">{"".join(texts + numbers)}</row>')
    kinds = f"{SCHEMAS}/officeDocument/2006/relationships"
    space = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{kinds}"'

    def link(kind: str, target: str) -> str:
        entry = f'<Relationship Id="r1" Type="{kinds}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{entry}</Relationships>'

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets>'
        book.writestr("xl/workbook.xml", f"<workbook {space}>{sheets}</workbook>")
        data = f"<sheetData>{''.join(lines)}</sheetData>"
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet {space}>{data}</worksheet>")


def processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(binary: Path, file: Path) -> None:
    command = [str(binary), "tools", "call", "read_file", f'{{"path": "{file.name}"}}']
    environment = {"AGENT_HOME": str(file.parent / "home"), "PATH": os.defpath}
    walls = []
    processor = []
    for _ in range(5):
        started = time.perf_counter()
        before = processor_seconds()
        subprocess.run(command, cwd=file.parent, env=environment, check=True, stdout=subprocess.DEVNULL)
        walls.append(time.perf_counter() - started)
        processor.append(processor_seconds() - before)
    print(f"{file.name}: {statistics.median(walls):.2f} s, {statistics.median(processor):.2f} s of processor time")


def main() -> None:
    binary = Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/agent").resolve()
    with tempfile.TemporaryDirectory() as folder:
        pdf = Path(folder, "100-pages.pdf")
        workbook = Path(folder, "100000-rows.xlsx")
        write_pdf(pdf, 100)
        write_workbook(workbook, 100_000)
        measure(binary, pdf)
        measure(binary, workbook)


if __name__ == "__main__":
    main()
