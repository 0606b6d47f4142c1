SELECT id, row_number() OVER w AS a, rank() OVER (ORDER BY km) AS b, dense_rank() OVER (ORDER BY km) AS c, ntile(3) OVER (ORDER BY id) AS d FROM trips WINDOW w AS (PARTITION BY city ORDER BY km DESC, id) ORDER BY id;
SELECT id, round(percent_rank() OVER (ORDER BY stops), 3) AS a, round(cume_dist() OVER (ORDER BY stops), 3) AS b FROM trips ORDER BY id;
SELECT id, lag(km) OVER (PARTITION BY rider ORDER BY id) AS a, lead(rider, 2, '-') OVER (ORDER BY id) AS b FROM trips ORDER BY id;
SELECT id, sum(stops) OVER (ORDER BY km) AS peers, sum(stops) OVER (PARTITION BY city) AS whole, count(*) OVER () AS n FROM trips ORDER BY id;
SELECT id, collect_list(id) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) AS a, max(rider) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS b, first(id) OVER (PARTITION BY city ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 PRECEDING) AS c FROM trips ORDER BY id;
SELECT id, sum(id) OVER (ORDER BY stops DESC RANGE BETWEEN 1 PRECEDING AND CURRENT ROW) AS a, count(*) OVER (ORDER BY at RANGE INTERVAL 30 SECONDS PRECEDING) AS b FROM trips ORDER BY id;
SELECT city, sum(fare) AS fares, rank() OVER (ORDER BY sum(fare) DESC) AS place, sum(sum(fare)) OVER () AS total FROM trips GROUP BY city ORDER BY place;
SELECT id, city FROM (SELECT *, row_number() OVER (PARTITION BY city ORDER BY fare DESC, id) AS n FROM trips) WHERE n = 1 AND id > 2 ORDER BY id;
SELECT id, lag(km) IGNORE NULLS OVER (ORDER BY id) AS a, lead(city, 2) IGNORE NULLS OVER (ORDER BY id) AS b, lead(km, 1, -1) IGNORE NULLS OVER (PARTITION BY rider ORDER BY id) AS c FROM trips ORDER BY id;
