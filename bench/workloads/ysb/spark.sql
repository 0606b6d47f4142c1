SET bench.columns = ad_id STRING, event_type STRING, event_time BIGINT;
SET bench.key = campaign_id;

CREATE TEMPORARY VIEW ads (ad_id STRING, campaign_id STRING)
  USING csv OPTIONS (path '${TABLES}/ads.csv', header 'true');

WITH events AS (SELECT ad_id, timestamp_millis(event_time) AS ts FROM input WHERE event_type = 'view')
SELECT window.start AS window_start, campaign_id, count(*) AS views
FROM events WATERMARK ts DELAY OF INTERVAL 5 SECONDS AS e
JOIN ads a ON e.ad_id = a.ad_id
GROUP BY window(ts, '10 seconds'), campaign_id;
