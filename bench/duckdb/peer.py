"""Runs scripts on DuckDB; ../peer.go has the protocol.

A script's last statement is a query, whose rows go to the folder that the variable `output` names.
"""

import pathlib
import sys

import duckdb

for path in sys.stdin:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        *settings, query, _ = pathlib.Path(path.strip()).read_text().split(";")
        db.execute(";".join(settings))
        (folder,) = db.execute("SELECT getvariable('output')").fetchone()
        print("start", flush=True)
        db.execute(f"COPY ({query}) TO '{folder}' (FORMAT json, PER_THREAD_OUTPUT)")
        print("done", flush=True)
