CREATE TABLE clicks (
  click_id BIGINT, user_id STRING, page_id STRING, device STRING,
  country STRING, dwell_ms BIGINT, click_time BIGINT, ip_address STRING
) {{template "input"}};

CREATE TABLE results {{template "output" "user_id"}};

INSERT INTO results
SELECT user_id, session_window.start AS session_start, session_window.end AS session_end, count(*) AS clicks
FROM STREAM clicks WATERMARK timestamp_millis(click_time) AS ts DELAY OF INTERVAL 5 SECONDS
GROUP BY session_window(ts, '10 seconds'), user_id;
