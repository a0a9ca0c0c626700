#!/usr/bin/env python3
"""How quickly the terminal answers: the first key, keys under a flood of output, and a shell's start."""

from __future__ import annotations

import fcntl
import os
import pty
import resource
import select
import shutil
import statistics
import struct
import subprocess
import termios
import time

from rig import AGENT, Rig, call, say, script

PROMPT_IS_READY = b"\x1b[?2004h"
RUNS = 40


class Repl:
    """The REPL on a pseudo-terminal."""

    def __init__(self, rig: Rig) -> None:
        self.terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        self.started = time.perf_counter()
        env = rig.env | {"TERM": "xterm-256color"}
        argv = ["setsid", "-c", AGENT]
        self.child = subprocess.Popen(argv, cwd=rig.work, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def press(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def read_until(self, wanted: bytes) -> bytes:
        seen = b""
        while wanted not in seen[-70_000:]:
            if not select.select([self.terminal], [], [], 20)[0]:
                raise TimeoutError(f"no {wanted!r} after {seen[-1000:]!r}")
            seen += os.read(self.terminal, 65_536)
        return seen

    def close(self) -> None:
        self.child.terminate()
        os.close(self.terminal)
        self.child.wait()


def first_key(rig: Rig) -> float:
    """From the start of the process to the echo of a key by the line editor."""
    repl = Repl(rig)
    repl.read_until(PROMPT_IS_READY)
    repl.press("@")
    repl.read_until(b"@")
    elapsed = time.perf_counter() - repl.started
    repl.close()
    return elapsed * 1000


def keys_under_flood(rig: Rig, reply: bytes) -> list[float]:
    rig.answer = script(reply)
    repl = Repl(rig)
    repl.read_until(PROMPT_IS_READY)
    repl.press("Go.\r")
    repl.read_until(b"flooding now")
    times = []
    for count in range(1, RUNS + 1):
        started = time.perf_counter()
        repl.press("@")
        if b"context" in repl.read_until(b"@" * count):
            raise RuntimeError("the flood ended too early")
        times.append((time.perf_counter() - started) * 1000)
    repl.close()
    return times


def processor_ms(rig: Rig, *argv: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    rig.run(*argv)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def shell_start(rig: Rig, shell: str, line: str) -> list[float]:
    """The processor time that `line` adds to the start of an interactive shell."""
    no_settings = {"bash": "--norc", "zsh": "--no-rcs", "fish": "--no-config"}[shell]
    argv = ["setsid", shell, no_settings, "-i", "-c"]
    return [processor_ms(rig, *argv, line) - processor_ms(rig, *argv, "true") for _ in range(RUNS)]


def report(what: str, times: list[float]) -> None:
    print(f"{what:<36} median {statistics.median(times):5.1f} ms   worst {max(times):5.1f} ms")


def main() -> None:
    rig = Rig()
    report("first key", [first_key(rig) for _ in range(RUNS)])
    answer = say("The answer is **flooding now**, with `code` and 中文。\n" * 20_000)
    report("a key under a flood of answer", keys_under_flood(rig, answer))
    command = call("shell", {"command": "yes flooding' 'now"})
    report("a key under a command's flood", keys_under_flood(rig, command))
    for shell in filter(shutil.which, ["bash", "zsh", "fish"]):
        line = f"{AGENT} init fish | source" if shell == "fish" else f'eval "$({AGENT} init {shell})"'
        report(f"agent init {shell}, processor time", shell_start(rig, shell, line))


if __name__ == "__main__":
    main()
