package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPackageLevelVariablesThatDifferAreAnError(t *testing.T) {
	got := strings.Split(batch(t, "rddjobs", "run", "globals", "--workers", "2").succeed(), "\n")
	for i, want := range []string{"main.weight differs", "main.ids differs", "main.started differs", "main.limit differs", "main.model differs", "4950 <nil>", "350 <nil>", "350 <nil>"} {
		if !strings.Contains(got[i], want) {
			t.Errorf("function %d gave %q, want %q", i, got[i], want)
		}
	}
}

func TestDefinedFunctionsThatDifferAreAnError(t *testing.T) {
	input := filepath.Join(t.TempDir(), "in.json")
	err := os.WriteFile(input, []byte("{\"n\":3}\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	table := fmt.Sprintf("CREATE TABLE t (n BIGINT) USING json OPTIONS (path '%s');", input)
	for name, want := range map[string]string{"salted": `in salted\(\), a variable of type int64 .*globals.go`, "weighted": "main.weight differs", "stepped": ""} {
		script := filepath.Join(t.TempDir(), "p.sql")
		err = os.WriteFile(script, []byte(table+"CREATE TABLE o USING console; INSERT INTO o SELECT "+name+"(n) AS m FROM STREAM t"), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		for _, args := range [][]string{{"sql", "-e", table + "SELECT sum(" + name + "(n)) FROM t"}, {"run", script, "--once"}} {
			p := batch(t, "rddjobs", append(args, "--workers", "2")...)
			status := p.wait()
			if want == "" && status != 0 || want != "" && (status != 1 || len(p.log.find(want)) == 0) {
				t.Errorf("%s under %s: status %d; the log:\n%s", name, args[0], status, p.log)
			}
		}
	}
}
