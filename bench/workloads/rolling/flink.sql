CREATE TABLE clicks (
  click_id BIGINT, user_id STRING, dwell_ms BIGINT, click_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(click_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (click_id BIGINT, user_id STRING, mean_dwell BIGINT) {{template "output" "user_id"}};

INSERT INTO results
SELECT click_id, user_id,
  avg(dwell_ms) OVER (PARTITION BY user_id ORDER BY ts RANGE BETWEEN INTERVAL '5' MINUTE PRECEDING AND CURRENT ROW)
FROM clicks;
