"""Keeps a suite of queries up to date in streamd while its tables change, and compares each with DuckDB after every run.

Usage: views.py STREAMD SUITE [SCALE], in an empty folder. It prints a line for each query that always agreed.
"""
import collections, datetime, decimal, glob, json, math, os, re, subprocess, sys

import duckdb

streamd, suite = sys.argv[1:3]
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET TimeZone = 'UTC'")


def tpch():
    """Returns each table's primary key, and which tenths of the rows there are after each step."""
    subprocess.run(["tpchgen-cli", "parquet", "-s", (sys.argv[3:] or ["0.02"])[0], "--output-dir", "tpch"], check=True, capture_output=True)
    keys = {"region": "r_regionkey", "nation": "n_nationkey", "part": "p_partkey", "supplier": "s_suppkey", "partsupp": "ps_partkey, ps_suppkey",
            "customer": "c_custkey", "orders": "o_orderkey", "lineitem": "l_orderkey, l_linenumber"}
    for table, key in keys.items():
        db.execute(f"CREATE TABLE all_{table} AS SELECT *, hash({key}) % 10 AS tenth FROM 'tpch/{table}.parquet'")
    return keys, [range(8), range(1, 9), [0, 1, 2, 4, 5, 6, 7, 9], range(10)]


def nexmark():
    """The same for two tables that only grow. No two bids have the same price or time, so each query has one answer."""
    db.execute("""
        CREATE TABLE all_auction AS SELECT n AS id, 'item ' || n AS itemName, n % 97 AS initialBid, make_timestamp(n * 1000000) AS dateTime,
            make_timestamp((n + 300) * 1000000) AS expires, n % 40 AS seller, n % 5 AS category, hash(n) % 10 AS tenth FROM range(500) r(n);
        CREATE TABLE all_bid AS SELECT (hash(n) % 500 * (hash(-n) % 3 // 2 + 1) // 2)::BIGINT AS auction, n % 31 AS bidder, n * 7919 % 100003 AS price,
            'channel ' || n % 4 AS channel, make_timestamp(n * 20000) AS dateTime, hash(n, 1) % 10 AS tenth FROM range(30000) r(n);
        CREATE MACRO date_format(t, pattern) AS if(pattern = 'HH:mm', strftime(t, '%H:%M'), strftime(t, '%Y-%m-%d'))""")
    return {"auction": None, "bid": None}, [range(3), range(4), range(10)]


keys, steps = {"tpch": tpch, "nexmark": nexmark}[suite]()
with open(os.path.join(os.path.dirname(__file__), suite + ".sql")) as f:
    parts = re.split(r"^-- (q\d+)\n", f.read(), flags=re.MULTILINE)
queries = dict(zip(parts[1::2], parts[2::2]))

with open("job.sql", "w") as job:
    for table, key in keys.items():
        os.makedirs(f"in/{table}")
        columns = [f"{name} {type}".replace("VARCHAR", "STRING") for name, type, *_ in db.sql(f"DESCRIBE all_{table}").fetchall() if name != "tenth"]
        columns += [f"PRIMARY KEY ({key})"] if key else []
        envelope = ", envelope 'debezium'" if key else ""
        print(f"CREATE TABLE {table}_in ({', '.join(columns)}) USING json OPTIONS (path 'in/{table}'{envelope});", file=job)
        print(f"CREATE VIEW {table} AS SELECT * FROM STREAM {table}_in;", file=job)
    for name, query in queries.items():
        print(f"CREATE TABLE {name} USING json OPTIONS (path 'out/{name}', envelope 'debezium');\nINSERT INTO {name} {query};", file=job)


def comparable(value):
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?", value):
        value = datetime.datetime.fromisoformat(value.removesuffix("Z"))
    if isinstance(value, datetime.date):
        return value.strftime("%F %T.%f")
    return float(value) if isinstance(value, (int, decimal.Decimal)) else value


def same(ours, theirs):
    """Spark's dialect gives a mean or a quotient of decimals six places, where DuckDB gives a float."""
    order = lambda row: [(value is None, round(value, 3) if isinstance(value, float) else value) for value in row]
    close = lambda a, b: a == b or isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-6)
    return len(ours) == len(theirs) and all(close(a, b) for x, y in zip(sorted(ours, key=order), sorted(theirs, key=order)) for a, b in zip(x, y))


def written(name):
    rows = collections.Counter()
    for path in glob.glob(f"out/{name}/*.jsonl"):
        with open(path) as lines:
            for event in map(json.loads, lines):
                for side, weight in ("before", -1), ("after", 1):
                    if event[side] is not None:
                        rows[tuple(map(comparable, event[side].values()))] += weight
    assert min(rows.values(), default=0) >= 0, f"{name} removed a row that it had not written"
    return list(rows.elements())


had, answers = [], collections.defaultdict(set)
for number, tenths in enumerate(steps):
    for table, key in keys.items():
        rows = lambda tenths: f"(SELECT * EXCLUDE (tenth) FROM all_{table} WHERE list_contains({list(tenths)}::INT[], tenth))"
        added, removed = rows(set(tenths) - set(had)), rows(set(had) - set(tenths))
        events = f"SELECT 'c' AS op, NULL AS before, t AS after FROM {added} t UNION ALL SELECT 'd', t, NULL FROM {removed} t"
        db.execute(f"COPY ({events if key else added}) TO 'in/{table}/{number}.jsonl' (FORMAT json); CREATE OR REPLACE TABLE {table} AS {rows(tenths)}")
    had = tenths
    subprocess.run([streamd, "run", "job.sql", "--once", "--partitions", str(1 + number % 3)], check=True)
    for name, query in queries.items():
        theirs = [tuple(map(comparable, row)) for row in db.sql(query).fetchall()]
        assert same(written(name), theirs), f"{name} after step {number}: streamd has {written(name)[:20]}, and DuckDB {theirs[:20]}"
        answers[name].add(frozenset(theirs))

for name in queries:
    assert len(answers[name]) > 1, f"the answer to {name} never changed, so it shows nothing"
    print(name)
