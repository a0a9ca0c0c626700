#!/usr/bin/env python3
"""A stand-in for your billing system: GET /users/user_123/balance on port 8750, or on the port given."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

BALANCES = {"/users/user_123/balance": {"user_id": "user_123", "balance": 199.5, "currency": "CNY"}}


class Billing(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path in BALANCES else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(BALANCES.get(self.path, {"error": "no such user"})).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8750), Billing)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
