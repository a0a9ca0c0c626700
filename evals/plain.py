#!/usr/bin/env python3
"""A proxy that sends the model no system prompt, so that `agent eval` can score a server's plain behaviour.

evals/plain.py http://127.0.0.1:8080 &
agent eval cases.jsonl -j 1 --base-url http://127.0.0.1:8081 -m granite
"""

from __future__ import annotations

import json
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer


class Plain(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
        messages = [message for message in sent["messages"] if message["role"] != "system"]
        plain = {"model": sent["model"], "messages": messages, "tools": sent.get("tools", []), "temperature": 0}
        request = urllib.request.Request(sys.argv[1] + self.path, json.dumps(plain | {"max_tokens": 1024}).encode())
        with urllib.request.urlopen(request) as reply:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.read())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8081), Plain).serve_forever()
