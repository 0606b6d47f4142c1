package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestBindWithoutWorkersRunsTasksInTheProcess(t *testing.T) {
	t.Parallel()
	dir := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent)
	start(t, dir, "streamd", "run", "job.sql", "--once", "--workers", "0", "--bind", freeAddress(t)).succeed()
	got := read(t, dir+"/out/*.jsonl")
	if got != totalsUpTo(1) {
		t.Errorf("got %q", got)
	}
}

func TestCheckFailsAsTheRunWouldAfterATableChangesConnector(t *testing.T) {
	t.Parallel()
	j := newLedgerJob(t, "")
	j.deploy("SELECT k FROM STREAM sales")
	j.feed(`{"k":"a"}`).succeed()
	j.streamd("check", "--connect").succeed()

	j.db.Query("CREATE TABLE sales (shop text, k text, n int)")
	job := filepath.Join(j.dir, "job.sql")
	write(t, job, strings.Replace(read(t, job), "json OPTIONS (path 'in')", "postgres OPTIONS (url '${URL}', table 'sales')", 1))
	j.streamd("check", "--connect").fail(1, "cannot take a row back")

	// With a sink that can, the checkpoint still has a position among files.
	j.db.Query("ALTER TABLE sales ADD PRIMARY KEY (k); ALTER TABLE t ADD PRIMARY KEY (k)")
	write(t, job, strings.Replace(read(t, job), "table 't'", "table 't', key 'k'", 1))
	j.streamd("run", "--once", "--accept-changes").fail(1, "position")
	j.streamd("check", "--connect").fail(1, "position")
}
