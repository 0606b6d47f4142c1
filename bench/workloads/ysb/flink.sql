CREATE TABLE events (
  ad_id STRING, event_type STRING, event_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(event_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (window_start TIMESTAMP_LTZ(3), campaign_id STRING, `views` BIGINT)
  {{template "output" "campaign_id"}};

SET 'pipeline.global-job-parameters' = 'lookup.csv:${TABLES}/ads.csv';

CREATE VIEW ad_views AS
SELECT campaign_id, ts
FROM events, LATERAL TABLE(csv_lookup(ad_id)) AS ads(campaign_id)
WHERE event_type = 'view';

INSERT INTO results
SELECT CAST(window_start AS TIMESTAMP_LTZ(3)), campaign_id, count(*)
FROM TUMBLE(TABLE ad_views, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY window_start, window_end, campaign_id;
