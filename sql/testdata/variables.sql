SELECT '${QUOTES}' AS a, length('<${SECRET}>') AS b, ${COUNT} + 1 AS c, '\${COUNT}' AS d -- ${UNSET}
LIMIT ${COUNT};
SELECT '${UNSET}';
SELECT ${QUOTES};
SELECT sha2('${SECRET}', 224);
EXPLAIN SELECT upper('${SECRET}') AS s FROM trips WHERE rider = '${SECRET}' || 'x';
SELECT CAST('${SECRET}' AS INT);
SELECT id FROM trips WHERE id = '${SECRET}';
SELECT id FROM trips WHERE rider RLIKE '(${SECRET}';
SELECT DATE '${SECRET}';
SELECT 1 '${SECRET}';
CREATE TABLE t (n INT) USING csv OPTIONS (path 'x', header '${SECRET}');
SELECT * FROM t;
