package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The archive has aggregates that only their sinks or their views tell apart, and the windows and joins that the other
// archives lack. The binary of format 1 read in/1.jsonl and stopped.
func TestLookAlikeStatesOfFormat1GoToTheirOwnOperators(t *testing.T) {
	t.Parallel()
	dir := released(t, "lookalikes")
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed() // the next run goes by descriptors alone
	if err := os.Rename(filepath.Join(dir, "later.jsonl"), filepath.Join(dir, "in/2.jsonl")); err != nil {
		t.Fatal(err)
	}
	rows := strings.Fields(start(t, dir, "streamd", "run", "job.sql", "--drain").succeed())
	// The first run read the values 1, 2, 3 and 4, and this one 1, 2, 5 and 6.
	for _, want := range []string{
		`"small","n":6`, `"large","n":18`, `"unnamed","n":20`, `"odd","n":10`, `"even","n":14`,
		`"whole","n":24`, `"offset","n":24`, `"days","n":24`, `"union","n":424`, `"first","n":5`, `"pairs","n":45`,
	} {
		if !slices.Contains(rows, `{"query":`+want+`}`) {
			t.Errorf("no row has %s, among %v", want, rows)
		}
	}
	if slices.Contains(rows, `{"query":"first","n":1}`) {
		t.Error("the deduplication has forgotten a key")
	}
}
