{{define "columns"}}SET bench.columns = kind STRING, {{.}};{{end}}
{{define "whole bids"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT, extra STRING"}}{{end}}
{{define "offers"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT"}}{{end}}
{{define "channels"}}{{template "columns" "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING"}}{{end}}
{{define "updates"}}SET bench.outputMode = update; SET bench.key = auction;{{end}}

{{define "of"}}(SELECT *, timestamp_millis(ms) AS ts FROM input WHERE kind = '{{.}}'){{end}}
{{define "timed"}}{{template "of" .}} WATERMARK ts DELAY OF INTERVAL 4 SECONDS{{end}}

{{define "q0"}}{{template "whole bids"}}
SELECT auction, bidder, price, ts, extra FROM {{template "of" "bid"}};
{{end}}

{{define "q1"}}{{template "whole bids"}}
SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM {{template "of" "bid"}};
{{end}}

{{define "q2"}}{{template "columns" "auction BIGINT, price BIGINT"}}
SELECT auction, price FROM input WHERE kind = 'bid' AND auction % 123 = 0;
{{end}}

{{define "q3"}}{{template "columns" "id BIGINT, name STRING, city STRING, state STRING, seller BIGINT, category BIGINT"}}
SELECT p.name, p.city, p.state, a.id
FROM (SELECT id, seller FROM input WHERE kind = 'auction' AND category = 10) a
JOIN (SELECT id, name, city, state FROM input WHERE kind = 'person' AND state IN ('OR', 'ID', 'CA')) p ON a.seller = p.id;
{{end}}

{{define "q5"}}{{template "columns" "auction BIGINT, ms BIGINT"}}
WITH
  counts AS (SELECT window, auction, count(*) AS num FROM {{template "timed" "bid"}} GROUP BY window(ts, '10 seconds', '2 seconds'), auction),
  hottest AS (SELECT window, max(struct(num, auction)) AS best FROM counts GROUP BY window)
SELECT window.start AS window_start, best.auction, best.num FROM hottest;
{{end}}

{{define "q7"}}{{template "offers"}}
SELECT window_start, best.auction, best.bidder, best.price FROM (
  SELECT window.start AS window_start, max(struct(price, auction, bidder)) AS best
  FROM {{template "timed" "bid"}}
  GROUP BY window(ts, '10 seconds'));
{{end}}

{{define "q8"}}{{template "columns" "id BIGINT, name STRING, seller BIGINT, ms BIGINT"}}
WITH
  joined AS (SELECT window, id, name FROM {{template "timed" "person"}} GROUP BY window(ts, '10 seconds'), id, name),
  sold AS (SELECT window, seller FROM {{template "timed" "auction"}} GROUP BY window(ts, '10 seconds'), seller)
SELECT id, name, joined.window.start AS window_start
FROM joined JOIN sold ON id = seller AND joined.window = sold.window;
{{end}}

{{define "q9"}}{{template "updates"}}
{{template "columns" "id BIGINT, seller BIGINT, category BIGINT, expires BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT"}}
SELECT auction, seller, category, best.price, best.bidder FROM (
  SELECT auction, seller, category, max(struct(price, bidder)) AS best
  FROM (SELECT id, seller, category, ms, expires FROM input WHERE kind = 'auction') a
  JOIN (SELECT auction, bidder, price, ms FROM input WHERE kind = 'bid') b ON id = auction AND b.ms BETWEEN a.ms AND expires
  GROUP BY auction, seller, category);
{{end}}

{{define "q10"}}{{template "whole bids"}}
SELECT auction, bidder, price, ts, extra, date_format(ts, 'yyyy-MM-dd') AS dt, date_format(ts, 'HH:mm') AS hm FROM {{template "of" "bid"}};
{{end}}

{{define "q11"}}{{template "columns" "bidder BIGINT, ms BIGINT"}}
SELECT bidder, count(*) AS bids, session_window.start AS session_start, session_window.end AS session_end
FROM {{template "timed" "bid"}}
GROUP BY session_window(ts, '10 seconds'), bidder;
{{end}}

{{define "q13"}}{{template "whole bids"}}
CREATE TEMPORARY VIEW side (side_key BIGINT, side_value STRING) USING csv OPTIONS (path '${TABLES}/side.csv', header 'true');
SELECT auction, bidder, price, ts, extra, side_value FROM {{template "of" "bid"}} JOIN side ON auction % 10000 = side_key;
{{end}}

{{define "q14"}}{{template "whole bids"}}
SELECT auction, bidder, 0.908 * price AS price, ts, extra,
  CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'dayTime' WHEN hour(ts) <= 6 OR hour(ts) >= 20 THEN 'nightTime' ELSE 'otherTime' END AS bid_time_type,
  length(extra) - length(replace(extra, 'c', '')) AS c_counts
FROM {{template "of" "bid"}} WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;
{{end}}

{{define "q17"}}{{template "updates"}} {{template "columns" "auction BIGINT, price BIGINT, ms BIGINT"}}
SELECT auction, date_format(ts, 'yyyy-MM-dd') AS dt, count(*) AS bids,
  count(*) FILTER (WHERE price < 10000) AS low_bids,
  count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  count(*) FILTER (WHERE price >= 1000000) AS high_bids,
  min(price) AS min_price, max(price) AS max_price, sum(price) div count(*) AS avg_price, sum(price) AS sum_price
FROM {{template "of" "bid"}}
GROUP BY auction, dt;
{{end}}

{{define "q18"}}{{template "updates"}} {{template "offers"}}
SELECT auction, bidder, latest.price, latest.ts FROM (
  SELECT auction, bidder, max(struct(ts, price)) AS latest FROM {{template "of" "bid"}} GROUP BY auction, bidder);
{{end}}

{{define "q20"}}
{{template "columns" "id BIGINT, seller BIGINT, category BIGINT, expires BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, ms BIGINT, extra STRING"}}
SELECT auction, bidder, price, timestamp_millis(ms) AS ts, extra, seller, expires
FROM (SELECT auction, bidder, price, ms, extra FROM input WHERE kind = 'bid')
JOIN (SELECT id, seller, expires FROM input WHERE kind = 'auction' AND category = 10) ON auction = id;
{{end}}

{{define "q21"}}{{template "channels"}}
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
  FROM input WHERE kind = 'bid')
WHERE channel_id <> '';
{{end}}

{{define "q22"}}{{template "channels"}}
SELECT auction, bidder, price, channel, parts[3] AS dir1, parts[4] AS dir2, parts[5] AS dir3
FROM (SELECT *, split(url, '/') AS parts FROM input WHERE kind = 'bid');
{{end}}
