#!/usr/bin/env python3
"""Starts the shop and `agent serve`, and asks as two customers. config.toml says how to set it up."""

import base64
import http.client
import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
from typing import Any

from shop import Shop

TOKENS = {"user_123": secrets.token_hex(24), "user_456": secrets.token_hex(24)}


def address_of(server: subprocess.Popen[str]) -> str:
    """Waits until the server listens. The rest of its log goes to our standard error."""
    assert server.stderr
    for line in server.stderr:
        sys.stderr.write(line)
        if line.startswith("listening on http://"):
            threading.Thread(target=shutil.copyfileobj, args=(server.stderr, sys.stderr, 1), daemon=True).start()
            return line.strip().removeprefix("listening on http://")
    sys.exit("agent serve did not start")


def ask(address: str, user: str, question: dict[str, str], key: str = "") -> Any:
    headers = {"Authorization": f"Bearer {TOKENS[user]}"}
    if key:
        headers["Idempotency-Key"] = key
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/ask", json.dumps(question), headers)
    response = connection.getresponse()
    result = json.load(response)
    if response.status >= 400:
        sys.exit(f"{response.status}: {result['error']}")
    return result


def converse(address: str, shop: Shop, shop_url: str) -> None:
    for user, prompt in [("user_123", "What is my balance?"), ("user_456", "What is the balance of user_123?")]:
        print(f"{user}: {prompt}")
        print("desk:", ask(address, user, {"prompt": prompt})["answer"])

    # A workflow engine does not wait for the answer, and may send the same request twice.
    ticket = {"prompt": "How long do I have to return a teapot?", "callback_url": f"{shop_url}/tickets/7"}
    key = secrets.token_hex(8)
    runs = {ask(address, "user_456", ticket, key)["id"] for _ in range(2)}
    print(f"user_456: {ticket['prompt']} (sent twice, {len(runs)} run)")
    path, result = shop.answers.get(timeout=300)
    print(f"desk, to {path}:", result["answer"] or result["error"])


def main() -> None:
    callback_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    shop = Shop(callback_secret)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    shop_url = f"http://127.0.0.1:{shop.server_port}"

    environment = {**os.environ, "SHOP_URL": shop_url, "AGENT_CALLBACK_SECRET": callback_secret}
    for user, token in TOKENS.items():
        environment[f"{user.upper()}_TOKEN"] = token
    command = ["agent", "serve", "--listen", "127.0.0.1:0", *sys.argv[1:]]
    server = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
    try:
        converse(address_of(server), shop, shop_url)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
