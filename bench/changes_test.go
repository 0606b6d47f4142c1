package main

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/bench/workloads"
)

func TestStreamdAnswersChanges(t *testing.T) {
	if testing.Short() {
		t.Skip("builds streamd")
	}
	var out strings.Builder
	if err := run(t.Context(), parse(t, "changes --engines streamd --records 20000 --runs 1"), &out); err != nil {
		t.Fatal(err)
	}
	if len(cells(out.String())) != len(workloads.Changes) {
		t.Errorf("want every workload, and got\n%s", &out)
	}
}

func TestRecordsReplacesTheSizesOfATarget(t *testing.T) {
	usual, given := parse(t, "changes --sizes top=5000"), parse(t, "changes --records 5000")
	if usual.sizes["latest"] == 0 || usual.sizes["top"] != 5000 || len(given.sizes) > 0 {
		t.Errorf("the sizes are %v with --sizes, and %v with --records", usual.sizes, given.sizes)
	}
}
