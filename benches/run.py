#!/usr/bin/env python3
"""Times each command and tool at its usual size and at ten times that, and prints a Markdown table.

    cargo build --release --bins --examples && benches/run.py [WORD]

Needs openssl, GNU time and ripgrep, and 2 GB of temporary space. WORD picks the rows whose name has it.
"""

from __future__ import annotations

import asyncio
import json
import os
import pty
import random
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rig import AGENT, Json, Rig, call, say, script

Bench = Callable[[Rig, int], str]
BENCHES: list[tuple[str, int, Bench]] = []


def bench(name: str, usual: int) -> Callable[[Bench], None]:
    return lambda measure: BENCHES.append((name, usual, measure))


def median(rig: Rig, *argv: str, stdin: bytes | None = None, runs: int = 5) -> float:
    return statistics.median([rig.run(*argv, stdin=stdin)[0] for _ in range(runs + 1)][1:])


def timed(rig: Rig, *words: str, stdin: bytes | None = None, runs: int = 5) -> str:
    return f"{median(rig, AGENT, *words, stdin=stdin, runs=runs):,.1f} ms"


def tool_ms(rig: Rig, name: str, arguments: Json) -> float:
    """The time inside the tool, without the start of the process."""
    outputs = [rig.run(AGENT, "tools", "call", name, json.dumps(arguments), "--json")[1] for _ in range(5)]
    return float(statistics.median(json.loads(output)["timing"]["ms"] for output in outputs))


def results_ms(rig: Rig, *flags: str) -> list[float]:
    """The time inside each call of one run."""
    events = map(json.loads, rig.run(AGENT, "ask", "--events", *flags, "Go.")[1].splitlines())
    results = [event for event in events if event["type"] == "tool_result"]
    assert all(result["status"] == "ok" for result in results), results
    return [result["timing"]["ms"] for result in results]


def copy_session(rig: Rig, outcome: str, count: int) -> None:
    saved = rig.home / "agent/sessions" / (json.loads(outcome)["session"] + ".jsonl")
    for n in range(count):
        shutil.copy(saved, saved.with_stem(str(n)))


def tree(rig: Rig, files: int) -> None:
    for n in range(files):
        folder = rig.work / f"d{n // 2000}/e{n // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{n}.rs").write_text("fn ordinary() {}\n" * 40 + f"mark{n}x\n")
    (rig.work / "d0/e0/.env").write_text("A=1")


@bench("one answer over https, piped bytes", 20_000)
def https(_: Rig, size: int) -> str:
    return timed(Rig(tls=True), "ask", "Go.", stdin=b"a log line\n" * (size // 11))


@bench("input beyond the window, bytes", 5_000_000)
def long_input(rig: Rig, size: int) -> str:
    return timed(rig, "ask", "Go.", stdin=b"a log line\n" * (size // 11), runs=3)


@bench("one answer (with no MCP server), MCP servers", 5)
def servers(rig: Rig, count: int) -> str:
    none = median(rig, AGENT, "ask", "Go.", runs=20)
    command = f'command = ["{AGENT}", "mcp", "serve", "-m", "m", "--base-url", "{rig.url}"]'
    rig.configure("".join(f"[mcp.s{n}]\n{command}\n" for n in range(count)))
    return f"{timed(rig, 'ask', 'Go.', runs=20)} ({none:.1f})"


@bench("a run, steps", 50)
def steps(rig: Rig, count: int) -> str:
    rig.answer = script(*(call("calculator", {"expr": f"{n}+1"}) for n in range(count - 1)), say("Done."))
    return timed(rig, "ask", "--max-steps", str(count), "Go.", runs=3)


@bench("the library example, steps", 5)
def library(rig: Rig, count: int) -> str:
    rig.answer = script(*(call("get_user_balance", {"user_id": f"u{n}"}) for n in range(count - 1)), say("Done."))
    return f"{median(rig, str(Path(AGENT).parent / 'examples/balance')):.1f} ms"


@bench("a rendered answer in the REPL, lines", 500)
def rendered(rig: Rig, lines: int) -> str:
    rig.answer = script(say("Some **bold** words, `code` 和中文 in a line\n" * lines + "The-end"))
    ours, theirs = pty.openpty()
    child = subprocess.Popen([AGENT], stdin=theirs, stdout=theirs, stderr=theirs, cwd=rig.work, env=rig.env | {"TERM": "xterm"})

    def read_until(text: bytes) -> None:
        seen = b""
        while text not in seen:
            seen = seen[-20:] + os.read(ours, 65536)

    read_until(b"> ")
    started = time.perf_counter()
    os.write(ours, b"Go.\r")
    read_until(b"The-end")
    child.terminate()
    return f"{(time.perf_counter() - started) * 1000:,.1f} ms"


@bench("search_files (ripgrep); list_files; a later command, files", 10_000)
def search(rig: Rig, files: int) -> str:
    tree(rig, files)
    ours, ripgrep = tool_ms(rig, "search_files", {"pattern": "mark77x"}), median(rig, "rg", "mark77x", ".")
    rig.answer = script(*(call("shell", {"command": f"echo {n}"}) for n in range(6)), say("Done."))
    later = statistics.median(results_ms(rig)[1:])
    return f"{ours:,.0f} ms ({ripgrep:,.0f}); {tool_ms(rig, 'list_files', {'glob': 'f77.rs'}):,.0f} ms; {later:.1f} ms"


@bench("search_files (ripgrep); read_file of the last line, MB of log", 100)
def log(rig: Rig, megabytes: int) -> str:
    with open(rig.work / "log", "wb") as file:
        file.writelines(b"2027-01-04 a line of the log 123456789.\n" * 25_000 for _ in range(megabytes))
    ours, ripgrep = tool_ms(rig, "search_files", {"pattern": "ERROR"}), median(rig, "sh", "-c", "rg -n ERROR . || true")
    return f"{ours:,.0f} ms ({ripgrep:,.0f}); {tool_ms(rig, 'read_file', {'path': 'log', 'offset': megabytes * 25_000}):,.0f} ms"


@bench("write_file; edit_file; undo, KB of file", 100)
def edit(rig: Rig, kilobytes: int) -> str:
    content = "an ordinary line of a source file 12345\n" * 25 * kilobytes
    write = call("write_file", {"path": "f", "content": content + "mark"})
    rig.configure("[models.m]\ncontext_window = 1000000")
    rig.answer = script(write, call("edit_file", {"path": "f", "old": "mark", "new": "other"}), say("Done."))
    runs = [[*results_ms(rig, "--allow", "write"), rig.run(AGENT, "undo")[0]] for _ in range(5)]
    return "; ".join(f"{statistics.median(times):.1f} ms" for times in zip(*runs, strict=True))


@bench("fetch_url; an HTTP tool; a script tool, KB of result", 100)
def outside(rig: Rig, kilobytes: int) -> str:
    part = "<h2>A title</h2><p>Some <b>words</b>, 和中文 and <a href='/x'>a link</a> in a paragraph of a page.</p>"
    page = part * 10 * kilobytes

    async def serve_page(_path: str, _body: bytes) -> bytes:
        return page.encode()

    rig.answer, rig.content_type = serve_page, "text/html"
    (rig.work / "page").write_text(page)
    rig.run(AGENT, "tools", "add", "api", "-d", "x", "--read-only", "--url", rig.url)
    rig.run(AGENT, "tools", "add", "script", "-d", "x", "--read-only", "--", "cat", "page")
    calls: list[tuple[str, Json]] = [("fetch_url", {"url": rig.url}), ("api", {}), ("script", {})]
    return "; ".join(f"{tool_ms(rig, name, arguments):.1f} ms" for name, arguments in calls)


@bench("calculator; get_time; an MCP tool (with its server's start), calls", 5)
def small_tools(rig: Rig, count: int) -> str:
    rig.configure(f'[mcp.s]\ncommand = ["{AGENT}", "mcp", "serve", "-m", "m", "--base-url", "{rig.url}"]\nread_only = true')
    totals = []
    tools = [("calculator", "expr", "{}^20/7"), ("get_time", "timezone", "+8:{}"), ("s__calculator", "expr", "{}+1")]
    for name, key, form in tools:
        rig.answer = script(*(call(name, {key: form.format(n)}) for n in range(count)), say("Done."))
        totals.append(statistics.median(sum(results_ms(rig, "--max-steps", "99")) for _ in range(5)))
    return "; ".join(f"{total:.1f} ms" for total in totals)


@bench("ask; tools; find_tools; doctor, tools of your own", 30)
def own_tools(rig: Rig, count: int) -> str:
    entry = 'description = "Looks up record {0} of a system"\nparameters = "id, limit? int"\ncommand = ["true"]\n'
    rig.configure("".join(f"[tools.t{n}]\n{entry.format(n)}" for n in range(count)))
    times = [timed(rig, "ask", "Go."), timed(rig, "tools"), f"{tool_ms(rig, 'find_tools', {'query': 'record 7'}):.1f} ms"]
    rig.answer = script(call("calculator", {"expr": "123*456"}), say("56088"))
    return "; ".join([*times, timed(rig, "doctor")])


@bench("sessions search, sessions of 100 KB in Chinese", 100)
def long_sessions(rig: Rig, count: int) -> str:
    copy_session(rig, rig.run(AGENT, "ask", "--json", stdin="这是一段普通的中文对话。".encode() * 2_800)[1], count)
    return timed(rig, "sessions", "search", "北京", runs=3)


@bench("sessions; search; ask -c, saved sessions", 5_000)
def sessions(rig: Rig, count: int) -> str:
    copy_session(rig, rig.run(AGENT, "ask", "--json", "Go.")[1], count)
    return "; ".join([timed(rig, "sessions"), timed(rig, "sessions", "search", "北京", runs=1), timed(rig, "ask", "-c", "Go.")])


@bench("resume and answer; trace, messages", 200)
def resume(rig: Rig, messages: int) -> str:
    rig.run(AGENT, "ask", "--session", "s", "A question of ordinary length. " * 3)
    saved = rig.home / "agent/sessions/s.jsonl"
    header, *turn = saved.read_text().splitlines(keepends=True)
    saved.write_text(header + "".join(turn) + "".join(line for line in turn if '"preamble"' not in line) * (messages // 2))
    return f"{timed(rig, 'ask', '--session', 's', 'Go.')}; {timed(rig, 'trace')}"


@bench("recall by keyword; by meaning (384 dimensions), memories", 10_000)
def memory(rig: Rig, count: int) -> str:
    seeded = random.Random(1)
    words = [f"w{int(seeded.paretovariate(0.3))}" for _ in range(count * 30)]
    (rig.work / "facts").write_text("".join(f"# {' '.join(words[n * 30 : n * 30 + 30]):.<210}\n" for n in range(count)))
    rig.run(AGENT, "memory", "add", "-f", "facts")
    listing = median(rig, AGENT, "memory", "--limit", "1")
    by_keyword = median(rig, AGENT, "memory", "search", "w1 w7 w300 w2000", "--by", "keywords") - listing

    async def embed(_path: str, _body: bytes) -> bytes:
        return json.dumps({"data": [{"embedding": [seeded.random() - 0.5 for _ in range(384)]}]}).encode()

    rig.answer = embed
    rig.configure('embedding_model = "e"')
    with sqlite3.connect(rig.home / "agent/memory.sqlite") as database:
        blocks = ((n, b"".join(b"\0\0\0\x3a" + seeded.randbytes(384) for _ in range(256))) for n in range(count // 256 + 1))
        database.executemany("INSERT INTO vectors VALUES (?, ?)", blocks)
        database.execute("INSERT INTO embedding VALUES (1, 'e', ?)", [count])
    return f"{by_keyword:.1f} ms; {median(rig, AGENT, 'memory', 'search', 'x', '--by', 'meaning') - listing:.1f} ms"


@bench("batch -j 16, rows", 10_000)
def batch(rig: Rig, rows: int) -> str:
    (rig.work / "rows").write_text("".join(f"row {n}\n" for n in range(rows)))
    elapsed, _ = rig.run("/usr/bin/time", "-f", "%M", "-o", "peak", AGENT, "batch", "rows", "-j", "16", "-o", "out")
    return f"{elapsed / 1000:.1f} s, {int((rig.work / 'peak').read_text()) / 1024:.0f} MB"


@bench("eval, cases", 100)
def evaluate(rig: Rig, cases: int) -> str:
    (rig.work / "cases").write_text('{"prompt": "Go.", "expect": {"contains": "Done"}}\n' * cases)
    return timed(rig, "eval", "cases", runs=3)


@bench("serve for a minute, concurrent streaming clients", 50)
def serve(rig: Rig, clients: int) -> str:
    async def model(_path: str, body: bytes) -> bytes:
        last = json.loads(body)["messages"][-1]
        await asyncio.sleep(0.5)
        return say(last["content"]) if last["role"] == "tool" else call("calculator", {"expr": last["content"]})

    async def client(port: int, number: int, until: float) -> int:
        answered = 0
        while time.monotonic() < until:
            body = json.dumps({"stream": True, "messages": [{"role": "user", "content": f"{number}*{answered}"}]})
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            head = f"POST /v1/chat/completions HTTP/1.0\r\nauthorization: Bearer t\r\ncontent-length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            reply = (await reader.read()).decode()
            writer.close()
            assert re.search(rf'"{number}\*{answered} = {number * answered}[" ]', reply) and "[DONE]" in reply, reply
            answered += 1
        return answered

    async def crowd(port: int) -> int:
        return sum(await asyncio.gather(*(client(port, n, time.monotonic() + 60) for n in range(clients))))

    rig.answer = model
    argv, env = [AGENT, "serve", "--listen", "127.0.0.1:0"], rig.env | {"AGENT_SERVE_TOKEN": "t"}
    with subprocess.Popen(argv, cwd=rig.work, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            answered = asyncio.run(crowd(int(server.stderr.readline().rpartition(":")[2])))
            peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]
        finally:
            server.kill()
    return f"{answered:,} right answers, {int(peak) / 1024:.0f} MB"


if __name__ == "__main__":
    print("| work, size | usual size | usual | ten times |\n| --- | --- | --- | --- |")
    for name, usual, measure in BENCHES:
        if "".join(sys.argv[1:]) in name:
            print(f"| {name} | {usual:,} | {measure(Rig(), usual)} | {measure(Rig(), usual * 10)} |", flush=True)
