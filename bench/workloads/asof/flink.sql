CREATE TABLE market (
  event_id BIGINT, kind STRING, symbol STRING, amount BIGINT, event_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(event_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (event_id BIGINT, symbol STRING, cost BIGINT) {{template "output" "symbol"}};

CREATE TEMPORARY VIEW quotes AS
SELECT symbol, amount, ts
FROM (SELECT symbol, amount, ts, row_number() OVER (PARTITION BY symbol ORDER BY ts DESC) AS place FROM market WHERE kind = 'quote')
WHERE place = 1;

INSERT INTO results
SELECT t.event_id, t.symbol, t.amount * q.amount
FROM (SELECT event_id, symbol, amount, ts FROM market WHERE kind = 'trade') AS t
JOIN quotes FOR SYSTEM_TIME AS OF t.ts AS q ON t.symbol = q.symbol;
