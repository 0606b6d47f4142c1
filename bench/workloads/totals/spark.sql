SET bench.columns = user_id STRING, amount BIGINT;
SET bench.key = user_id;
SET bench.outputMode = update;

SELECT user_id, count(*) AS orders, sum(amount) AS spent, max(amount) AS largest
FROM input
GROUP BY user_id;
