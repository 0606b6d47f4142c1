package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/stream/connector"
)

// large is text that is stored apart from its row, since it does not compress.
func large(seed string) string {
	return fmt.Sprintf("(SELECT string_agg(md5(%s || i::text), '') FROM generate_series(1, 400) AS i)", seed)
}

func TestEveryKindOfChangeIsFollowed(t *testing.T) {
	for name, definition := range map[string]string{
		"a primary key":    "CREATE TABLE t (k int PRIMARY KEY, n int, body text)",
		"a key under FULL": "CREATE TABLE t (k int PRIMARY KEY, n int, body text); ALTER TABLE t REPLICA IDENTITY FULL",
		"no key":           "CREATE TABLE t (k int, n int, body text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (7, 7, ''), (7, 7, '')",
		"a deferrable key": "CREATE TABLE t (k int PRIMARY KEY DEFERRABLE, n int, body text); ALTER TABLE t REPLICA IDENTITY FULL",
		"an index":         "CREATE TABLE t (k int NOT NULL, n int, body text); CREATE UNIQUE INDEX i ON t (k) INCLUDE (n); ALTER TABLE t REPLICA IDENTITY USING INDEX i",
		"partitions": `CREATE TABLE t (k int PRIMARY KEY, n int, body text) PARTITION BY RANGE (k); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
			CREATE TABLE high (body text, n int, k int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT`,
		"generated columns": `CREATE TABLE t (k int PRIMARY KEY, n int, body text, twice numeric(9,1) GENERATED ALWAYS AS (k + n / 3.0) STORED,
			size int GENERATED ALWAYS AS (length(body)) STORED, one int GENERATED ALWAYS AS (1) STORED)`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, definition+"; INSERT INTO t VALUES (1, 1, 'a'), (2, NULL, ''), (3, 3, "+large("'x'")+")", "t")
			r.after()
			r.after("INSERT INTO t VALUES (4, 4, "+large("'y'")+"), (11, 0, NULL)", "UPDATE t SET n = 9 WHERE k < 5", "DELETE FROM t WHERE k = 2")
			r.after("UPDATE t SET k = 5 WHERE k = 3", "UPDATE t SET k = 12 WHERE k = 1", "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE k = 7)")
			r.after("UPDATE t SET k = 6 WHERE k = 5", "UPDATE t SET k = 8 WHERE k = 6", "ALTER TABLE t ADD added int DEFAULT 5", "UPDATE t SET n = NULL")
			r.after("INSERT INTO t VALUES (20, 1, 'gone'); TRUNCATE t; INSERT INTO t VALUES (1, 2, 'new')", "BEGIN; DELETE FROM t; ROLLBACK")
		})
	}
}

func TestAKeyThatChangesAgainNeverShowsAWrongLargeValue(t *testing.T) {
	r := newReplica(t, "CREATE TABLE t (k int PRIMARY KEY, body text); INSERT INTO t VALUES (1, "+large("'old'")+")", "t")
	r.after()
	old := r.db.Query("SELECT body FROM t")[0]
	r.stop()
	for _, statement := range []string{"UPDATE t SET k = 2", "UPDATE t SET k = 3", "UPDATE t SET body = 'new'"} {
		r.db.Query(statement)
	}
	r.want.Records = 1
	r.catchUp(func() {
		got := r.tables[0].contents()
		if !slices.Contains([]string{`2 "` + old + `"`, `3 "` + old + `"`, `3 "new"`}, got[0]) {
			t.Errorf("the table never held %.40s", got)
		}
	})
	r.check()
}

func TestChangesHaveTheValuesThatAQueryReads(t *testing.T) {
	columns := []struct{ stored, declared, value string }{
		{"boolean", "BOOLEAN", "true"}, {"boolean", "STRING", "false"}, {"smallint", "SMALLINT", "-3"}, {"bigint", "BIGINT", "9007199254740993"},
		{"real", "FLOAT", "1.2345678"}, {"float8", "DOUBLE", "0.1::float8 + 0.2"}, {"float8", "DOUBLE", "'NaN'"}, {"numeric(12,2)", "DECIMAL(12,2)", "-1.5"},
		{"numeric", "STRING", "1.50"}, {"text", "STRING", `E'tab\t "é" \\'`}, {"text", "STRING", "''"}, {"char(5)", "STRING", "' a'"}, {"char(5)", "STRING", "''"},
		{"char(5)", "INT", "'12'"}, {"bytea", "BINARY", `'\x00ff'`}, {"bytea", "BINARY", "''"}, {"bytea", "STRING", `'\x00ff'`}, {"text", "BINARY", "'abc'"},
		{"date", "DATE", "'2026-01-31'"}, {"date", "DATE", "'infinity'"}, {"date", "TIMESTAMP", "'infinity'"}, {"date", "STRING", "'infinity'"},
		{"timestamptz", "TIMESTAMP", "'2026-01-31 10:00:00.123456+02'"}, {"timestamp", "TIMESTAMP", "'-infinity'"}, {"timestamptz(0)", "TIMESTAMP", "'infinity'"},
		{"timestamptz", "STRING", "'2026-01-31 10:00+02'"}, {"time", "STRING", "'10:00'"}, {"interval", "STRING", "'1 year 2 days'"},
		{"interval", "INTERVAL DAY TO SECOND", "'-2 days 00:00:01.5'"}, {"interval", "INTERVAL YEAR TO MONTH", "'-14 months'"},
		{"uuid", "STRING", "md5('a')::uuid"}, {"money", "STRING", "12.5"}, {"inet", "STRING", "'10.0.0.1'"}, {"int4range", "STRING", "'[1,5)'"},
		{"jsonb", "STRING", `'{"a": [1]}'`}, {"jsonb", "STRUCT<a: ARRAY<INT>>", `'{"a": [1, null]}'`}, {"json", "MAP<STRING, INT>", `E'{"a":\n1}'`}, {"jsonb", "ARRAY<INT>", "'null'"},
		{"int[]", "ARRAY<INT>", "'{1,NULL}'"}, {"int[]", "ARRAY<ARRAY<INT>>", "'{{1,2},{3,4}}'"}, {"int[]", "STRING", "'{1}'"}, {"text[]", "ARRAY<STRING>", `ARRAY['a"b', 'NULL', '', E'\\']`},
		{"char(3)[]", "ARRAY<STRING>", "'{a}'"}, {"date[]", "ARRAY<DATE>", "'{infinity}'"}, {"timestamptz[]", "ARRAY<TIMESTAMP>", "'{2026-01-01}'"}, {"boolean[]", "ARRAY<BOOLEAN>", "'{t,f}'"},
		{"mood", "STRING", "'ok'"}, {"mood[]", "ARRAY<STRING>", "'{ok}'"}, {"pair", "STRUCT<a: INT, b: STRING>", "(1, 'x y')"}, {"pair[]", "ARRAY<STRUCT<a: INT>>", "ARRAY[(1, 'x')::pair]"},
		{"positive", "INT", "5"},
	}
	stored, declared, values := "k int", "k INT", ""
	for i, c := range columns {
		stored, declared, values = fmt.Sprintf("%s, c%d %s", stored, i, c.stored), fmt.Sprintf("%s, c%d %s", declared, i, c.declared), values+", "+c.value
	}
	// With no key, a row is removed only if its old values are spelt as they were put.
	r := newReplica(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
		CREATE TABLE t (`+stored+"); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1"+values+")", "t "+declared)
	r.options["url"] = r.db.URL + "&extra_float_digits=0&bytea_output=escape"
	r.after()
	r.after("INSERT INTO t VALUES (2"+values+")", "INSERT INTO t VALUES (3)", "UPDATE t SET k = k + 10")
}

func TestARejectedUpdateRemovesTheOldRow(t *testing.T) {
	for name, key := range map[string]string{"a key": "ADD PRIMARY KEY (k)", "no key": "REPLICA IDENTITY FULL"} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, "CREATE TABLE t (k int, n text); INSERT INTO t VALUES (1, '1'), (2, '2'), (4, '4'); ALTER TABLE t "+key, "t k INT, n INT")
			r.after()
			r.db.Query("UPDATE t SET k = 3, n = 'three' WHERE k = 1; UPDATE t SET n = 'two' WHERE k = 2")
			r.catchUp()
			c := r.tables[0]
			rowtest.Equal(t, c.contents(), "4 4")
			rowtest.Match(t, c.rejected, "replace\t1…\t3\tthree: ", "…\t2\ttwo: ")
			c.rejected = nil
			r.after("UPDATE t SET n = k")
		})
	}
}

const bank = `CREATE TABLE a (k int PRIMARY KEY, n int); CREATE TABLE b (LIKE a INCLUDING ALL);
	INSERT INTO a SELECT i, 100 FROM generate_series(1, 30000) AS i; INSERT INTO b SELECT i, 0 FROM generate_series(1, 100) AS i`

func (r *replica) total() (sum, rows int) {
	for _, c := range r.tables {
		for _, row := range c.rows {
			n, _ := strconv.Atoi(row[0][1])
			sum, rows = sum+n, rows+1
		}
	}
	return sum, rows
}

// transfer moves money between the tables until it is stopped.
func (r *replica) transfer() (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			default:
				r.db.Query(fmt.Sprintf("UPDATE a SET n = n - 1 WHERE k BETWEEN %d AND %[1]d + 9; UPDATE b SET n = n + 10 WHERE k = %d", 1+i*997%29000, 1+i%100))
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	r.Cleanup(stop)
	return stop
}

func TestCrashesAtAnyPointLeaveWholeTransactions(t *testing.T) {
	r := newReplica(t, bank, "a", "b")
	random, stop := rand.New(rand.NewPCG(1, 2)), r.transfer()
	r.restart()
	for batch := 0; batch < 60; {
		r.want.Records = 1 + random.Int64N(4000)>>random.IntN(10)*2
		switch random.IntN(12) {
		case 0:
			r.checkpoint()
		case 1:
			r.restart()
		case 2: // after the plan is logged
			_, err := r.plan()
			rowtest.Must(t, err)
			r.restart()
		case 3: // before it is
			logged := r.log
			_, err := r.plan()
			rowtest.Must(t, err)
			r.log = logged
			r.restart()
		case 4:
			r.db.Query("SELECT pg_terminate_backend(active_pid)" + ourSlots)
		default:
			r.want.Records += int64(max(0, 30100-len(r.tables[0].rows))) / 4
			if r.step() {
				batch++
			}
		}
		sum, rows := r.total()
		if rows == 30100 && sum != 3_000_000 {
			t.Fatalf("the total is %d after batch %d", sum, batch)
		}
	}
	stop()
	r.want.Records = 100_000
	r.after()
}

func TestARestartInASnapshotRepeatsNoRow(t *testing.T) {
	r := newReplica(t, bank, "a", "b")
	r.want.Records = 7000
	for range 5 {
		r.restart()
		r.step()
		r.checkpoint()
	}
	puts := r.tables[0].puts
	if puts != 30000 {
		t.Errorf("%d rows were put", puts)
	}
	r.after()
	files, err := r.store.List(t.Context(), connector.SpoolFolder)
	rowtest.Must(t, err)
	if slices.ContainsFunc(files, func(name string) bool { return !strings.HasPrefix(name, "streamd_") }) {
		t.Errorf("the spool holds more than the slot's notes: %v", files)
	}
}

func TestAHugeTransactionIsOneBatchInSmallFiles(t *testing.T) {
	r := newReplica(t, "CREATE TABLE a (k int PRIMARY KEY, n int, body text); CREATE TABLE b (LIKE a INCLUDING ALL)", "a", "b")
	r.after()
	r.stop()
	r.db.Query("INSERT INTO a VALUES (0, 0)")
	r.db.Query("INSERT INTO a SELECT i, 1, repeat(md5(i::text), 20) FROM generate_series(1, 20000) AS i; INSERT INTO b VALUES (1, -20000); UPDATE a SET body = 'last' WHERE k < 2")
	r.want.Records = 10
	r.catchUp(func() {
		sum, _ := r.total()
		if sum != 0 {
			t.Errorf("a batch left the total at %d", sum)
		}
		splits := r.log[len(r.log)-1]
		if len(splits["b"]) > 0 && len(splits["a"]) < 4 {
			t.Errorf("13 MB were held in %d splits", len(splits["a"]))
		}
	})
	r.check()
}

func TestATableThatAnEditAddsJoinsAtOneCommit(t *testing.T) {
	r := newReplica(t, bank, "a")
	r.after()
	r.stop()
	stop := r.transfer()
	r.declare("b")
	r.eventuallyWithoutBatches("sum(n) > 100 FROM b")
	r.want.Records = 30
	r.restart()
	for whole := 0; whole < 10; r.step() {
		sum, rows := r.total()
		if rows == 30100 && sum != 3_000_000 {
			t.Fatalf("the total is %d", sum)
		} else if rows == 30100 {
			whole++
		}
	}
	stop()
	r.want.Records = 100_000
	r.after()
	rowtest.Equal(t, r.db.Query("SELECT count(*)"+ourSlots), "1")
}

func TestAnEditThatReadsAnotherColumnTakesANewSnapshot(t *testing.T) {
	r := newReplica(t, "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)", "t k INT")
	r.after()
	r.tables[0].spec.Columns = rowtest.Schema(t, "k INT, n INT")
	r.after("DELETE FROM t WHERE k = 1")
}

func TestNewPartitionsAndWiderColumnsAreHarmless(t *testing.T) {
	r := newReplica(t, "CREATE TABLE t (k int PRIMARY KEY, n int, s varchar(3)) PARTITION BY LIST (k); CREATE TABLE one PARTITION OF t FOR VALUES IN (1)", "t k INT, n BIGINT, s STRING")
	r.after()
	r.db.Query("CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (2, 2)")
	for len(r.tables[0].rows) == 0 {
		r.step()
	}
	r.after("CREATE TABLE three (LIKE t)", "ALTER TABLE t ATTACH PARTITION three FOR VALUES IN (3)", "INSERT INTO t VALUES (3, 3)")
	r.after("ALTER TABLE t ALTER s TYPE text", "INSERT INTO t VALUES (1, 1, 'longer')", "VACUUM FULL t")
}

func TestDDLThatKeepsTheValuesIsHarmless(t *testing.T) {
	// VACUUM FULL also updates the catalog's row of a column that was added with a default.
	r := newReplica(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (k int PRIMARY KEY, m mood, unread int);
		INSERT INTO t VALUES (1, 'ok'); ALTER TABLE t ADD n int DEFAULT 5`, "t k INT, m STRING, n INT")
	r.after()
	r.after("VACUUM FULL t")
	r.stop()
	r.after("ALTER TABLE t ALTER n SET NOT NULL", "CLUSTER t USING t_pkey")
	r.after("ALTER TYPE mood ADD VALUE 'sad' BEFORE 'ok'", "INSERT INTO t VALUES (2, 'sad')")
	r.after("ALTER TABLE t ALTER unread TYPE int USING 7")
}

func TestALabelThatIsAddedAndRenamedBetweenRunsStopsAStream(t *testing.T) {
	for column, value := range map[string]string{"mood": "'typo'", "mood[]": "'{typo}'"} {
		t.Run(column, func(t *testing.T) {
			r := newReplica(t, "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (k int PRIMARY KEY, m "+column+")", "t")
			r.after()
			r.stop()
			r.db.Query("ALTER TYPE mood ADD VALUE 'typo'")
			r.db.Query("INSERT INTO t VALUES (1, " + value + "); SELECT 1")
			r.db.Query("ALTER TYPE mood RENAME VALUE 'typo' TO 'sad'")
			r.restart()
			rowtest.Fails(t, r.failure(), "typo", "on_data_loss 'continue'")
			r.options["on_data_loss"] = "continue"
			r.after()
		})
	}
}

func TestManyTablesShareAFewConnections(t *testing.T) {
	r := newReplica(t, "")
	for i := range 12 {
		r.db.Query(fmt.Sprintf("CREATE TABLE t%d (k int PRIMARY KEY); INSERT INTO t%[1]d VALUES (1)", i))
		r.declare(fmt.Sprint("t", i))
	}
	r.after()
	r.eventually("count(*) <= 4 FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'streamd%'")
}

func TestASnapshotWaitsForAnOpenTransactionAndHasItsRows(t *testing.T) {
	r := newReplica(t, "CREATE TABLE t (k int); ALTER TABLE t REPLICA IDENTITY FULL", "t")
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		r.db.Query(`INSERT INTO t VALUES (1); DO $$ BEGIN FOR i IN 1..6000 LOOP
			EXIT WHEN EXISTS (SELECT` + ourSlots + `); PERFORM pg_sleep(0.01); END LOOP; END $$; INSERT INTO t VALUES (2)`)
	})
	r.eventuallyWithoutBatches("EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND mode = 'RowExclusiveLock')")
	r.catchUp()
	writer.Wait()
	r.after()
}

func TestAnAddedTableSkipsTheChangesThatItsSnapshotHas(t *testing.T) {
	r := newReplica(t, "CREATE TABLE a (k int PRIMARY KEY); CREATE TABLE b (k int); ALTER TABLE b REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR ALL TABLES", "a")
	r.options["publication"] = "p"
	r.after()
	r.stop()
	r.db.Query("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
	r.declare("b")
	r.catchUp()
	r.check()
	if r.tables[1].puts != 1 {
		t.Errorf("its row was put %d times", r.tables[1].puts)
	}
}
