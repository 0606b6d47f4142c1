-- Only the last click of each session is kept. The one kept before it says where the session began.
WITH clicks AS (
  SELECT user_id, click_time, row_number() OVER by_time AS n, lead(click_time) OVER by_time AS next, first(click_time) OVER by_time AS earliest
  FROM {{template "input" "user_id: 'TEXT', click_time: 'BIGINT'"}}
  WINDOW by_time AS (PARTITION BY user_id ORDER BY click_time ROWS UNBOUNDED PRECEDING)
)
SELECT user_id, rfc3339(coalesce(lag(next) OVER by_time, earliest)) AS session_start, rfc3339(click_time + 10000) AS session_end,
  n - lag(n, 1, 0) OVER by_time AS clicks
FROM clicks
WHERE next IS NULL OR next - click_time > 10000
WINDOW by_time AS (PARTITION BY user_id ORDER BY n);
