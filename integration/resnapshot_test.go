package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/internal/pgtest"
)

// editedBank returns the queries of one edit. The odd ones read a column and two tables that the others do not. One of those
// has no key, so its total shows any change that is lost or applied twice.
func editedBank(edit int) map[string]string {
	const accounts = "count(*) AS accounts, sum(balance) AS total FROM STREAM accounts a JOIN STREAM owners o ON a.owner = o.id"
	queries := map[string]string{
		"tiers":     fmt.Sprintf("SELECT tier + %d AS tier, %s GROUP BY 1", 1000*edit, accounts),
		"overdrawn": fmt.Sprintf("SELECT id, owner, balance FROM STREAM accounts WHERE balance < %d AND id %% 3 <> %d", 90+edit, edit%3),
	}
	if edit%2 == 1 {
		queries["tiers"] = fmt.Sprintf("SELECT tier %% 3 + region + %d AS tier, %s JOIN STREAM branches b ON a.branch = b.id GROUP BY 1", 1000*edit, accounts)
		queries[fmt.Sprint("visited", edit)] = "SELECT branch, count(*) AS visits FROM STREAM visits GROUP BY branch"
	}
	return queries
}

func (b *bank) program(queries map[string]string) (sql string) {
	for _, name := range []string{"accounts", "owners", "branches", "visits"} {
		sql += fmt.Sprintf("CREATE TABLE %s USING postgres OPTIONS (url '%s', table '%[1]s');\n", name, b.source.URL)
	}
	for name, query := range queries {
		sql += fmt.Sprintf("CREATE TABLE %s USING postgres OPTIONS (url '%s', table '%[1]s', key '%[3]s');\nINSERT INTO %[1]s %[4]s;\n",
			name, b.reports.URL, strings.Trim(strings.Fields(query)[1], ","), query)
	}
	return sql + "CREATE TABLE events USING json OPTIONS (path 'events', envelope 'debezium', roll_age '100ms');\nINSERT INTO events " + queries["overdrawn"] + ";\n"
}

// openBranches starts changes of what only the odd edits read, and returns the function that stops them.
func (b *bank) openBranches() (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	random := rand.New(rand.NewPCG(*seed, 7))
	running.Go(func() {
		repeatedly(ctx, b.source.URL, func() string {
			return fmt.Sprintf("INSERT INTO visits VALUES (%d); UPDATE branches SET region = %d WHERE id = %[1]d; UPDATE accounts SET branch = %[1]d WHERE id = %[3]d",
				random.IntN(4), 10*random.IntN(5), random.IntN(b.accounts))
		}, func([]*pgconn.Result) {})
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(stop)
	return stop
}

func TestRebuildsThatAreKilledLoseNoChangeAndNeverShowHalfOfATransfer(t *testing.T) {
	t.Parallel()
	b, random := newBank(t, 10_000), rand.New(rand.NewPCG(*seed, 8))
	b.source.Query(`ALTER TABLE accounts ADD branch int DEFAULT 0; UPDATE accounts SET branch = id % 4;
		CREATE TABLE branches (id int PRIMARY KEY, region int); INSERT INTO branches SELECT i, 0 FROM generate_series(0, 3) AS i;
		CREATE TABLE visits (branch int); ALTER TABLE visits REPLICA IDENTITY FULL`)
	dir := folder(t, "job.sql", b.program(editedBank(0)))
	run := func(flags ...string) *process {
		return start(t, dir, "streamd", append([]string{"run", "job.sql", "-v", "--interval", "10ms", "--batch-records", "2000"}, flags...)...)
	}
	b.open()
	stopBranches := b.openBranches()
	driver := run()
	kafkatest.Eventually(t, "the whole total", func() bool { return b.readings.Load() > 0 })

	moments := []string{"taking a snapshot", "the snapshot is in the checkpoint folder", "the state is rebuilt"}
	edits := max(3, *kills/4) | 1
	for edit := 1; edit <= edits; edit++ {
		write(t, filepath.Join(dir, "job.sql"), b.program(editedBank(edit)))
		kafkatest.Eventually(t, "a checkpoint after the last rebuild", func() bool { return start(t, dir, "streamd", "check", "job.sql", "--rebuild").wait() == 0 })
		flags := []string{"--rebuild", "--workers", fmt.Sprint(edit % 3)}
		killed := run(flags...)
		killed.await(moments[edit%len(moments)], 1)
		until := b.commits.Load() + random.Int64N(1<<random.IntN(8))
		kafkatest.Eventually(t, "some more transactions", func() bool { return b.commits.Load() >= until })
		killed.signal(syscall.SIGKILL)
		if killed.wait() != -1 {
			t.Fatalf("the rebuild had ended by itself:\n%s", killed.log)
		}
		kafkatest.Eventually(t, "just the pipeline's slot and publication to stay", func() bool { return keptIn(b.source) == "1|1" })

		next := run(flags...)
		driver.fail(1, "another driver has taken over", "expected after a rebuild")
		if advice := driver.log.find("the server keeps its log"); len(advice) > 0 {
			t.Errorf("a driver that was fenced off gave advice about its slot:\n%s", driver.log)
		}
		next.await("batch done", 5)
		if replaced := next.log.find("replacing a table's rows"); len(replaced) > 0 {
			t.Errorf("the pipeline did not go on from the rebuild's snapshot:\n%s", next.log)
		}
		driver = next
	}
	driver.signal(syscall.SIGTERM)
	driver.succeed()
	stopBranches()
	b.stop()
	run("--once").succeed()

	queries := editedBank(edits)
	answer := func(name string) []string { return b.source.Query(strings.ReplaceAll(queries[name], "STREAM ", "")) }
	for name := range queries {
		sameRows(t, name, answer(name), b.reports.Query("TABLE "+name))
	}
	sameRows(t, "events", answer("overdrawn"), b.applyEvents(dir))
	start(t, dir, "streamd", "unsubscribe", "job.sql").succeed()
	expect(t, keptIn(b.source), "0|0")
}

func TestAnAbandonedRebuildHoldsTheSlotOnlyForAWhile(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.db.Query("CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes SELECT i, 'no number' FROM generate_series(1, 3000) AS i")
	driver := s.streamd("run", "-v", "--interval", "10ms")
	driver.await("batch done", 1)

	// The rebuild fails on its snapshot.
	edit := func() {
		s.edit("INSERT INTO revenue", `CREATE TABLE notes (id INT, body INT) USING postgres OPTIONS (url '${SHOP}', table 'notes');
			CREATE TABLE copy USING postgres OPTIONS (url '${REPORTS}', table 'copy', key 'id'); INSERT INTO copy SELECT * FROM STREAM notes; INSERT INTO revenue`)
	}
	edit()
	s.streamd("run", "--rebuild").fail(1, "the pipeline is as it was")
	kafkatest.Eventually(t, "the snapshot's slot to end", func() bool { return s.kept() == "1|1" })

	// The earlier program goes on, also after a restart, and leaves the slot and the publication alone.
	now := s.db.Query("SELECT pg_current_wal_lsn()")[0]
	slotHasMoved := func() bool {
		return s.db.Query("SELECT confirmed_flush_lsn > '" + now + "' FROM pg_replication_slots WHERE database = current_database()")[0] == "t"
	}
	s.db.Query("DELETE FROM orders WHERE id = 1")
	kafkatest.Eventually(t, "the order to be taken back", func() bool { return s.revenue() == "silver|2|25.50" })
	driver.signal(syscall.SIGTERM)
	driver.succeed()
	s.edit()
	s.streamd("run", "--once").succeed()
	published := func() string {
		return s.db.Query("SELECT count(*) FROM pg_publication_tables WHERE tablename = 'notes'")[0]
	}
	if slotHasMoved() || published() != "1" {
		t.Fatal("the pipeline has not kept what the rebuild needs")
	}

	// The hold runs out.
	holds := must(filepath.Glob(filepath.Join(s.dir, "revenue.checkpoint", "rebuild", "*.holds.*")))
	if len(holds) != 1 {
		t.Fatalf("the holds are %q", holds)
	}
	if err := os.Rename(holds[0], strings.TrimSuffix(holds[0], filepath.Ext(holds[0]))+".000000000001"); err != nil {
		t.Fatal(err)
	}
	s.db.Query("DELETE FROM orders WHERE id = 2; DELETE FROM notes WHERE id > 2; UPDATE notes SET body = id * 10")
	s.streamd("run", "--once").succeed()
	kafkatest.Eventually(t, "the slot to move", slotHasMoved)
	expect(t, published(), "0")

	edit()
	again := s.streamd("run", "--rebuild", "--once", "--keep-going", "-v")
	again.succeed()
	again.await("the rebuild needs a new snapshot", 1)
	expect(t, s.revenue(), "silver|1|5.00")
	expect(t, strings.Join(s.reports.Query("SELECT * FROM copy ORDER BY 1"), "\n"), "1|10", "2|20")
}

func TestARebuildCreatesNoSlotInAnotherDatabaseAndNamesOneThatItAbandons(t *testing.T) {
	t.Parallel()
	s, other := newShop(t), pgtest.NewDatabase(t)
	other.Query(read(t, "../examples/revenue/shop.sql") + "; UPDATE customers SET tier = 'bronze'")
	s.streamd("run", "--once").succeed()

	s.edit("${SHOP}", other.URL)
	s.streamd("run", "--once", "--rebuild").fail(1, "does not follow the database of the source", "pg_drop_replication_slot", "--accept-changes")
	expect(t, keptIn(other), "0|0")
	s.streamd("run", "--once", "--rebuild", "--accept-changes").succeed()
	expect(t, s.revenue(), "bronze|3|125.50")
	s.streamd("unsubscribe").succeed()
	expect(t, keptIn(other), "0|0")

	s.edit("${SHOP}", other.URL, "'cancelled'", "'open'")
	s.streamd("check", "--rebuild").fail(1, "is gone", "Before a rebuild")
	expect(t, keptIn(other), "0|0")
}

func TestARebuildAsksBeforeAnAsOfJoinLosesEarlierVersions(t *testing.T) {
	t.Parallel()
	const program = `CREATE TABLE rates USING postgres OPTIONS (url '%s', table 'rates');
		CREATE TABLE sales (id INT, currency STRING, ts TIMESTAMP) USING json OPTIONS (path 'in');
		CREATE TABLE priced USING postgres OPTIONS (url '%[1]s', table 'priced', key 'id');
		INSERT INTO priced SELECT s.id, %d * r.rate AS price FROM STREAM sales WATERMARK ts DELAY OF INTERVAL 1 SECOND AS s
		ASOF JOIN STREAM rates WATERMARK since DELAY OF INTERVAL 1 SECOND AS r ON s.currency = r.currency AND s.ts >= r.since`
	db := pgtest.NewDatabase(t)
	db.Query("CREATE TABLE rates (currency text PRIMARY KEY, rate int, since timestamptz); INSERT INTO rates VALUES ('x', 2, '2026-01-01')")
	dir := folder(t, "job.sql", fmt.Sprintf(program, db.URL, 1), "in/1.jsonl", `{"id":1,"currency":"x","ts":"2026-01-02T00:00:00Z"}`+"\n")
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	write(t, filepath.Join(dir, "job.sql"), fmt.Sprintf(program, db.URL, 10))
	start(t, dir, "streamd", "run", "job.sql", "--once", "--rebuild").fail(1, `needs the earlier versions of the rows of "rates"`, "--accept-changes")
}
