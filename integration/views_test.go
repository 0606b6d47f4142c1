package integration

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// All the queries of a suite run in one pipeline while rows are inserted and deleted. After each run, each sink has DuckDB's answer.
func TestTPCHAndNexmarkAsStreamsMatchDuckDB(t *testing.T) {
	if _, err := exec.LookPath("tpchgen-cli"); err != nil || exec.Command("python3", "-c", "import duckdb").Run() != nil {
		t.Skip("needs DuckDB and a generator of TPC-H's tables: pip install duckdb tpchgen-cli")
	}
	script := must(filepath.Abs("testdata/views/views.py"))
	for suite, queries := range map[string]int{"tpch": 22, "nexmark": 7} {
		if agreed := tool(t, t.TempDir(), "python3", script, filepath.Join(binaries, "streamd"), suite); len(agreed) != queries {
			t.Errorf("of %s only these agreed: %v", suite, agreed)
		}
	}
}
