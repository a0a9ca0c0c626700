"""A stand-in for your own systems: balances for the agent's tool, and tickets that take its callbacks."""

import base64
import hmac
import json
import queue
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BALANCES = {"user_123": 199.5, "user_456": 12.0}


class Shop(ThreadingHTTPServer):
    def __init__(self, callback_secret: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.key = base64.b64decode(callback_secret.removeprefix("whsec_"))
        self.answers: queue.Queue[tuple[str, dict[str, object]]] = queue.Queue()


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        """GET /users/ID/balance. The model chooses the id; the server alone says who is asking."""
        caller = self.headers.get("X-Agent-User", "")
        wanted = self.path.removeprefix("/users/").removesuffix("/balance")
        if caller in BALANCES and wanted in (caller, "me"):
            self.reply(200, {"user_id": caller, "balance": BALANCES[caller], "currency": "CNY"})
        else:
            self.reply(403, {"error": "customers may see their own balance only"})

    def do_POST(self) -> None:
        """POST /tickets/ID, with the result of a run."""
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.is_signed(body):
            self.reply(200, {})
            self.server.answers.put((self.path, json.loads(body)))
        else:
            self.reply(401, {"error": "wrong signature"})

    def is_signed(self, body: bytes) -> bool:
        """Any Standard Webhooks library does the same."""
        timestamp = self.headers.get("webhook-timestamp", "0")
        signed = f"{self.headers['webhook-id']}.{timestamp}.".encode() + body
        expected = "v1," + base64.b64encode(hmac.digest(self.server.key, signed, "sha256")).decode()
        is_fresh = abs(time.time() - int(timestamp)) < 300
        return is_fresh and hmac.compare_digest(expected, self.headers.get("webhook-signature", ""))

    def reply(self, status: int, body: dict[str, object]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
