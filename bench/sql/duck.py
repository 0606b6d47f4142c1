"""Runs batch queries on DuckDB; peer.go has the protocol."""

import sys
import time

import duckdb

db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET enable_progress_bar = false")
for line in sys.stdin:
    began, cpu = time.perf_counter_ns(), time.process_time_ns()
    rows = db.execute(line).fetchall()
    wall, cpu = time.perf_counter_ns() - began, time.process_time_ns() - cpu
    for row in rows:
        print("row", *row)
    print("done", wall, cpu, 0, flush=True)
