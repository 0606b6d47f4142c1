SET bench.outputMode = update;

WITH orders AS (
  SELECT user_id, CAST(amount AS BIGINT) AS amount
  FROM input
  LATERAL VIEW json_tuple(CAST(value AS STRING), 'user_id', 'amount') AS user_id, amount
)
SELECT user_id AS key, to_json(struct(user_id, count(*) AS orders, sum(amount) AS spent, max(amount) AS largest)) AS value
FROM orders
GROUP BY user_id;
