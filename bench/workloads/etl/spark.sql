SET bench.columns = click_id BIGINT, user_id STRING, page_id STRING, device STRING, dwell_ms BIGINT, click_time BIGINT;
SET bench.key = user_id;

SELECT click_id, user_id, page_id, dwell_ms, click_time
FROM input
WHERE device = 'mobile';
