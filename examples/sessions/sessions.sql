-- Each user's visits, from Avro events in Kafka into Parquet files with a folder for each day.
--
--   streamd run sessions.sql --set BROKERS=localhost:9092 --set REGISTRY=http://localhost:8081
--
-- explore.sql then asks questions of them.

-- The columns come from the registry: user_id, page and ts.
CREATE TABLE views USING kafka OPTIONS (brokers '${BROKERS}', topic 'page-views', format 'avro', registry '${REGISTRY}');
CREATE TABLE visits USING parquet OPTIONS (path 'visits', partition_by 'day');

INSERT INTO visits
SELECT to_date(session_window.start) AS day, user_id, min(ts) AS began, max(ts) AS ended,
  count(*) AS pages, min_by(page, ts) AS landing
FROM STREAM views WATERMARK ts DELAY OF INTERVAL 1 MINUTE
GROUP BY session_window(ts, '30 minutes'), user_id;
