-- Paste these into `streamd sql`, or run them with `streamd sql -f explore.sql`.

CREATE TABLE visits USING parquet OPTIONS (path 'visits');
CACHE TABLE visits;

-- Visits and visitors by day
SELECT day, count(*) AS visits, count(DISTINCT user_id) AS visitors FROM visits GROUP BY day ORDER BY day;

-- The pages that people land on, how many leave at once, and how long they stay
SELECT landing, count(*) AS visits, count_if(pages = 1) AS bounces,
  avg(unix_timestamp(ended) - unix_timestamp(began)) AS seconds
FROM visits GROUP BY landing ORDER BY visits DESC, landing;
