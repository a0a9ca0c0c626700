#!/usr/bin/env python3
"""Rewrites startup.ld from the functions that one answer really runs. Needs valgrind.

A stale file is harmless: a function that it does not name is only placed among the rest.
"""

from __future__ import annotations

import re
import subprocess
from collections import Counter

from rig import AGENT, ROOT, Rig


def pattern(symbol: str) -> str:
    """The symbol without the hashes that differ between toolchains."""
    symbol = re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol)
    return re.sub(r"Cs[0-9A-Za-z]{9,11}_", "Cs*_", symbol[:160]) + "*"


def section_order(ran: set[str], sizes: dict[str, int]) -> list[str]:
    """A generic function's pattern also takes its unused instances, so those come last, after the exact names."""
    matched: Counter[str] = Counter()
    for symbol, size in sizes.items():
        matched[pattern(symbol)] += size * (symbol not in ran)
    wide = {symbol for symbol in ran if matched[pattern(symbol)] > 4096}
    tiers = [{pattern(s) for s in ran - wide}, {s.partition(".llvm")[0] + "*" for s in wide}, {pattern(s) for s in wide}]
    return [name for tier in tiers for name in sorted(tier)]


def main() -> None:
    subprocess.run(["cargo", "rustc", "--release", "--bin", "agent", "--", "-C", "strip=none"], cwd=ROOT, check=True)
    listed = subprocess.run(["nm", "--print-size", AGENT], check=True, capture_output=True, text=True).stdout
    sizes = {words[3]: int(words[1], 16) for words in map(str.split, listed.splitlines()) if len(words) == 4}
    rig = Rig()
    profile = rig.home / "profile"
    for _ in range(2):  # the second run finds the folders that the first one made
        valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={profile}"]
        rig.run(*valgrind, AGENT, "ask", "Go.", stdin=b"piped text")
    ran = set(re.findall(r"^c?fn=\(\d+\) ([^'\s]+)", profile.read_text(), re.MULTILINE)) & sizes.keys()
    lines = "".join(f"*(.text*.{name})\n" for name in section_order(ran, sizes))
    head = "/* Written by benches/link_order.py; see build.rs. */\n"
    (ROOT / "startup.ld").write_text(f"{head}SECTIONS {{ .text.startup : {{\n{lines}}} }} INSERT BEFORE .text;\n")
    (ROOT / "src/main.rs").touch()  # so that the next build links again


if __name__ == "__main__":
    main()
