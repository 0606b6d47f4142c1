SET bench.columns = page_id STRING, click_time BIGINT;
SET bench.key = page_id;

WITH clicks AS (SELECT page_id, timestamp_millis(click_time) AS ts FROM input)
SELECT window.start AS window_start, page_id, count(*) AS clicks
FROM clicks WATERMARK ts DELAY OF INTERVAL 5 SECONDS
GROUP BY window(ts, '10 seconds', '2 seconds'), page_id;
