#!/usr/bin/env python3
"""Runs one read-only SQL query on the SQLite file given. The arguments come as JSON on standard input."""

import json
import sqlite3
import sys
from pathlib import Path

MOST_ROWS = 200
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def main() -> None:
    database = sqlite3.connect(f"{Path(sys.argv[1]).resolve().as_uri()}?mode=ro", uri=True)
    # Read-only mode alone would still let ATTACH and VACUUM INTO create files.
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
    cursor = database.execute(json.load(sys.stdin)["sql"])
    rows = cursor.fetchmany(MOST_ROWS + 1)
    for row in rows[:MOST_ROWS]:
        print(json.dumps({column[0]: row[at] for at, column in enumerate(cursor.description)}, ensure_ascii=False, default=str))
    if len(rows) > MOST_ROWS:
        print(f"(only the first {MOST_ROWS} rows)")


if __name__ == "__main__":
    try:
        main()
    except sqlite3.Error as error:
        sys.exit(f"SQL error: {error}")
