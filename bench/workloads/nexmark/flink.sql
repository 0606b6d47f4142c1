{{define "columns"}}CREATE TABLE events (kind STRING, {{.}}) LIKE input;{{end}}
{{define "timed"}}
CREATE TABLE events (kind STRING, {{.}}, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) LIKE input;
CREATE VIEW person AS SELECT * FROM events WHERE kind = 'person';
CREATE VIEW auction AS SELECT * FROM events WHERE kind = 'auction';
CREATE VIEW bid AS SELECT * FROM events WHERE kind = 'bid';
{{end}}
{{define "whole bids"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT, extra STRING, ts AS TO_TIMESTAMP_LTZ(ms, 3)"}}{{end}}
{{define "channels"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING"}}{{end}}

{{define "rows"}}CREATE TABLE results ({{.}}) {{template "output"}};
INSERT INTO results{{end}}
{{define "updates"}}CREATE TABLE results ({{.}} NOT ENFORCED) {{template "upserts" "json"}};
INSERT INTO results{{end}}

{{define "q0"}}{{template "whole bids"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING"}}
SELECT auction, bidder, price, ts, extra FROM events WHERE kind = 'bid';
{{end}}

{{define "q1"}}{{template "whole bids"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), ts TIMESTAMP_LTZ(3), extra STRING"}}
SELECT auction, bidder, 0.908 * price, ts, extra FROM events WHERE kind = 'bid';
{{end}}

{{define "q2"}}{{template "columns" "auction BIGINT, price BIGINT"}}
{{template "rows" "auction BIGINT, price BIGINT"}}
SELECT auction, price FROM events WHERE kind = 'bid' AND MOD(auction, 123) = 0;
{{end}}

{{define "q3"}}{{template "columns" "id BIGINT, name STRING, city STRING, state STRING, seller BIGINT, category BIGINT"}}
{{template "rows" "name STRING, city STRING, state STRING, id BIGINT"}}
SELECT p.name, p.city, p.state, a.id
FROM events a JOIN events p ON a.seller = p.id
WHERE a.kind = 'auction' AND p.kind = 'person' AND a.category = 10 AND p.state IN ('OR', 'ID', 'CA');
{{end}}

{{define "q5"}}{{template "timed" "auction BIGINT"}}
{{template "rows" "window_start TIMESTAMP_LTZ(3), auction BIGINT, num BIGINT"}}
SELECT CAST(window_start AS TIMESTAMP_LTZ(3)), auction, num FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY num DESC, auction DESC) AS place FROM (
    SELECT window_start, window_end, auction, count(*) AS num
    FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, auction))
WHERE place = 1;
{{end}}

{{define "q7"}}{{template "timed" "auction BIGINT, bidder BIGINT, price BIGINT"}}
{{template "rows" "window_start TIMESTAMP_LTZ(3), auction BIGINT, bidder BIGINT, price BIGINT"}}
SELECT CAST(window_start AS TIMESTAMP_LTZ(3)), auction, bidder, price FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC, auction DESC, bidder DESC) AS place
  FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
WHERE place = 1;
{{end}}

{{define "q8"}}{{template "timed" "id BIGINT, name STRING, seller BIGINT"}}
{{template "rows" "id BIGINT, name STRING, window_start TIMESTAMP_LTZ(3)"}}
SELECT id, name, CAST(p.window_start AS TIMESTAMP_LTZ(3))
FROM (
  SELECT window_start, window_end, id, name FROM TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name) p
JOIN (
  SELECT window_start, window_end, seller FROM TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller) a
ON id = seller AND p.window_start = a.window_start AND p.window_end = a.window_end;
{{end}}

{{define "q9"}}
{{template "columns" "id BIGINT, seller BIGINT, category BIGINT, expires BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT"}}
{{template "updates" "auction BIGINT, seller BIGINT, category BIGINT, price BIGINT, bidder BIGINT, PRIMARY KEY (auction)"}}
SELECT id, seller, category, price, bidder FROM (
  SELECT a.id, a.seller, a.category, b.price, b.bidder, ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.bidder DESC) AS place
  FROM events a JOIN events b ON a.id = b.auction AND b.ms BETWEEN a.ms AND a.expires
  WHERE a.kind = 'auction' AND b.kind = 'bid')
WHERE place = 1;
{{end}}

{{define "q10"}}{{template "whole bids"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING, dt STRING, hm STRING"}}
SELECT auction, bidder, price, ts, extra, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH:mm') FROM events WHERE kind = 'bid';
{{end}}

{{define "q11"}}{{template "timed" "bidder BIGINT"}}
{{template "rows" "bidder BIGINT, bids BIGINT, session_start TIMESTAMP_LTZ(3), session_end TIMESTAMP_LTZ(3)"}}
SELECT bidder, count(*), CAST(window_start AS TIMESTAMP_LTZ(3)), CAST(window_end AS TIMESTAMP_LTZ(3))
FROM SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY window_start, window_end, bidder;
{{end}}

{{define "q13"}}{{template "whole bids"}}
SET 'pipeline.global-job-parameters' = 'lookup.csv:${TABLES}/side.csv';
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING, side_value STRING"}}
SELECT auction, bidder, price, ts, extra, side_value
FROM (SELECT *, CAST(MOD(auction, 10000) AS STRING) AS side_key FROM events WHERE kind = 'bid'), LATERAL TABLE(csv_lookup(side_key)) AS side(side_value);
{{end}}

{{define "q14"}}{{template "whole bids"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), ts TIMESTAMP_LTZ(3), extra STRING, bid_time_type STRING, c_counts INT"}}
SELECT auction, bidder, 0.908 * price, ts, extra,
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime' WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'nightTime' ELSE 'otherTime' END,
  CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', ''))
FROM events WHERE kind = 'bid' AND 0.908 * price > 1000000 AND 0.908 * price < 50000000;
{{end}}

{{define "q17"}}{{template "mini-batches"}}
{{template "columns" "auction BIGINT, price BIGINT, ms BIGINT, dt AS DATE_FORMAT(TO_TIMESTAMP_LTZ(ms, 3), 'yyyy-MM-dd')"}}
{{template "updates" `auction BIGINT, dt STRING, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT,
  min_price BIGINT, max_price BIGINT, avg_price BIGINT, sum_price BIGINT, PRIMARY KEY (auction, dt)`}}
SELECT auction, dt, count(*),
  count(*) FILTER (WHERE price < 10000), count(*) FILTER (WHERE price >= 10000 AND price < 1000000), count(*) FILTER (WHERE price >= 1000000),
  min(price), max(price), avg(price), sum(price)
FROM events WHERE kind = 'bid'
GROUP BY auction, dt;
{{end}}

{{define "q18"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT"}}
{{template "updates" "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), PRIMARY KEY (auction, bidder)"}}
SELECT auction, bidder, price, TO_TIMESTAMP_LTZ(ms, 3) FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY ms DESC, price DESC) AS place FROM events WHERE kind = 'bid')
WHERE place = 1;
{{end}}

{{define "q20"}}
{{template "columns" "id BIGINT, seller BIGINT, category BIGINT, expires BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT, extra STRING"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3), extra STRING, seller BIGINT, expires BIGINT"}}
SELECT b.auction, b.bidder, b.price, TO_TIMESTAMP_LTZ(b.ms, 3), b.extra, a.seller, a.expires
FROM events b JOIN events a ON b.auction = a.id
WHERE b.kind = 'bid' AND a.kind = 'auction' AND a.category = 10;
{{end}}

{{define "q21"}}{{template "channels"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, channel_id STRING"}}
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
  FROM events WHERE kind = 'bid')
WHERE channel_id IS NOT NULL;
{{end}}

{{define "q22"}}{{template "channels"}}
{{template "rows" "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, dir1 STRING, dir2 STRING, dir3 STRING"}}
SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM events WHERE kind = 'bid';
{{end}}
