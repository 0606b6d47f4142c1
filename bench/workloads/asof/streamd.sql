CREATE TABLE market (event_id BIGINT, kind STRING, symbol STRING, amount BIGINT, country STRING, event_time BIGINT)
  {{template "input"}};

CREATE TABLE results {{template "output" "symbol"}};

CREATE VIEW events AS SELECT * FROM STREAM market WATERMARK timestamp_millis(event_time) AS ts DELAY OF INTERVAL 5 SECONDS;

INSERT INTO results
SELECT t.event_id, t.symbol, t.amount * q.amount AS cost
FROM (SELECT * FROM events WHERE kind = 'trade') t
ASOF JOIN (SELECT * FROM events WHERE kind = 'quote') q ON t.symbol = q.symbol AND t.ts >= q.ts;
