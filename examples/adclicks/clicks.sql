CREATE TABLE clicks (ad_id STRING, event_type STRING, cost DECIMAL(10,2), ts TIMESTAMP)
  USING kafka OPTIONS (brokers '${BROKERS}', topic 'clicks', format 'json');
CREATE TABLE campaigns (ad_id STRING, campaign_id STRING)
  USING csv OPTIONS (path 'campaigns.csv', header 'true');
CREATE TABLE stats USING kafka OPTIONS (brokers '${BROKERS}', topic 'stats', key 'campaign_id');

INSERT INTO stats
SELECT window.start AS start, campaign_id, count(*) AS clicks, sum(cost) AS spend
FROM STREAM clicks WATERMARK ts DELAY OF INTERVAL 5 SECONDS AS c
JOIN campaigns p ON c.ad_id = p.ad_id
WHERE event_type = 'click'
GROUP BY window(ts, '15 minutes'), campaign_id;
