SELECT user_id, count(*) AS orders, sum(amount)::BIGINT AS spent, max(amount) AS largest
FROM {{template "input" "user_id: 'TEXT', amount: 'BIGINT'"}}
GROUP BY user_id;
