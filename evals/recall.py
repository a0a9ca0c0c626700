#!/usr/bin/env python3
"""Measures recall@5 of memory search by keyword, by meaning and by both, with the embedded model.

    pip download --no-deps bfcl-eval
    evals/recall.py bfcl_eval-*.whl

The memories are the distinct function descriptions of the Berkeley Function Calling Leaderboard's `simple_python` and
`multiple` sets, and a question's right memory is the function that the Gorilla project labelled as its answer.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

AGENT = os.environ.get("AGENT_BIN", "agent")
QUESTIONS = 100


def main() -> None:
    wheel, memories, labelled = zipfile.ZipFile(sys.argv[1]), set(), []
    for category in ("simple_python", "multiple"):
        questions, answers = (
            wheel.read(f"bfcl_eval/data/{d}BFCL_v4_{category}.json").splitlines() for d in ("", "possible_answer/")
        )
        for question, answer in zip(map(json.loads, questions), map(json.loads, answers), strict=True):
            described = {function["name"]: function["description"].strip() for function in question["function"]}
            memories |= set(described.values())
            labelled.append((question["question"][0][-1]["content"], described[next(iter(answer["ground_truth"][0]))]))
    sample = random.Random(0).sample(labelled, QUESTIONS)
    with tempfile.TemporaryDirectory() as home:

        def memory(*words: str) -> str:
            return subprocess.check_output([AGENT, "memory", *words], env=os.environ | {"AGENT_HOME": home}, text=True)

        ids = {text: json.loads(memory("add", "--json", "--", text))["id"] for text in sorted(memories)}
        Path(home, "config.toml").write_text('embedding_model = "local"')
        for method in ("keywords", "meaning", "both"):
            found = [json.loads(memory("search", "--json", "--limit", "5", "--by", method, "--", q)) for q, _ in sample]
            hits = sum(ids[right] in [e["id"] for e in entries] for entries, (_, right) in zip(found, sample, strict=True))
            print(f"{method}: {hits} of {QUESTIONS}, among {len(set(ids.values()))} memories", flush=True)


if __name__ == "__main__":
    main()
