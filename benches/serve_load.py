#!/usr/bin/env python3
"""Keeps 2,000 streaming runs of 20 users under way in `agent serve` for a minute, on loopback.

Each run calls the calculator and then answers with its own mark and the result, in pieces, so an answer that is wrong,
lost or another's shows. It fails on any of those, or if the server's peak memory reaches 250 MB. Linux only.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from rig import AGENT, Rig, call, say

MEMORY_GOAL_MB = 250
RUN_TIMEOUT_S = 120


class Model:
    """An endpoint that streams each answer over `seconds`, and counts how many it has under way."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.under_way = 0
        self.most_under_way = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = int(head.partition("content-length:")[2].partition("\r")[0] or 0)
                await self.reply(await reader.readexactly(length), writer)
        except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            writer.close()

    async def reply(self, body: bytes, writer: asyncio.StreamWriter) -> None:
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        messages = json.loads(body)["messages"] if body else []
        questions = [message["content"].split() for message in messages if message["role"] == "user"]
        if not questions:
            writer.write(chunked(b'{"data": []}'))
        elif messages[-1]["role"] == "user":
            writer.write(chunked(call("calculator", {"expr": questions[0][1]})))
        else:
            # The marks of all questions, so that one which leaked from another run would show.
            marks = " ".join(question[0] for question in questions)
            result = messages[-1]["content"].partition(" = ")[2].split()[0]
            await self.stream(say(f"{marks} {result}"), writer)
        writer.write(b"0\r\n\r\n")
        await writer.drain()

    async def stream(self, reply: bytes, writer: asyncio.StreamWriter) -> None:
        self.under_way += 1
        self.most_under_way = max(self.most_under_way, self.under_way)
        events = reply.split(b"\n\n")[:-1]
        for event in events:
            await asyncio.sleep(self.seconds / len(events))
            writer.write(chunked(event + b"\n\n"))
        self.under_way -= 1


def chunked(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


@dataclass
class Tally:
    verdicts: Counter[str] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)


def token_of(user: int) -> str:
    return f"made-up-token-of-user-{user:04}"


async def ask(port: int, user: int, prompt: str, on_responses: bool) -> str | None:
    """The streamed text, or None if the stream did not come to its proper end."""
    route = "/v1/responses" if on_responses else "/v1/chat/completions"
    field_name = "input" if on_responses else "messages"
    body = json.dumps({"stream": True, field_name: [{"role": "user", "content": prompt}]})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        # With HTTP/1.0 the response is not chunked, and ends with the connection.
        head = f"POST {route} HTTP/1.0\r\nauthorization: Bearer {token_of(user)}\r\ncontent-length: {len(body)}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        response = (await reader.read()).decode()
    finally:
        writer.close()
    events = [json.loads(line[6:]) for line in response.splitlines() if line.startswith("data: {")]
    if on_responses and "event: response.completed" in response:
        return "".join(event.get("delta", "") for event in events)
    if "data: [DONE]" in response:
        return "".join(event["choices"][0]["delta"].get("content", "") for event in events)
    return None


async def client(port: int, number: int, user: int, until: float, tally: Tally) -> None:
    turn = 0
    while time.monotonic() < until:
        turn += 1
        mark = f"user{user}-client{number}-turn{turn}"
        started = time.monotonic()
        try:
            asking = ask(port, user, f"{mark} {number}*1000+{turn}", on_responses=turn % 2 == number % 2)
            answer = await asyncio.wait_for(asking, RUN_TIMEOUT_S)
        except (OSError, TimeoutError):
            answer = None
        tally.seconds.append(time.monotonic() - started)
        if answer is None:
            tally.verdicts["lost"] += 1
            return
        tally.verdicts["right" if answer == f"{mark} {number * 1000 + turn}" else "wrong"] += 1


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def port_of(server: subprocess.Popen[bytes], log: Path) -> int:
    while "\n" not in log.read_text().partition("listening on")[2]:
        if server.poll() is not None:
            sys.exit(log.read_text())
        await asyncio.sleep(0.05)
    return int(log.read_text().partition("listening on http://127.0.0.1:")[2].split()[0])


async def measure(rig: Rig, users: int, runs: int, seconds: float, answer_seconds: float) -> bool:
    model = Model(answer_seconds)
    endpoint = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=runs)
    rig.env["MODEL_BASE_URL"] = f"http://127.0.0.1:{endpoint.sockets[0].getsockname()[1]}/v1"
    rig.env |= {f"TOKEN_{user}": token_of(user) for user in range(users)}
    rig.configure("".join(f'[serve.users.user{user}]\ntoken_env = "TOKEN_{user}"\n' for user in range(users)))

    log = rig.home / "log"
    with log.open("wb") as log_file:
        command = [AGENT, "serve", "--listen", "127.0.0.1:0", "--stream"]
        server = subprocess.Popen(command, cwd=rig.work, env=rig.env, stderr=log_file)
    try:
        port = await port_of(server, log)
        tally = Tally()
        until = time.monotonic() + seconds
        await asyncio.gather(*(client(port, number, number % users, until, tally) for number in range(runs)))
        peak = peak_megabytes(server.pid)
        cpu = cpu_seconds(server.pid)
    finally:
        server.kill()
        server.wait()

    verdicts = tally.verdicts
    print(f"{users} users, {runs} clients, {seconds:.0f} s; at most {model.most_under_way} answers were streaming at once")
    print(f"answers: {verdicts['right']} right, {verdicts['wrong']} wrong or another's, {verdicts['lost']} lost")
    print(f"a run took {statistics.median(tally.seconds):.1f} s at the median and {max(tally.seconds):.1f} s at most")
    print(f"server: {peak:.0f} MB at its peak, {cpu * 1000 / len(tally.seconds):.1f} ms of CPU a run")
    return verdicts["right"] == verdicts.total() and peak < MEMORY_GOAL_MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=20)
    parser.add_argument("--runs", type=int, default=2_000, help="how many are under way at once")
    parser.add_argument("--seconds", type=float, default=60, help="for how long new runs are started")
    parser.add_argument("--answer-seconds", type=float, default=10, help="how long the model streams an answer")
    options = parser.parse_args()
    # Each run holds two of this process's sockets.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    held = asyncio.run(measure(Rig(), options.users, options.runs, options.seconds, options.answer_seconds))
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
