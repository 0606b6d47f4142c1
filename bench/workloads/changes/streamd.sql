{{define "events"}}USING kafka OPTIONS (brokers '${BROKERS}', topic '${INPUT}.{{.}}', envelope 'debezium'){{end}}

{{define "shop orders"}}
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount DECIMAL(12,2), status STRING, placed_at TIMESTAMP)
  {{template "events" "orders"}};
{{end}}

{{define "revenue"}}{{template "shop orders"}}
CREATE TABLE customers (id BIGINT PRIMARY KEY, name STRING, email STRING, country STRING, tier STRING) {{template "events" "customers"}};
CREATE TABLE results {{template "output" "tier"}};

INSERT INTO results
SELECT tier, count(*) AS orders, sum(amount) AS total
FROM STREAM orders o JOIN STREAM customers c ON o.customer = c.id
GROUP BY tier;
{{end}}

{{define "latest"}}
CREATE TABLE updates (event_id STRING, id BIGINT, status STRING, country STRING, ts BIGINT) {{template "input"}};
CREATE TABLE results {{template "output" "status"}};

INSERT INTO results
SELECT status, count(*) AS orders
FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts DESC) AS place FROM STREAM updates)
WHERE place = 1
GROUP BY status;
{{end}}

{{define "top"}}{{template "shop orders"}}
CREATE TABLE results {{template "output" "id"}};

INSERT INTO results
SELECT id, customer, amount
FROM (SELECT *, row_number() OVER (PARTITION BY customer ORDER BY amount DESC, id) AS place FROM STREAM orders)
WHERE place <= 3;
{{end}}

{{define "tpch"}}
CREATE TABLE region (r_regionkey INT PRIMARY KEY, r_name STRING, r_comment STRING) {{template "events" "region"}};
CREATE TABLE nation (n_nationkey INT PRIMARY KEY, n_name STRING, n_regionkey INT, n_comment STRING) {{template "events" "nation"}};
CREATE TABLE supplier (
  s_suppkey BIGINT PRIMARY KEY, s_name STRING, s_address STRING, s_nationkey INT, s_phone STRING, s_acctbal DECIMAL(15,2), s_comment STRING
) {{template "events" "supplier"}};
CREATE TABLE customer (
  c_custkey BIGINT PRIMARY KEY, c_name STRING, c_address STRING, c_nationkey INT, c_phone STRING, c_acctbal DECIMAL(15,2),
  c_mktsegment STRING, c_comment STRING
) {{template "events" "customer"}};
CREATE TABLE orders (
  o_orderkey BIGINT PRIMARY KEY, o_custkey BIGINT, o_orderstatus STRING, o_totalprice DECIMAL(15,2), o_orderdate DATE,
  o_orderpriority STRING, o_clerk STRING, o_shippriority INT, o_comment STRING
) {{template "events" "orders"}};
CREATE TABLE lineitem (
  l_orderkey BIGINT, l_linenumber INT, l_partkey BIGINT, l_suppkey BIGINT, l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2),
  l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag STRING, l_linestatus STRING, l_shipdate DATE, l_commitdate DATE,
  l_receiptdate DATE, l_shipinstruct STRING, l_shipmode STRING, l_comment STRING, PRIMARY KEY (l_orderkey, l_linenumber)
) {{template "events" "lineitem"}};
-- The sink's key is unique, though it is only a part of what q3 and q10 group by.
CREATE TABLE results USING kafka OPTIONS (brokers '${BROKERS}', topic '${OUTPUT}', key '{{.}}', on_conflict 'replace');

INSERT INTO results{{end}}

{{define "tpch-q3"}}{{template "tpch" "l_orderkey"}}
SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
FROM STREAM customer, STREAM orders, STREAM lineitem
WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
  AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10;
{{end}}

{{define "tpch-q5"}}{{template "tpch" "n_name"}}
SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM STREAM customer, STREAM orders, STREAM lineitem, STREAM supplier, STREAM nation, STREAM region
WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey
  AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'ASIA'
  AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1994-01-01' + INTERVAL 1 YEAR
GROUP BY n_name;
{{end}}

{{define "tpch-q10"}}{{template "tpch" "c_custkey"}}
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
FROM STREAM customer, STREAM orders, STREAM lineitem, STREAM nation
WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate >= DATE '1993-10-01' AND o_orderdate < DATE '1993-10-01' + INTERVAL 3 MONTH
  AND l_returnflag = 'R' AND c_nationkey = n_nationkey
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment ORDER BY revenue DESC LIMIT 20;
{{end}}
