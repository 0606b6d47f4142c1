CREATE TABLE events (
  kind STRING, ms BIGINT, extra STRING, id BIGINT,
  name STRING, email STRING, credit_card STRING, city STRING, state STRING,
  item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, expires BIGINT, seller BIGINT, category BIGINT,
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING
) {{template "input"}};

CREATE VIEW person AS SELECT * FROM STREAM events WHERE kind = 'person';
CREATE VIEW auction AS SELECT * FROM STREAM events WHERE kind = 'auction';
CREATE VIEW bid AS SELECT *, timestamp_millis(ms) AS ts FROM STREAM events WHERE kind = 'bid';
CREATE VIEW timed AS SELECT * FROM STREAM events WATERMARK timestamp_millis(ms) AS ts DELAY OF INTERVAL 4 SECONDS;

{{define "rows"}}CREATE TABLE results {{template "output" .}};
INSERT INTO results{{end}}

{{define "q0"}}{{template "rows"}}
SELECT auction, bidder, price, ts, extra FROM bid;
{{end}}

{{define "q1"}}{{template "rows"}}
SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bid;
{{end}}

{{define "q2"}}{{template "rows"}}
SELECT auction, price FROM bid WHERE auction % 123 = 0;
{{end}}

{{define "q3"}}{{template "rows"}}
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');
{{end}}

{{define "q5"}}{{template "rows"}}
SELECT window_start, auction, num FROM (
  SELECT window.start AS window_start, auction, count(*) AS num,
    row_number() OVER (PARTITION BY window ORDER BY count(*) DESC, auction DESC) AS place
  FROM timed WHERE kind = 'bid'
  GROUP BY window(ts, '10 seconds', '2 seconds'), auction)
WHERE place = 1;
{{end}}

{{define "q7"}}{{template "rows"}}
SELECT window_start, best.auction, best.bidder, best.price FROM (
  SELECT window.start AS window_start, max(struct(price, auction, bidder)) AS best
  FROM timed WHERE kind = 'bid'
  GROUP BY window(ts, '10 seconds'));
{{end}}

{{define "q8"}}{{template "rows"}}
WITH
  joined AS (SELECT window, id, name FROM timed WHERE kind = 'person' GROUP BY window(ts, '10 seconds'), id, name),
  sold AS (SELECT window, seller FROM timed WHERE kind = 'auction' GROUP BY window(ts, '10 seconds'), seller)
SELECT id, name, joined.window.start AS window_start
FROM joined JOIN sold ON id = seller AND joined.window = sold.window;
{{end}}

{{define "q9"}}{{template "rows" "auction"}}
SELECT auction, seller, category, best.price, best.bidder FROM (
  SELECT b.auction, a.seller, a.category, max(struct(b.price, b.bidder)) AS best
  FROM auction a JOIN bid b ON a.id = b.auction AND b.ms BETWEEN a.ms AND a.expires
  GROUP BY b.auction, a.seller, a.category);
{{end}}

{{define "q10"}}{{template "rows"}}
SELECT auction, bidder, price, ts, extra, date_format(ts, 'yyyy-MM-dd') AS dt, date_format(ts, 'HH:mm') AS hm FROM bid;
{{end}}

{{define "q11"}}{{template "rows"}}
SELECT bidder, count(*) AS bids, session_window.start AS session_start, session_window.end AS session_end
FROM timed WHERE kind = 'bid'
GROUP BY session_window(ts, '10 seconds'), bidder;
{{end}}

{{define "q13"}}
CREATE TABLE side (side_key BIGINT, side_value STRING) USING csv OPTIONS (path '${TABLES}/side.csv', header 'true');
{{template "rows"}}
SELECT auction, bidder, price, ts, extra, side_value FROM bid JOIN side ON auction % 10000 = side_key;
{{end}}

{{define "q14"}}{{template "rows"}}
SELECT auction, bidder, 0.908 * price AS price, ts, extra,
  CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'dayTime' WHEN hour(ts) <= 6 OR hour(ts) >= 20 THEN 'nightTime' ELSE 'otherTime' END AS bid_time_type,
  length(extra) - length(replace(extra, 'c', '')) AS c_counts
FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;
{{end}}

{{define "q17"}}{{template "rows" "auction"}}
SELECT auction, date_format(ts, 'yyyy-MM-dd') AS dt, count(*) AS bids,
  count(*) FILTER (WHERE price < 10000) AS low_bids,
  count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  count(*) FILTER (WHERE price >= 1000000) AS high_bids,
  min(price) AS min_price, max(price) AS max_price, sum(price) div count(*) AS avg_price, sum(price) AS sum_price
FROM bid
GROUP BY auction, dt;
{{end}}

{{define "q18"}}{{template "rows" "auction"}}
SELECT auction, bidder, latest.price, latest.ts FROM (
  SELECT auction, bidder, max(struct(ts, price)) AS latest FROM bid GROUP BY auction, bidder);
{{end}}

{{define "q20"}}{{template "rows"}}
SELECT b.auction, b.bidder, b.price, b.ts, b.extra, a.seller, a.expires
FROM bid b JOIN auction a ON b.auction = a.id
WHERE a.category = 10;
{{end}}

{{define "q21"}}{{template "rows"}}
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
  FROM bid)
WHERE channel_id <> '';
{{end}}

{{define "q22"}}{{template "rows"}}
SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3 FROM bid;
{{end}}
