CREATE TABLE clicks (
  user_id STRING, click_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(click_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (user_id STRING, session_start TIMESTAMP_LTZ(3), session_end TIMESTAMP_LTZ(3), clicks BIGINT)
  {{template "output" "user_id"}};

INSERT INTO results
SELECT user_id, CAST(window_start AS TIMESTAMP_LTZ(3)), CAST(window_end AS TIMESTAMP_LTZ(3)), count(*)
FROM SESSION(TABLE clicks PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY window_start, window_end, user_id;
