"""What the benchmarks share: a scratch home, and an endpoint on loopback that answers from a script."""

from __future__ import annotations

import asyncio
import json
import os
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
AGENT = os.environ.get("AGENT_BIN", str(ROOT / "target/release/agent"))
Json = dict[str, Any]
Answer = Callable[[str, bytes], Awaitable[bytes]]


def events(deltas: list[Json], finish: str) -> bytes:
    opening: Json = {"role": "assistant", "content": ""}
    chunks: list[Json] = [{"id": "c", "created": 1, "choices": [{"index": 0, "delta": d}]} for d in [opening, *deltas]]
    usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage})
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n"


def say(text: str) -> bytes:
    return events([{"content": text[at : at + 6]} for at in range(0, len(text), 6)], "stop")


def call(tool: str, arguments: Json) -> bytes:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return events([{"tool_calls": [{"index": 0, "id": "c", "function": function}]}], "tool_calls")


def script(*replies: bytes) -> Answer:
    """Gives these replies in turn, over and over."""
    served = 0

    async def answer(path: str, _body: bytes) -> bytes:
        nonlocal served
        if not path.endswith("/chat/completions"):
            return b'{"data": []}'
        served += 1
        return replies[(served - 1) % len(replies)]

    return answer


class Rig:
    """A home, a workspace and an endpoint. Set `answer` to change what the endpoint says."""

    def __init__(self, tls: bool = False) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="agent-bench-")
        self.home, self.work = Path(self.scratch.name, "home"), Path(self.scratch.name, "work")
        self.home.mkdir()
        self.work.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "AGENT_HOME": str(self.home / "agent")}
        self.answer, self.content_type = script(say("Done.")), "text/event-stream"
        loop = asyncio.new_event_loop()
        context = self._certificate() if tls else None
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=context, backlog=2048))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.url = f"http{'s' * tls}://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        self.env |= {"MODEL_BASE_URL": self.url, "MODEL_NAME": "m", "MODEL_API_KEY": "made-up-" + "0123456789" * 4}

    def _certificate(self) -> ssl.SSLContext:
        key, certificate = str(self.home / "key"), str(self.home / "certificate")
        words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        words += " -addext basicConstraints=CA:FALSE"
        subprocess.run([*words.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        self.env["SSL_CERT_FILE"] = certificate
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = int(head.partition("content-length:")[2].partition("\r")[0] or 0)
                reply = await self.answer(head.split()[1], await reader.readexactly(length))
                head = f"HTTP/1.1 200 OK\r\ncontent-type: {self.content_type}\r\ntransfer-encoding: chunked\r\n\r\n"
                writer.write(head.encode() + b"%x\r\n%s\r\n0\r\n\r\n" % (len(reply), reply))
                await writer.drain()
        except (OSError, asyncio.IncompleteReadError):
            writer.close()

    def configure(self, toml: str) -> None:
        (self.home / "agent").mkdir(exist_ok=True)
        (self.home / "agent/config.toml").write_text(toml)

    def run(self, *argv: str, stdin: bytes | None = None) -> tuple[float, str]:
        """Milliseconds and standard output of a command that must succeed."""
        started = time.perf_counter()
        source = subprocess.DEVNULL if stdin is None else None
        done = subprocess.run(argv, cwd=self.work, env=self.env, stdin=source, input=stdin, capture_output=True, check=False)
        elapsed = (time.perf_counter() - started) * 1000
        if done.returncode:
            raise RuntimeError(f"{argv[:4]} ended with {done.returncode}: {done.stderr.decode()[-500:]}")
        return elapsed, done.stdout.decode()
