CREATE TABLE orders (order_id STRING, user_id STRING, amount BIGINT, country STRING, order_time BIGINT)
  USING kafka OPTIONS (brokers '${BROKERS}', topic '${INPUT}');

CREATE TABLE results USING kafka OPTIONS (brokers '${BROKERS}', topic '${OUTPUT}', key 'user_id');

INSERT INTO results
SELECT user_id, count(*) AS orders, sum(amount) AS spent, max(amount) AS largest
FROM STREAM orders
GROUP BY user_id;
