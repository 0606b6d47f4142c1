package integration

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/internal/pgtest"
)

// shop is the example that goes from one database to another.
type shop struct {
	*testing.T
	db, reports pgtest.Schema
	dir, text   string
}

func newShop(t *testing.T) *shop {
	s := &shop{T: t, db: pgtest.NewDatabase(t), reports: pgtest.New(t), text: read(t, "../examples/revenue/revenue.sql")}
	s.dir = folder(t, "revenue.sql", s.text)
	s.db.Query(read(t, "../examples/revenue/shop.sql"))
	return s
}

func (s *shop) settings() []string {
	return []string{"--set", "SHOP=" + s.db.URL, "--set", "REPORTS=" + s.reports.URL}
}

func (s *shop) streamd(command string, flags ...string) *process {
	return start(s.T, s.dir, "streamd", append(append([]string{command, "revenue.sql"}, s.settings()...), flags...)...)
}

func (s *shop) edit(oldAndNew ...string) {
	write(s.T, filepath.Join(s.dir, "revenue.sql"), strings.NewReplacer(oldAndNew...).Replace(s.text))
}

func (s *shop) revenue() string {
	return strings.Join(s.reports.Query("SELECT * FROM revenue ORDER BY 1"), "\n")
}

func (s *shop) kept() string { return keptIn(s.db) }

// keptIn returns how many slots and publications a database has.
func keptIn(db pgtest.Schema) string {
	return db.Query("SELECT count(*), (SELECT count(*) FROM pg_publication) FROM pg_replication_slots WHERE database = current_database()")[0]
}

func TestRevenueExampleFollowsTheShop(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.streamd("check", "--connect").succeed()
	printed := s.streamd("run", "--dry-run", "--once").succeed()
	if !strings.Contains(printed, "25.50") {
		t.Errorf("the dry run printed:\n%s", printed)
	}
	kafkatest.Eventually(t, "the dry run's slot to end with its session", func() bool { return s.kept() == "0|0" })

	s.streamd("run", "--once").succeed()
	expect(t, s.revenue(), "gold|1|100.00", "silver|2|25.50")
	s.db.Query("UPDATE customers SET tier = 'silver' WHERE id = 1; DELETE FROM orders WHERE id = 3; ALTER TABLE orders ADD note text")
	s.db.Query("UPDATE orders SET status = 'paid' WHERE id = 4")
	s.streamd("run", "--once", "--workers", "2").succeed()
	expect(t, s.revenue(), "silver|3|190.50")
	expect(t, s.kept(), "1|1")

	s.streamd("rewind", "--to", "1").succeed()
	s.db.Query("UPDATE orders SET amount = 1 WHERE id = 4")
	s.streamd("check", "--connect").succeed()
	s.streamd("run", "--once").succeed()
	expect(t, s.revenue(), "silver|3|121.50")

	said := s.streamd("unsubscribe").succeed()
	if !strings.HasPrefix(said, "Dropped the replication slot streamd_") {
		t.Errorf("it said %q", said)
	}
	expect(t, s.kept(), "0|0")
	s.db.Query("UPDATE customers SET tier = 'gold' WHERE id = 2")
	s.streamd("check", "--connect").fail(1, "is gone", "on_data_loss 'continue'")
	s.streamd("run", "--once").fail(1, "is gone", "on_data_loss 'continue'")
	s.edit("url '${SHOP}'", "url '${SHOP}', on_data_loss 'continue'")
	s.streamd("run", "--once").succeed()
	expect(t, s.revenue(), "gold|1|20.50", "silver|2|101.00")
}

func TestARejectedUpdateTakesItsRowOutOfTheResult(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.db.Query("CREATE TABLE notes (id int PRIMARY KEY, n text); INSERT INTO notes VALUES (1, '1'), (2, '2')")
	s.edit(s.text, `CREATE TABLE notes (id INT, n INT) USING postgres OPTIONS (url '${SHOP}', table 'notes');
		CREATE TABLE copy USING postgres OPTIONS (url '${REPORTS}', table 'copy', key 'id'); INSERT INTO copy SELECT * FROM STREAM notes`)
	after := func(statement string, want ...string) {
		t.Helper()
		s.db.Query(statement)
		s.streamd("run", "--once").succeed()
		expect(t, strings.Join(s.reports.Query("TABLE copy ORDER BY 1"), "\n"), want...)
	}
	after("SELECT", "1|1", "2|2")
	after("UPDATE notes SET n = 'one' WHERE id = 1; INSERT INTO notes VALUES (3, '3')", "2|2", "3|3")
	after("UPDATE notes SET n = '10' WHERE id = 1", "1|10", "2|2", "3|3")
}

func TestEditsAddATableAndDoNotAbandonASlotInSilence(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.streamd("run", "--once").succeed()
	s.db.Query("CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a'), (2, 'b'); DELETE FROM orders WHERE id = 1")
	s.edit("INSERT INTO revenue", `CREATE TABLE notes USING postgres OPTIONS (url '${SHOP}', table 'notes');
		CREATE TABLE copy USING postgres OPTIONS (url '${REPORTS}', table 'copy', key 'id'); INSERT INTO copy SELECT * FROM STREAM notes; INSERT INTO revenue`)
	s.streamd("run", "--once", "--accept-changes").succeed()
	s.db.Query("DELETE FROM notes WHERE id = 1")
	s.streamd("run", "--once").succeed()
	expect(t, s.revenue(), "silver|2|25.50")
	expect(t, strings.Join(s.reports.Query("TABLE copy"), "\n"), "2|b")
	expect(t, s.kept(), "1|1")

	write(t, filepath.Join(s.dir, "revenue.sql"), `CREATE TABLE a (n INT) USING json OPTIONS (path 'in'); CREATE TABLE b USING discard; INSERT INTO b SELECT * FROM STREAM a`)
	s.streamd("check").fail(1, "no source that stays uses the replication slot", "pg_drop_replication_slot")
}

func TestAServerShowsTheLogThatASlotRetainsRebuildsAndDropsItWithItsPipeline(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	service := serve(t, s.dir, s.settings()...)
	tell := func(args ...string) *process {
		return start(t, s.dir, "streamd", append(args, "--server", service.url)...)
	}
	tell("submit", "revenue.sql", "--interval", "20ms").succeed()
	service.eventually("/metrics", `streamd_retained_log_bytes{partition="streamd_`)
	s.db.Query("DELETE FROM orders WHERE id = 1")
	kafkatest.Eventually(t, "the order to be taken back", func() bool { return s.revenue() == "silver|2|25.50" })
	s.edit("status <> 'cancelled'", "name <> 'second'")
	tell("update", "revenue.sql", "--rebuild").succeed()
	kafkatest.Eventually(t, "the rebuilt result", func() bool { return s.revenue() == "silver|2|75.00" })
	s.db.Query("DELETE FROM orders WHERE id = 3")
	kafkatest.Eventually(t, "a change after the rebuild", func() bool { return s.revenue() == "silver|1|70.00" })
	said := tell("delete", "revenue").succeed()
	if !strings.Contains(said, "Dropped the replication slot") {
		t.Errorf("it said %q", said)
	}
	expect(t, s.kept(), "0|0")
}

// This test changes a server's settings, so it starts one of its own.
func TestAnInvalidatedSlotAndMissingSettingsAreNamed(t *testing.T) {
	pgtest.New(t)
	database := launch(t, ".", exec.Command("./postgres.sh", "serve", "0"))
	t.Cleanup(func() {
		database.signal(syscall.SIGTERM)
		database.wait()
	})
	database.await("is ready", 1)
	t.Setenv("STREAMD_TEST_POSTGRES", database.log.find(`is ready: \w+=(\S+)`)[0])
	s, starts := newShop(t), 1
	restartWith := func(settings ...string) {
		for _, setting := range settings {
			s.db.Query("ALTER SYSTEM SET " + setting)
		}
		starts++
		database.signal(syscall.SIGUSR1)
		database.await("is ready", starts)
	}

	running := s.streamd("run", "-v", "--interval", "20ms")
	running.await("batch done", 1)
	restartWith("max_slot_wal_keep_size = '1MB'")
	s.db.Query("DELETE FROM orders WHERE id = 1")
	kafkatest.Eventually(t, "the pipeline to go on", func() bool { return s.revenue() == "silver|2|25.50" })
	running.signal(syscall.SIGTERM)
	running.succeed()

	for range 3 {
		s.db.Query("UPDATE customers SET name = name; SELECT pg_switch_wal()")
	}
	s.db.Query("CHECKPOINT")
	s.streamd("run", "--once").fail(1, "has invalidated its replication slot", "max_slot_wal_keep_size")
	s.db.Query("ALTER SYSTEM RESET ALL")
	s.db.Query("SELECT pg_reload_conf(); DELETE FROM orders WHERE id = 2")
	s.edit("url '${SHOP}'", "url '${SHOP}', on_data_loss 'continue'")
	s.streamd("run", "--once").succeed()
	expect(t, s.revenue(), "silver|1|5.00")

	s.streamd("unsubscribe").succeed()
	restartWith("wal_level = replica", "max_replication_slots = 0", "max_wal_senders = 0")
	s.streamd("check", "--connect", "--checkpoint", "new").fail(1, "SET wal_level = logical", "SET max_replication_slots", "SET max_wal_senders")
}

func TestKillsNeverShowHalfOfATransfer(t *testing.T) {
	t.Parallel()
	b := newBank(t, 20_000)
	dir, random := folder(t, "job.sql", b.sql), rand.New(rand.NewPCG(*seed, 6))
	args := []string{"run", "job.sql", "-v", "--workers", "2", "--partitions", "3", "--interval", "10ms", "--batch-records", "2000"}
	b.open()

	driver := start(t, dir, "streamd", args...)
	driver.await("taking a snapshot", 1)
	driver.signal(syscall.SIGKILL)
	driver.wait()
	// The first rounds are within the snapshot, which takes ten batches.
	for round := 0; round < *kills/4 || b.readings.Load() == 0 && !t.Failed(); round++ {
		driver = start(t, dir, "streamd", args...)
		driver.await("batch done", 1+random.IntN(3))
		pid := must(strconv.Atoi(driver.log.find(`started a worker process" pid=(\d+)`)[random.IntN(2)]))
		err := syscall.Kill(pid, syscall.SIGKILL)
		if err != nil {
			t.Fatal(err)
		}
		driver.await("batch done", len(driver.log.find("batch done"))+1+random.IntN(1+4*round))
		driver.signal(syscall.SIGKILL)
		if driver.wait() != -1 {
			t.Fatalf("the driver had ended by itself:\n%s", driver.log)
		}
	}
	start(t, dir, "streamd", append(args, "--once")...).succeed() // which ends although the changes do not
	b.stop()
	start(t, dir, "streamd", append(args, "--once")...).succeed()
	b.check(dir)
}
