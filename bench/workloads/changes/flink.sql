{{template "mini-batches" .}}

{{define "events"}}WITH ('topic' = '${INPUT}.{{.}}', 'format' = 'debezium-json') LIKE input{{end}}
{{define "results"}}
CREATE TABLE results ({{.}} NOT ENFORCED) WITH (
  'connector' = 'upsert-kafka', 'key.format' = 'json', 'sink.buffer-flush.max-rows' = '${BATCH}', 'sink.buffer-flush.interval' = '1 h'
) LIKE topic;

INSERT INTO results{{end}}
{{define "one writer"}}/*+ OPTIONS('sink.parallelism' = '1') */{{end}}

{{define "shop orders"}}
CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer BIGINT, amount DECIMAL(12, 2)) {{template "events" "orders"}};
{{end}}

{{define "revenue"}}{{template "shop orders"}}
CREATE TABLE customers (id BIGINT PRIMARY KEY NOT ENFORCED, tier STRING) {{template "events" "customers"}};
{{template "results" "tier STRING, orders BIGINT, total DECIMAL(38, 2), PRIMARY KEY (tier)"}}
SELECT tier, count(*), sum(amount)
FROM orders o JOIN customers c ON o.customer = c.id
GROUP BY tier;
{{end}}

{{define "latest"}}
CREATE TABLE updates (id BIGINT, status STRING, arrived AS PROCTIME()) LIKE input;
{{template "results" "status STRING, orders BIGINT, PRIMARY KEY (status)"}}
SELECT status, count(*)
FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY arrived DESC) AS place FROM updates)
WHERE place = 1
GROUP BY status;
{{end}}

{{define "top"}}{{template "shop orders"}}
SET 'table.exec.sink.upsert-materialize' = 'NONE';
{{template "results" "id BIGINT, customer BIGINT, amount DECIMAL(12, 2), PRIMARY KEY (id)"}}
SELECT id, customer, amount
FROM (SELECT *, row_number() OVER (PARTITION BY customer ORDER BY amount DESC, id) AS place FROM orders)
WHERE place <= 3;
{{end}}

{{define "lineitem"}}
CREATE TABLE lineitem (
  l_orderkey BIGINT, l_linenumber INT, l_extendedprice DECIMAL(15, 2), l_discount DECIMAL(15, 2), {{.}},
  PRIMARY KEY (l_orderkey, l_linenumber) NOT ENFORCED
) {{template "events" "lineitem"}};
{{end}}
{{define "orders"}}
CREATE TABLE orders (o_orderkey BIGINT PRIMARY KEY NOT ENFORCED, o_custkey BIGINT, {{.}}) {{template "events" "orders"}};
{{end}}
{{define "customer"}}
CREATE TABLE customer (c_custkey BIGINT PRIMARY KEY NOT ENFORCED, {{.}}) {{template "events" "customer"}};
{{end}}
{{define "nation"}}
CREATE TABLE nation (n_nationkey INT PRIMARY KEY NOT ENFORCED, {{.}}) {{template "events" "nation"}};
{{end}}

-- Debezium's dates are days since 1970, which Flink reads only as numbers. 1995-03-15 is day 9204.
{{define "tpch-q3"}}
{{template "customer" "c_mktsegment STRING"}}
{{template "orders" "o_orderdate INT, o_shippriority INT"}}
{{template "lineitem" "l_shipdate INT"}}
{{template "results" "l_orderkey BIGINT, revenue DECIMAL(38, 4), o_orderdate DATE, o_shippriority INT, PRIMARY KEY (l_orderkey)"}} {{template "one writer"}}
SELECT l_orderkey, revenue, TIMESTAMPADD(DAY, o_orderdate, DATE '1970-01-01'), o_shippriority
FROM (
  SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
  FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON l_orderkey = o_orderkey
  WHERE c_mktsegment = 'BUILDING' AND o_orderdate < 9204 AND l_shipdate > 9204
  GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10
);
{{end}}

-- 1994 is the days from 8766 to 9130.
{{define "tpch-q5"}}
CREATE TABLE region (r_regionkey INT PRIMARY KEY NOT ENFORCED, r_name STRING) {{template "events" "region"}};
CREATE TABLE supplier (s_suppkey BIGINT PRIMARY KEY NOT ENFORCED, s_nationkey INT) {{template "events" "supplier"}};
{{template "nation" "n_name STRING, n_regionkey INT"}}
{{template "customer" "c_nationkey INT"}}
{{template "orders" "o_orderdate INT"}}
{{template "lineitem" "l_suppkey BIGINT"}}
{{template "results" "n_name STRING, revenue DECIMAL(38, 4), PRIMARY KEY (n_name)"}}
SELECT n_name, sum(l_extendedprice * (1 - l_discount))
FROM region JOIN nation ON n_regionkey = r_regionkey JOIN customer ON c_nationkey = n_nationkey JOIN orders ON o_custkey = c_custkey
  JOIN lineitem ON l_orderkey = o_orderkey JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
WHERE r_name = 'ASIA' AND o_orderdate BETWEEN 8766 AND 9130
GROUP BY n_name;
{{end}}

-- The last quarter of 1993 is the days from 8674 to 8765.
{{define "tpch-q10"}}
{{template "nation" "n_name STRING"}}
{{template "customer" "c_name STRING, c_address STRING, c_nationkey INT, c_phone STRING, c_acctbal DECIMAL(15, 2), c_comment STRING"}}
{{template "orders" "o_orderdate INT"}}
{{template "lineitem" "l_returnflag STRING"}}
{{template "results" `c_custkey BIGINT, c_name STRING, revenue DECIMAL(38, 4), c_acctbal DECIMAL(15, 2), n_name STRING,
  c_address STRING, c_phone STRING, c_comment STRING, PRIMARY KEY (c_custkey)`}} {{template "one writer"}}
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey
WHERE o_orderdate BETWEEN 8674 AND 8765 AND l_returnflag = 'R'
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment ORDER BY revenue DESC LIMIT 20;
{{end}}
