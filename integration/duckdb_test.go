package integration

import (
	"os/exec"
	"testing"
)

// duck runs SQL in DuckDB, and returns the last statement's rows.
func duck(t *testing.T, dir, statements string) []string {
	t.Helper()
	if exec.Command("python3", "-c", "import duckdb").Run() != nil {
		t.Skip("needs DuckDB: pip install duckdb")
	}
	return tool(t, dir, "python3", "-c", `import duckdb, sys
db = duckdb.connect(config={"autoinstall_known_extensions": False})
for row in db.sql(sys.argv[1]).fetchall(): print(*row)`, "SET TimeZone = 'UTC'; "+statements)
}

// DuckDB writes Parquet, streamd copies it into each format, and DuckDB finds the copies equal to it.
func TestDuckDBReadsWhatStreamdWritesAndTheReverse(t *testing.T) {
	const flat = "n, yes, small, big, real, money, wide, name, id, at, day, kind"
	dir := folder(t, "job.sql", `
		CREATE TABLE t USING parquet OPTIONS (path 'in');
		CREATE TABLE p USING parquet OPTIONS (path 'parquet', partition_by 'day, kind');
		CREATE TABLE z USING parquet OPTIONS (path 'zstd', compression 'zstd');
		CREATE TABLE j USING json OPTIONS (path 'json', partition_by 'day');
		CREATE TABLE c USING csv OPTIONS (path 'csv');
		INSERT INTO p SELECT * FROM STREAM t;
		INSERT INTO z SELECT * FROM STREAM t;
		INSERT INTO j SELECT `+flat+` FROM STREAM t;
		INSERT INTO c SELECT `+flat+` FROM STREAM t;`)
	const table = `CREATE TABLE t AS SELECT n, n % 3 = 0 AS yes, (n % 200)::UTINYINT AS small, 18446744073709551615::UBIGINT - n::UBIGINT AS big,
		nullif(n, 7) / 8 AS real, (n / 100 - 50)::DECIMAL(9,2) AS money, (n * -1e20)::DECIMAL(38,3) AS wide,
		CASE WHEN n % 5 > 0 THEN 'é,"' || chr(10) || n % 1000 END AS name, md5(n::TEXT)::UUID AS id,
		to_timestamp(n * 1000.25 - 1e6) AS "at", DATE '2026-01-01' + (n % 3)::INT AS day, ['a b', 'c/d=%', NULL][n % 3 + 1] AS kind,
		CASE WHEN n % 4 > 0 THEN [{'a': n, 'b': range(n % 3)}, NULL, {'a': NULL, 'b': NULL}][:n % 4 + n % 2 - 2] END AS list, MAP {'k': [n, NULL]} AS map
		FROM range(30000) AS r(n);`
	duck(t, dir, table+`COPY (FROM t WHERE n < 20000) TO 'in' (FORMAT parquet, PARTITION_BY (day), ROW_GROUP_SIZE 2048);
		COPY (FROM t WHERE n >= 20000) TO 'in/rest.parquet' (COMPRESSION zstd, PARQUET_VERSION v2); SELECT 1`)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()

	script := table
	for copied, from := range map[string]string{
		"p": "read_parquet('parquet/*/*/*.parquet')", "z": "read_parquet('zstd/*.parquet')",
		"j": "read_json('json/*/*.jsonl', columns = {n: 'TEXT', yes: 'TEXT', small: 'TEXT', big: 'TEXT', real: 'TEXT', money: 'TEXT', wide: 'DECIMAL(38,3)', " +
			"name: 'TEXT', id: 'TEXT', 'at': 'TEXT', kind: 'TEXT'})",
		"c": "read_csv('csv/*.csv', all_varchar = true)",
	} {
		script += "CREATE TABLE " + copied + " AS FROM t LIMIT 0; INSERT INTO " + copied + " BY NAME FROM " + from + ";"
	}
	got := duck(t, dir, script+`CREATE VIEW flat AS SELECT * REPLACE (NULL AS list, NULL AS map) FROM t;
		SELECT 'p', count(*), (SELECT count(*) FROM (FROM p EXCEPT ALL FROM t)) FROM p UNION ALL
		SELECT 'z', count(*), (SELECT count(*) FROM (FROM z EXCEPT ALL FROM t)) FROM z UNION ALL
		SELECT 'j', count(*), (SELECT count(*) FROM (FROM j EXCEPT ALL FROM flat)) FROM j UNION ALL
		SELECT 'c', count(*), (SELECT count(*) FROM (FROM c EXCEPT ALL FROM flat)) FROM c`)
	sameRows(t, "rows, and rows that differ", []string{"p 30000 0", "z 30000 0", "j 30000 0", "c 30000 0"}, got)
}
