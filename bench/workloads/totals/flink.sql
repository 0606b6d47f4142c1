SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.size' = '${BATCH}';
SET 'table.exec.mini-batch.allow-latency' = '1 h';
SET 'table.optimizer.agg-phase-strategy' = 'TWO_PHASE';

CREATE TABLE orders (user_id STRING, amount BIGINT) LIKE kafka_input;

CREATE TABLE results (user_id STRING, orders BIGINT, spent BIGINT, largest BIGINT, PRIMARY KEY (user_id) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'key.format' = 'raw') LIKE kafka_output;

INSERT INTO results
SELECT user_id, count(*), sum(amount), max(amount)
FROM orders
GROUP BY user_id;
