EXPLAIN SELECT id, km * (2 + 3) AS far FROM (SELECT * FROM trips) WHERE city = upper('oslo') ORDER BY far LIMIT 3;
EXPLAIN SELECT plan, count(*) FROM trips, riders WHERE rider = name AND shared AND plan <> 'basic' AND 6 / stops > 1 GROUP BY plan;
EXPLAIN SELECT id FROM trips LEFT JOIN riders ON rider = name AND plan = 'gold' AND shared WHERE km > 1 AND joined IS NULL;
EXPLAIN SELECT * FROM (SELECT city, sum(km) AS km, max(id) FROM trips GROUP BY city UNION ALL SELECT plan, 0, 0 FROM riders) WHERE city > 'L' AND km < 5;
EXPLAIN SELECT window.start, plan, sum(fare) FROM STREAM trips WATERMARK at DELAY OF INTERVAL 5 SECONDS AS t JOIN riders r ON t.rider = r.name WHERE city = 'Oslo' GROUP BY window(at, '1 minute'), plan;
EXPLAIN EXTENDED SELECT id % 3 AS k, count(*) FROM range(10) WHERE id > 2 GROUP BY k;
