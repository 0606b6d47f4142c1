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
	source       string // more options for the files
	files        int
}

func newLedgerJob(t *testing.T, options string) *ledgerJob {
	return &ledgerJob{T: t, db: pgtest.New(t), dir: folder(t), options: options, name: "t"}
}

func (j *ledgerJob) deploy(query string) {
	write(j.T, filepath.Join(j.dir, "job.sql"), `CREATE TABLE sales (shop STRING, k STRING, n INT) USING json OPTIONS (path 'in'`+j.source+`);
		CREATE TABLE `+j.name+` USING postgres OPTIONS (url '${URL}', table 't'`+j.options+`); INSERT INTO `+j.name+" "+query)
}

func (j *ledgerJob) streamd(command string, flags ...string) *process {
	return start(j.T, j.dir, "streamd", append([]string{command, "job.sql", "--set", "URL=" + j.db.URL}, flags...)...)
}

func (j *ledgerJob) add(records ...string) {
	j.files++
	write(j.T, filepath.Join(j.dir, fmt.Sprintf("in/%d.jsonl", j.files)), strings.Join(records, "\n")+"\n")
}

func (j *ledgerJob) feed(records ...string) *process {
	j.add(records...)
	return j.streamd("run", "--once")
}

func (j *ledgerJob) move(from, to string) {
	if err := os.Rename(filepath.Join(j.dir, from), filepath.Join(j.dir, to)); err != nil {
		j.Fatal(err)
	}
}

func (j *ledgerJob) expect(rows ...string) {
	j.Helper()
	expect(j.T, strings.Join(j.db.Query("SELECT * FROM t ORDER BY 1, 2"), "\n"), rows...)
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
