WITH counts AS (
  SELECT event_time // 10000 * 10000 AS start, campaign_id, count(*) AS views
  FROM {{template "input" "ad_id: 'TEXT', event_type: 'TEXT', event_time: 'BIGINT'"}}
  JOIN read_csv('${TABLES}/ads.csv', header = true, all_varchar = true) USING (ad_id)
  WHERE event_type = 'view'
  GROUP BY ALL
)
SELECT rfc3339(start) AS window_start, campaign_id, views FROM counts;
