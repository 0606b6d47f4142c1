CREATE TABLE clicks (
  click_id BIGINT, user_id STRING, page_id STRING, device STRING,
  country STRING, dwell_ms BIGINT, click_time BIGINT, ip_address STRING
) {{template "input"}};

CREATE TABLE results {{template "output" "page_id"}};

INSERT INTO results
SELECT window.start AS window_start, page_id, count(*) AS clicks
FROM STREAM clicks WATERMARK timestamp_millis(click_time) AS ts DELAY OF INTERVAL 5 SECONDS
GROUP BY window(ts, '10 seconds', '2 seconds'), page_id;
