SET bench.outputMode = append;

CREATE TEMPORARY VIEW ads (ad_id STRING, campaign_id STRING)
  USING csv OPTIONS (path '${TABLES}/ads.csv', header 'true');

WITH events AS (
  SELECT ad_id, timestamp_millis(CAST(event_time AS BIGINT)) AS ts
  FROM input
  LATERAL VIEW json_tuple(CAST(value AS STRING), 'ad_id', 'event_type', 'event_time') AS ad_id, event_type, event_time
  WHERE event_type = 'view'
)
SELECT campaign_id AS key, to_json(struct(window.start AS window_start, campaign_id, count(*) AS views)) AS value
FROM events WATERMARK ts DELAY OF INTERVAL 5 SECONDS AS e
JOIN ads a ON e.ad_id = a.ad_id
GROUP BY window(ts, '10 seconds'), campaign_id;
