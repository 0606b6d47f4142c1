CREATE TABLE clicks (
  click_id BIGINT, user_id STRING, page_id STRING, device STRING,
  country STRING, dwell_ms BIGINT, click_time BIGINT, ip_address STRING
) {{template "input"}};

CREATE TABLE results {{template "output" "user_id"}};

INSERT INTO results
SELECT click_id, user_id, page_id, dwell_ms, click_time
FROM STREAM clicks
WHERE device = 'mobile';
