CREATE TABLE clicks (click_id BIGINT, user_id STRING, page_id STRING, device STRING, dwell_ms BIGINT, click_time BIGINT) LIKE input;

CREATE TABLE results (click_id BIGINT, user_id STRING, page_id STRING, dwell_ms BIGINT, click_time BIGINT)
  {{template "output" "user_id"}};

INSERT INTO results
SELECT click_id, user_id, page_id, dwell_ms, click_time
FROM clicks
WHERE device = 'mobile';
