CREATE TABLE clicks (
  page_id STRING, click_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(click_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (window_start TIMESTAMP_LTZ(3), page_id STRING, clicks BIGINT)
  {{template "output" "page_id"}};

INSERT INTO results
SELECT CAST(window_start AS TIMESTAMP_LTZ(3)), page_id, count(*)
FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
GROUP BY window_start, window_end, page_id;
