CREATE TABLE events (
  user_id STRING, page_id STRING, ad_id STRING, ad_type STRING,
  event_type STRING, event_time BIGINT, ip_address STRING
) {{template "input"}};

CREATE TABLE ads (ad_id STRING, campaign_id STRING)
  USING csv OPTIONS (path '${TABLES}/ads.csv', header 'true');

CREATE TABLE results {{template "output" "campaign_id"}};

INSERT INTO results
SELECT window.start AS window_start, campaign_id, count(*) AS views
FROM STREAM events WATERMARK timestamp_millis(event_time) AS ts DELAY OF INTERVAL 5 SECONDS AS e
JOIN ads a ON e.ad_id = a.ad_id
WHERE event_type = 'view'
GROUP BY window(ts, '10 seconds'), campaign_id;
