SET bench.columns = user_id STRING, click_time BIGINT;
SET bench.key = user_id;

WITH clicks AS (SELECT user_id, timestamp_millis(click_time) AS ts FROM input)
SELECT user_id, session_window.start AS session_start, session_window.end AS session_end, count(*) AS clicks
FROM clicks WATERMARK ts DELAY OF INTERVAL 5 SECONDS
GROUP BY session_window(ts, '10 seconds'), user_id;
