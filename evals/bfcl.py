#!/usr/bin/env python3
"""Turns questions of the Berkeley Function Calling Leaderboard into cases for `agent eval`.

    pip download --no-deps bfcl-eval
    evals/bfcl.py bfcl_eval-*.whl > /tmp/bfcl.jsonl

The data is the Gorilla project's (Apache-2.0), and is not part of this repository.
"""

from __future__ import annotations

import argparse
import json
import random
import zipfile
from typing import Any

Json = dict[str, Any]
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def as_json_schema(node: Any) -> Any:
    """BFCL names types as Python does."""
    if not isinstance(node, dict):
        return node
    kept = {key: value for key, value in node.items() if key != "optional" or isinstance(value, dict)}
    return {key: TYPES.get(v, v) if key == "type" and isinstance(v, str) else as_json_schema(v) for key, v in kept.items()}


def accepted(values: Any) -> Any:
    """BFCL marks an argument that may be left out with "", and `agent eval` with null."""
    if isinstance(values, dict):
        return {name: accepted(choices) for name, choices in values.items()}
    if isinstance(values, list):
        return [accepted(value) for value in values] + [None] * ("" in values)
    return values


def case(question: Json, answer: Json) -> Json:
    def valid(name: str) -> str:
        return name.replace(".", "_")

    tools = [f | {"name": valid(f["name"]), "parameters": as_json_schema(f["parameters"])} for f in question["function"]]
    calls = [{"name": valid(n), "arguments": accepted(a)} for call in answer["ground_truth"] for n, a in call.items()]
    return {
        "name": question["id"],
        "prompt": "\n\n".join(message["content"] for message in question["question"][0]),
        "tools": [{key: tool[key] for key in ("name", "description", "parameters")} for tool in tools],
        "use_tools": [],
        "stop_after": 1,
        "expect": {"tools": calls, "no_other_calls": True},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=zipfile.ZipFile)
    parser.add_argument("--categories", default="simple_python,multiple", help="also parallel, parallel_multiple")
    parser.add_argument("--each", type=int, default=100, help="questions from each category")
    parser.add_argument("--skip", type=int, default=0, help="questions to pass over first, to get a separate set")
    options = parser.parse_args()

    def read(path: str) -> list[Json]:
        return [json.loads(line) for line in options.wheel.read(f"bfcl_eval/data/{path}").splitlines()]

    for category in options.categories.split(","):
        pairs = list(zip(read(f"BFCL_v4_{category}.json"), read(f"possible_answer/BFCL_v4_{category}.json"), strict=True))
        random.Random(0).shuffle(pairs)
        for question, answer in pairs[options.skip : options.skip + options.each]:
            print(json.dumps(case(question, answer), ensure_ascii=False))


if __name__ == "__main__":
    main()
