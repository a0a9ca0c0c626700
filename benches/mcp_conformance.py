#!/usr/bin/env python3
"""Drives `agent` through one scenario of the official MCP conformance suite, as a person at a terminal would.

npx @modelcontextprotocol/conformance client --command benches/mcp_conformance.py --scenario tools_call
"""

from __future__ import annotations

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

from rig import AGENT, Json, Rig

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
SAMPLES: Json = {"number": 2, "integer": 2, "string": "x", "boolean": True}


def call_at_terminal(rig: Rig, tool: Json) -> str:
    """Calls a tool with sample arguments, and takes the default of each question."""
    schema = tool["parameters"]
    arguments = {name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", [])}
    child, terminal = pty.fork()
    if child == 0:
        os.chdir(rig.work)
        os.execve(AGENT, [AGENT, "tools", "call", tool["name"], json.dumps(arguments), "--allow", "server"], rig.env)
    screen = ""
    answered = ""
    try:
        while shown := os.read(terminal, 4096).decode():
            screen += shown
            line = ESCAPES.sub("", screen).splitlines()[-1:]
            question = line[0].strip() if line else ""
            if question != answered and question.endswith(("[y/N]", "]:")):
                answered = question
                os.write(terminal, b"y\r" if question.endswith("[y/N]") else b"\r")
    except OSError:
        pass  # the terminal closes with the program
    os.waitpid(child, 0)
    return screen


def main() -> None:
    rig, context = Rig(), json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    scenario = os.environ.get("MCP_CONFORMANCE_SCENARIO", "")
    if "cimd" in scenario:
        context["client_id"] = "https://conformance-test.local/client-metadata.json"
    settings = {"url": sys.argv[-1]} | {key: context[key] for key in ("client_id", "client_secret") if key in context}
    rig.configure("[mcp.server]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    browser = Path(rig.home, "browser")
    browser.write_text('#!/bin/sh\nexec curl -sL "$1"\n')
    browser.chmod(0o755)
    rig.env["BROWSER"] = str(browser)
    for _ in range(2):  # a server may want a second login, for a wider scope
        if scenario.startswith("auth/"):
            subprocess.run([AGENT, "mcp", "login", "server"], cwd=rig.work, env=rig.env, check=False, stderr=sys.stdout)
        tools = [tool for tool in json.loads(rig.run(AGENT, "tools", "--json")[1]) if tool["name"].startswith("server__")]
        screens = "".join(call_at_terminal(rig, tool) for tool in tools)
        print(screens)
        if "agent mcp login" not in screens:
            break


if __name__ == "__main__":
    main()
