#!/usr/bin/env python3
"""Rewrites startup.ld from the code and data that ordinary runs really touch. Needs valgrind and openssl.

A stale file still links and runs: what it does not name is placed among the rest, which costs memory at start-up.
"""

from __future__ import annotations

import re
import subprocess
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rig import AGENT, ROOT, Rig, call, say, script

MAIN = "*/deps/agent-*"


class Section(NamedTuple):
    address: int
    size: int
    file: str
    name: str


def link(link_map: Path) -> list[Section]:
    """The binary's input sections by address, from the map that lld writes."""
    flag = f"link-arg=-Wl,-Map={link_map}"
    subprocess.run(["cargo", "rustc", "--release", "--bin", "agent", "--", "-C", flag], cwd=ROOT, check=True)
    line = re.compile(r"^ *(\w+) +\w+ +(\w+) +\d+ +(\S+):\((\.(?:text|rodata|data\.rel\.ro)\S*)\)$", re.MULTILINE)
    found = line.findall(link_map.read_text())
    return sorted(Section(int(at, 16), int(size, 16), file, name) for at, size, file, name in found if size != "0")


def touched(rig: Rig, sections: list[Section], stdin: bytes | None = None) -> set[Section]:
    """The sections that one run reads or executes."""
    trace, starts = rig.home / "trace", [section.address for section in sections]
    tracer = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--child-silent-after-fork=yes", f"--log-file={trace}"]
    rig.run(*tracer, AGENT, "ask", "Go.", stdin=stdin)
    with trace.open() as lines:
        addresses = {int(word, 16) for word in {line[3:].partition(",")[0] for line in lines if line[0] in "I "}}
    nearest = ((sections[bisect(starts, address) - 1], address) for address in addresses if address >= starts[0])
    return {section for section, address in nearest if address < section.address + section.size}


def ordinary_runs(sections: list[Section]) -> Iterator[set[Section]]:
    """What each run touches, the commonest run first."""
    rig = Rig()
    yield touched(rig, sections) | touched(rig, sections, b"piped text\n" * 10_000)
    rig = Rig(tls=True)
    rig.configure('allow = ["calculator"]')
    yield touched(rig, sections)
    (rig.work / "file").write_text("text\n")
    rig.answer = script(call("read_file", {"path": "file"}), say("Done."))
    yield touched(rig, sections)


def file_pattern(section: Section) -> str:
    """The crate or the object, without the hashes in its name."""
    archive, _, member = section.file.rstrip(")").rpartition("/")[2].partition("(")
    if archive.endswith(".rcgu.o"):
        return MAIN
    if member.endswith(".rcgu.o"):
        return f"*/{archive.partition('-')[0]}-*"
    return f"*{re.sub('^[0-9a-f]{16}-', '', member or archive)}"


def without_hashes(name: str) -> str:
    """A pattern that still fits after a change of toolchain or dependencies."""
    return re.sub(r"Cs[0-9A-Za-z]{9,11}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h", name)[:160]) + "*"


def code_order(runs: list[set[Section]], sections: list[Section]) -> list[str]:
    """A generic function's pattern also takes its unused instances, so it comes last, after the exact names."""
    ran, unused = set().union(*runs), Counter[str]()
    for section in sections:
        unused[without_hashes(section.name)] += section.size * (section not in ran)

    def rule(section: Section, exact: bool) -> str:
        # The names in the few lines of main.rs change with the flag that asks for the map.
        if section.name == ".text" or file_pattern(section) == MAIN:
            return f"{file_pattern(section)}(.text .text.*)"
        is_generic = unused[without_hashes(section.name)] > 1024
        return f"*({section.name.partition('.llvm')[0] + '*' if exact and is_generic else without_hashes(section.name)})"

    tiers = [*((run, True) for run in runs), (runs[0], False)]
    return [line for run, exact in tiers for line in sorted({rule(s, exact) for s in run if s.name.startswith(".text")})]


def data_order(runs: list[set[Section]], kind: str) -> list[str]:
    """Constants have no lasting names, so they go by crate."""
    tiers = [{file_pattern(s) for s in run if s.name.startswith(kind) and s.file != "<internal>"} for run in runs]
    return [f"*({kind}.str* {kind}.cst*)", *(f"{file}({kind} {kind}.*)" for tier in tiers for file in sorted(tier))]


def placed(kind: str, rules: list[str]) -> str:
    body = "\n".join(dict.fromkeys(rules))
    return f"SECTIONS {{ {kind}.startup : {{\n{body}\n}} }} INSERT BEFORE {kind};\n"


def main() -> None:
    rig = Rig()
    sections = link(rig.home / "map")
    runs = list(ordinary_runs(sections))
    parts = [placed(".rodata", data_order(runs, ".rodata")), placed(".text", code_order(runs, sections))]
    (ROOT / "startup.ld").write_text("/* Written by benches/link_order.py; see build.rs. */\n" + "".join(parts))


if __name__ == "__main__":
    main()
