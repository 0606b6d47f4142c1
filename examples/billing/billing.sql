-- What each campaign owes for each quarter of an hour, from Kafka into PostgreSQL.
--
--   streamd check billing.sql --connect --set BROKERS=localhost:9092 --set DATABASE_URL=postgres://localhost/ads
--   streamd run billing.sql --set BROKERS=localhost:9092 --set DATABASE_URL=postgres://localhost/ads
--
-- The database has a table campaigns (ad_id, campaign_id). The table bills is created.

CREATE TABLE events (ad_id STRING, event_type STRING, cost DECIMAL(10,2), ts TIMESTAMP)
  USING kafka OPTIONS (brokers '${BROKERS}', topic 'ad-events');
CREATE TABLE campaigns USING postgres OPTIONS (url '${DATABASE_URL}', table 'campaigns', refresh '1 minute');

-- For an hour after it closes, a window still takes clicks, and its row is corrected.
CREATE TABLE bills USING postgres
  OPTIONS (url '${DATABASE_URL}', table 'bills', key 'period, campaign_id', lateness '1 hour');

-- The left join bills the clicks of an unknown ad to no campaign, where an inner one would drop them.
INSERT INTO bills
SELECT window.start AS period, campaign_id, count(*) AS clicks, sum(cost) AS spend
FROM STREAM events WATERMARK ts DELAY OF INTERVAL 30 SECONDS
LEFT JOIN campaigns USING (ad_id)
WHERE event_type = 'click'
GROUP BY window(ts, '15 minutes'), campaign_id;
