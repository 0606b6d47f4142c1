package stream_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var sabotage = flag.Bool("sabotage", false, "break each safeguard in turn, and expect the simulation to fail")

// A safeguard is broken by replacing some text in a file. In the new text, BROKEN is true
// only when that safeguard's turn has come, so that one build serves for all.
var safeguards = map[string]struct{ file, sound, breakable string }{
	"epoch":            {"ledger/ledger.go", "if fenced {", "if fenced && !BROKEN {"},
	"file sink marker": {"../connectors/files/sink.go", "if batch <= m.Batch {", "if batch <= m.Batch && !BROKEN {"},
	"partition marker": {"streamtest/sink.go", "s.markers[w.marker] < w.batch", "(s.markers[w.marker] < w.batch || BROKEN)"},
	"sync of a file":   {"../internal/storage/dir.go", "err = temp.Sync()", "if !BROKEN { err = temp.Sync() }"},
	"sync of its name": {"../internal/storage/dir.go", "linked := d.files.Link(draft, path)", "linked := d.files.Link(draft, path); if BROKEN { return linked }"},
}

// TestSimulationNoticesBrokenSafeguards checks the checks. That takes another build, so without
// -sabotage it only makes sure that the text to replace is still there.
func TestSimulationNoticesBrokenSafeguards(t *testing.T) {
	sources := map[string]string{}
	for name, s := range safeguards {
		source, err := os.ReadFile(s.file)
		if n := strings.Count(string(source), s.sound); n != 1 {
			t.Fatalf("%s has %q %d times: %v", s.file, s.sound, n, err)
		}
		text := cmp.Or(sources[s.file], strings.Replace(string(source), "import (", `import (environment "os"`, 1))
		sources[s.file] = strings.Replace(text, s.sound, strings.ReplaceAll(s.breakable, "BROKEN", fmt.Sprintf(`(environment.Getenv("BROKEN") == %q)`, name)), 1)
	}
	if !*sabotage {
		return
	}
	binary := buildWith(t, sources)
	simulate := func(broken string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), binary, "-test.run", "^TestSimulation$", "-seeds", "60")
		cmd.Env = append(os.Environ(), "BROKEN="+broken)
		return cmd.CombinedOutput()
	}
	if out, err := simulate("nothing"); err != nil {
		t.Fatalf("with nothing broken: %v\n%s", err, out)
	}
	for name := range safeguards {
		t.Run(name, func(t *testing.T) {
			out, _ := simulate(name)
			failed := bytes.Count(out, []byte("--- FAIL: TestSimulation/seed_"))
			if t.Logf("%d of 60 seeds fail", failed); failed == 0 {
				t.Errorf("it was not noticed:\n%s", out)
			}
		})
	}
}

// buildWith builds this package's tests with other text in some files.
func buildWith(t *testing.T, sources map[string]string) (binary string) {
	write := func(text []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, text, 0o666); err != nil {
			t.Fatal(err)
		}
		return path
	}
	replace := map[string]string{}
	for file, text := range sources {
		replace[file] = write([]byte(text))
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // strings cannot fail
	binary = filepath.Join(t.TempDir(), "test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write(overlay), "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}
