-- Panes of 2 s are counted first, and each is then added to its five windows.
WITH panes AS (
  SELECT click_time // 2000 AS pane, page_id, count(*) AS clicks
  FROM {{template "input" "page_id: 'TEXT', click_time: 'BIGINT'"}}
  GROUP BY ALL
), windows AS (
  SELECT (pane - back) * 2000 AS start, page_id, sum(clicks)::BIGINT AS clicks
  FROM panes, range(5) AS steps(back)
  GROUP BY ALL
)
SELECT rfc3339(start) AS window_start, page_id, clicks FROM windows;
