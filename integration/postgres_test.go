package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/pgtest"
)

// ledgerJob is a pipeline from files into PostgreSQL, whose query can be replaced.
type ledgerJob struct {
	*testing.T
	db           pgtest.Schema
	dir, options string
	name         string // of the sink, in the SQL
	files        int
}

func newLedgerJob(t *testing.T, options string) *ledgerJob {
	return &ledgerJob{T: t, db: pgtest.New(t), dir: folder(t), options: options, name: "t"}
}

func (j *ledgerJob) deploy(query string) {
	write(j.T, filepath.Join(j.dir, "job.sql"), `CREATE TABLE sales (shop STRING, k STRING, n INT) USING json OPTIONS (path 'in');
		CREATE TABLE `+j.name+` USING postgres OPTIONS (url '${URL}', table 't'`+j.options+`); INSERT INTO `+j.name+" "+query)
}

func (j *ledgerJob) streamd(command string, flags ...string) *process {
	return start(j.T, j.dir, "streamd", append([]string{command, "job.sql", "--set", "URL=" + j.db.URL}, flags...)...)
}

func (j *ledgerJob) feed(records ...string) *process {
	j.files++
	write(j.T, filepath.Join(j.dir, fmt.Sprintf("in/%d.jsonl", j.files)), strings.Join(records, "\n")+"\n")
	return j.streamd("run", "--once")
}

func (j *ledgerJob) expect(rows ...string) {
	j.Helper()
	expect(j.T, strings.Join(j.db.Query("SELECT * FROM t ORDER BY 1, 2"), "\n"), rows...)
}

func TestRewindTakesBackWhatABadDeployUpserted(t *testing.T) {
	t.Parallel()
	const good = "SELECT shop, k, sum(n) AS total FROM STREAM sales WHERE n > 0 GROUP BY shop, k"
	j := newLedgerJob(t, ", key 'shop, k'")
	j.deploy(good)
	j.feed(`{"shop":"s","k":"kept","n":1}`, `{"shop":"s","k":"spoilt","n":2}`, `{"shop":"s","n":3}`).succeed()

	j.deploy(strings.Replace(good, "n > 0", "true", 1))
	j.feed(`{"shop":"s","k":"kept","n":10}`, `{"shop":"s","k":"spoilt","n":-1}`, `{"shop":"s","k":"added","n":-5}`, `{"shop":"s","n":-1}`).succeed()
	j.name = "renamed"
	j.deploy(strings.Replace(good, "n > 0", "n <> 0", 1))
	j.feed(`{"shop":"s","k":"spoilt","n":-7}`, `{"k":"added","n":-5}`).succeed()
	j.db.Query("INSERT INTO t VALUES ('other', 'writer', 9)")
	j.expect("other|writer|9", "s|added|-5", "s|kept|11", "s|spoilt|-6", "s||2", "|added|-5")

	j.name = "t"
	j.deploy(good)
	j.streamd("rewind").fail(2, "batch 1 at", "after which the program changed")
	j.streamd("rewind", "--to", "1").succeed()
	j.streamd("run", "--once").succeed()
	j.expect("other|writer|9", "s|kept|11", "s|spoilt|2", "s||3")

	// The bad deploy's checkpoints no longer fit the table.
	if said := j.streamd("rewind", "--to", "3").succeed(); !strings.Contains(said, "batch 1,") {
		t.Error(said)
	}
	j.streamd("run", "--once", "--history", "0").succeed()
	j.feed(`{"shop":"s","k":"kept","n":100}`).succeed()
	j.expect("other|writer|9", "s|kept|111", "s|spoilt|2", "s||3")
	expect(t, j.db.Query("SELECT count(*) FROM streamd_undo")[0], "0")
}

func TestARewindThatCanTakeNothingBackAsksBeforeAnEdit(t *testing.T) {
	t.Parallel()
	j := newLedgerJob(t, ", key 'k'")
	j.deploy("SELECT k, n FROM STREAM sales")
	j.feed(`{"k":"a","n":1}`, `{"k":"b","n":-1}`).succeed()
	j.streamd("rewind", "--to", "0").succeed()
	j.streamd("rewind", "--to", "0").succeed()
	j.streamd("check").succeed()
	j.deploy("SELECT k, n * 2 AS n FROM STREAM sales WHERE n > 0")
	j.streamd("run", "--once").fail(1, "none came after batch 0", "--accept-changes")
	j.streamd("run", "--once", "--accept-changes").succeed()
	j.expect("a|2", "b|-1")
}

func TestARewindDeletesNoWindowThatIsStillToBeWrittenAgain(t *testing.T) {
	t.Parallel()
	const query = `SELECT unix_seconds(window.start) AS start, count(*) AS n FROM STREAM sales
		WATERMARK timestamp_seconds(n) AS ts DELAY OF INTERVAL %d SECONDS %s GROUP BY window(ts, '10 seconds')`
	j := newLedgerJob(t, ", key 'start'")
	j.deploy(fmt.Sprintf(query, 1, "WHERE k IS NULL"))
	j.feed(`{"n":1}`).succeed()
	j.deploy(fmt.Sprintf(query, 1, ""))
	j.feed(`{"n":11,"k":"test"}`, `{"n":21}`, `{"n":35}`).succeed()
	j.streamd("rewind", "--to", "2").succeed()
	j.deploy(fmt.Sprintf(query, 20, "WHERE k IS NULL"))
	j.streamd("run", "--once").succeed()
	j.expect("0|1", "10|1", "20|1")
	j.feed(`{"n":55}`).succeed()
	j.expect("0|1", "20|1")
}

func TestARewindToInputThatIsGoneDeletesNothing(t *testing.T) {
	t.Parallel()
	j := newLedgerJob(t, ", key 'k'")
	j.deploy("SELECT k, n FROM STREAM sales")
	j.feed(`{"k":"a","n":1}`).succeed()
	j.deploy("SELECT k, -n AS n FROM STREAM sales")
	j.feed(`{"k":"b","n":2}`).succeed()
	j.feed(`{"k":"c","n":3}`).succeed()
	move := func(from, to string) {
		if err := os.Rename(filepath.Join(j.dir, from), filepath.Join(j.dir, to)); err != nil {
			t.Fatal(err)
		}
	}
	move("in/2.jsonl", "archived")
	j.deploy("SELECT k, n FROM STREAM sales")
	j.streamd("rewind", "--to", "1").succeed()
	j.streamd("run", "--once").fail(1, "1 records fewer")
	j.expect("a|1", "b|-2", "c|3")
	move("archived", "in/2.jsonl")
	j.streamd("run", "--once").succeed()
	j.expect("a|1", "b|2", "c|3")
}

func TestRowsThatPostgreSQLLosesAreMissedAndWrittenAgain(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"append": "", "upsert": ", key 'k'"} {
		t.Run(name, func(t *testing.T) {
			j := newLedgerJob(t, options)
			j.deploy("SELECT k, n FROM STREAM sales")
			j.feed(`{"k":"a","n":1}`).succeed()
			j.db.Query("CREATE TABLE t_then AS TABLE t; CREATE TABLE markers_then AS TABLE streamd_markers")
			j.feed(`{"k":"b","n":2}`).succeed()
			j.db.Query("TRUNCATE t, streamd_markers; INSERT INTO t TABLE t_then; INSERT INTO streamd_markers TABLE markers_then")

			j.feed(`{"k":"c","n":3}`).fail(1, "has lost rows", "rewind --to 1")
			if options != "" {
				j.streamd("rewind", "--to", "1").succeed()
			} else if said := j.streamd("rewind", "--to", "1", "--accept-duplicates").succeed(); strings.Contains(said, "batch 0,") {
				j.db.Query("DELETE FROM t") // as the user would, of what came after that checkpoint
			}
			j.streamd("run", "--once").succeed()
			j.expect("a|1", "b|2", "c|3")
		})
	}
}
