package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// ordersSuite writes its tables to a folder.
func ordersSuite(ctx context.Context, dir string) (suite, error) {
	s := suite{title: fmt.Sprint(*rows, " rows"), dir: dir, tables: []string{"orders", "users", "products"}, queries: ordersQueries, cached: true}
	duck, err := startDuckDB(ctx)
	if err == nil {
		defer duck.close()
		_, err = runAll(ctx, duck, generate(dir, *rows, *seed))
	}
	if err != nil {
		return s, fmt.Errorf("writing the tables with DuckDB (pip install duckdb): %w", err)
	}
	return s, nil
}

// generate returns the statements by which DuckDB writes the tables, so that the files are not
// shaped by streamd's own writer. Each value is a hash of its row, its column and the seed.
func generate(dir string, rows, seed int) []string {
	users := max(1, rows/20)
	draw := fmt.Sprintf("CREATE MACRO draw(i, k, n) AS (hash((i * 16 + k) * 1000003 + %d) %% n::UBIGINT)::BIGINT", seed)
	write := func(table string, count int, columns string) string {
		return fmt.Sprintf("COPY (SELECT %s FROM range(%d) AS r(i)) TO %s (FORMAT parquet)", columns, count, path(dir, table))
	}
	return []string{
		draw,
		write("orders", rows, fmt.Sprintf(`i AS id, draw(i, 0, %d) AS user_id, draw(i, 1, 10000)::INT AS product_id,
			['placed', 'paid', 'shipped', 'delivered', 'returned'][1 + draw(i, 2, 5)] AS status, 'city-' || draw(i, 3, 1000) AS city,
			(1 + draw(i, 4, 20))::INT AS quantity, (draw(i, 5, 100000) / 100)::DECIMAL(10,2) AS price, draw(i, 6, 1000000) / 1e6::DOUBLE AS score,
			DATE '2026-01-01' + (i * 365 // %d)::INT AS placed, 'ref-' || hex(draw(i, 7, 1e12)) AS reference`, users, rows)),
		write("users", users, "i AS user_id, 'country-' || draw(i, 8, 50) AS country, (18 + draw(i, 9, 60))::INT AS age"),
		write("products", 10000, "i::INT AS product_id, 'category-' || draw(i, 10, 40) AS category"),
	}
}

// path returns a table's file as a SQL string.
func path(dir, table string) string {
	return "'" + strings.ReplaceAll(filepath.Join(dir, table+".parquet"), "'", "''") + "'"
}

// ordersQueries are the same text for every engine. Each has few rows, in one order.
var ordersQueries = []query{
	{"scan", "SELECT count(*), sum(quantity), sum(price), avg(score), max(user_id), min(reference) FROM orders"},
	{"filter", "SELECT count(*), sum(price) FROM orders WHERE status = 'returned' AND quantity > 10 AND score < 0.5 AND city LIKE '%7'"},
	{"group, few keys", "SELECT status, city, count(*), sum(price * quantity) AS spent, avg(score) FROM orders GROUP BY status, city ORDER BY spent DESC, status, city LIMIT 20"},
	{"group, many keys", "SELECT user_id, count(*), sum(price) AS spent FROM orders GROUP BY user_id ORDER BY spent DESC, user_id LIMIT 20"},
	{"join, small table", "SELECT category, count(*), sum(price) FROM orders JOIN products USING (product_id) GROUP BY category ORDER BY category"},
	{"join, large table", "SELECT country, count(*), sum(price), avg(age) FROM orders JOIN users USING (user_id) GROUP BY country ORDER BY country"},
}

// A dialect is the statements that differ between engines. In declare and cache,
// %[1]s is a table's name and %[2]s its file.
type dialect struct {
	// tunings are alternative sets of settings, each of which suits some queries. A query's time is its fastest under any of them.
	tunings        [][]string
	settings       []string
	declare, cache string
}

var (
	streamdDialect = dialect{declare: "CREATE TABLE %[1]s USING parquet OPTIONS (path %[2]s)", cache: "CACHE TABLE %[1]s"}

	duckDialect = dialect{
		// These give Spark's meaning to ORDER BY and to concat.
		settings: []string{
			"SET default_null_order = 'nulls_first_on_asc_last_on_desc'",
			"CREATE MACRO concat(a, b) AS a || b, (a, b, c) AS a || b || c",
		},
		declare: "CREATE VIEW %[1]s AS FROM %[2]s", cache: "CREATE TEMPORARY TABLE %[1]s AS FROM %[2]s",
	}

	// README.md gives the reasons.
	sparkDialect = dialect{
		settings: []string{
			fmt.Sprint("SET spark.sql.shuffle.partitions = ", runtime.NumCPU()),
			"SET spark.sql.files.maxPartitionBytes = 1g",
			"SET spark.sql.join.preferSortMergeJoin = false",
		},
		tunings: [][]string{
			{"SET spark.sql.adaptive.enabled = false", "SET spark.sql.autoBroadcastJoinThreshold = 256m"},
			{"SET spark.sql.adaptive.enabled = true", "SET spark.sql.autoBroadcastJoinThreshold = 10m", "SET spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold = 512m"},
		},
		declare: "CREATE TEMPORARY VIEW %[1]s USING parquet OPTIONS (path %[2]s)", cache: "CACHE TABLE %[1]s",
	}
)
