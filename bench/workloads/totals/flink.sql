{{template "mini-batches" .}}

CREATE TABLE orders (user_id STRING, amount BIGINT) LIKE input;

CREATE TABLE results (user_id STRING, orders BIGINT, spent BIGINT, largest BIGINT, PRIMARY KEY (user_id) NOT ENFORCED)
  {{template "upserts"}};

INSERT INTO results
SELECT user_id, count(*), sum(amount), max(amount)
FROM orders
GROUP BY user_id;
