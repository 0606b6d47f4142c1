package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// released returns a folder that the binary of format 1 left. It has job.sql, which uses every kind of operator, three files of
// input that it has read, their output and its checkpoint. The binary was stopped cleanly, or killed during its last batch.
func released(t *testing.T, ending string) string {
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "tar", "-xzf", "testdata/format-1/"+ending+".tar.gz", "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir
}

// finalResults has just the last of each running total.
func finalResults(t *testing.T, dir string) []string {
	return strings.Split(start(t, dir, "streamd", "sql", "--format", "csv", "-e", `
		CREATE TABLE r (query STRING, k STRING, at TIMESTAMP, n BIGINT) USING json OPTIONS (path 'out');
		SELECT * FROM r WHERE query <> 'totals' UNION ALL SELECT query, k, NULL, max(n) FROM r WHERE query = 'totals' GROUP BY query, k`).succeed(), "\n")
}

func TestAPipelineGoesOnFromWhatFormat1Stored(t *testing.T) {
	t.Parallel()
	drain := func(dir string, flags ...string) {
		if err := os.Rename(filepath.Join(dir, "later.jsonl"), filepath.Join(dir, "in/4.jsonl")); err != nil {
			t.Fatal(err)
		}
		start(t, dir, "streamd", append([]string{"run", "job.sql", "--drain"}, flags...)...).succeed()
	}
	remove := func(dir, name string) {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	own := func(dir, query string) string {
		return start(t, dir, "streamd", "sql", "--checkpoint", "job.checkpoint", "--format", "csv", "-e", query).succeed()
	}
	afresh := released(t, "stopped")
	remove(afresh, "out")
	remove(afresh, "job.checkpoint")
	drain(afresh)
	want := finalResults(t, afresh)

	for _, ending := range []string{"stopped", "killed"} {
		dir := released(t, ending)
		if got := own(dir, "SELECT count(*) > 0 AS filled FROM streamd.state_1"); got != "filled\ntrue" {
			t.Errorf("%s: the state gives %q", ending, got)
		}
		start(t, dir, "streamd", "replay", "job.sql", "--batch", "3").succeed()
		drain(dir, "--partitions", "3", "--workers", "2")
		sameRows(t, ending, want, finalResults(t, dir))
		// A position has the folder that the file was read in.
		if got := own(dir, "SELECT count(DISTINCT regexp_extract(position, '[0-9].jsonl:.*', 0)) AS n FROM streamd.rejected"); got != "n\n4" {
			t.Errorf("%s: the rejected records are %q", ending, got)
		}
	}

	dir := released(t, "stopped")
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	start(t, dir, "streamd", "rewind", "job.sql", "--to", "2", "--accept-duplicates").succeed()
	drain(dir)
	// The rows since batch 2 are there twice.
	once := func(rows []string) []string { return slices.Compact(slices.Sorted(slices.Values(rows))) }
	sameRows(t, "after a rewind", once(want), once(finalResults(t, dir)))
}
