#!/usr/bin/env python3
"""Times checkpoints in clean repositories, and beside a file of 2 GB. It needs git, and 4 GB of disk for a while.

usage: undo.py [FILES...]     (default: 20000 200000)
"""

from __future__ import annotations

import json
import os
import resource
import sys
from pathlib import Path

from rig import AGENT, Rig

COMMIT = "git init -q && git add -A && git -c gc.auto=0 -c user.name=a -c user.email=a@example.com commit -qm first"


def own_megabytes(folder: Path) -> float:
    """The disk that removing `folder` would free. A hard link to one of git's objects takes none."""
    entries = [(path.is_dir(), path.lstat()) for path in folder.rglob("*")]
    return sum(stat.st_blocks * 512 for is_folder, stat in entries if is_folder or stat.st_nlink == 1) / 1e6


def cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def measure(rig: Rig, what: str, *words: str) -> None:
    before = cpu_ms()
    wall, _ = rig.run(AGENT, *words)
    cpu = cpu_ms() - before
    store = own_megabytes(rig.home / "agent/checkpoints")
    print(f"| {what} | {wall:,.0f} | {cpu:,.0f} | {store:,.1f} |", flush=True)


def command(rig: Rig, what: str, text: str, rights: str = "write") -> None:
    measure(rig, what, "tools", "call", "shell", json.dumps({"command": text}), "--allow", rights)


def repository(files: int) -> None:
    rig = Rig()
    for number in range(files):
        path = rig.work / f"src/{number // 40}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"file {number}\n" * 100)
    rig.run("sh", "-c", COMMIT)
    command(rig, f"{files:,} files, loose objects: the first command", "echo x >>src/0/0.txt")
    rig.run("sh", "-c", 'git checkout -q . && git gc -q && rm -r "$AGENT_HOME"')
    command(rig, f"{files:,} files, packed: the first command", "echo x >>src/0/0.txt")
    command(rig, "a command of a later turn", "echo x >>src/0/1.txt")
    measure(rig, "its undo", "undo")
    command(rig, "`rm -r src`", "rm -r src")
    measure(rig, "its undo", "undo")
    rig.scratch.cleanup()


def large_file() -> None:
    rig = Rig()
    with (rig.work / "large").open("wb") as file:
        for _ in range(2048):
            file.write(os.urandom(1 << 20))
    command(rig, "a command beside a file of 2 GB", "echo x >small")
    command(rig, "renaming that file, once approved", "mv large moved", "write,large-files")
    measure(rig, "its undo", "undo")
    rig.scratch.cleanup()


def main() -> None:
    print("| work | ms | CPU ms | store, MB |\n| --- | --- | --- | --- |")
    for files in sys.argv[1:] or ["20000", "200000"]:
        repository(int(files))
    large_file()


if __name__ == "__main__":
    main()
