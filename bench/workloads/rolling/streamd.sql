CREATE TABLE clicks (
  click_id BIGINT, user_id STRING, page_id STRING, device STRING,
  country STRING, dwell_ms BIGINT, click_time BIGINT, ip_address STRING
) {{template "input"}};

CREATE TABLE results {{template "output" "user_id"}};

INSERT INTO results
SELECT click_id, user_id,
  CAST(avg(dwell_ms) OVER (PARTITION BY user_id ORDER BY ts RANGE INTERVAL 5 MINUTES PRECEDING) AS BIGINT) AS mean_dwell
FROM STREAM clicks WATERMARK timestamp_millis(click_time) AS ts DELAY OF INTERVAL 5 SECONDS;
