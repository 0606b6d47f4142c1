package integration

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
)

var buildBatchJobs = sync.OnceValues(func() ([]byte, error) {
	build := exec.Command("go", "build", "-o", binaries, "./rddjobs", "../examples/shortestpaths")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return build.CombinedOutput()
})

// batch starts a batch job, and checks in the end that it left no scratch folder.
func batch(t *testing.T, binary string, args ...string) *process {
	if output, err := buildBatchJobs(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%v are left", left)
		}
	})
	return start(t, t.TempDir(), binary, args...)
}

func TestExampleRunsWithNoArgumentsAndOnWorkers(t *testing.T) {
	alone, clustered := batch(t, "shortestpaths").succeed(), batch(t, "shortestpaths", "--workers", "2").succeed()
	if !strings.Contains(alone, "the distances add up to") || alone != clustered {
		t.Errorf("alone it printed\n%s\nand on workers\n%s", alone, clustered)
	}
}

func TestBatchJobOutlivesAKilledWorker(t *testing.T) {
	p := batch(t, "rddjobs", "run", "crash", "--workers", "2", "--set", "once=crashed")
	if got := p.succeed(); got != "50005000\n50015000\n50025000\n50035000" || len(p.log.find("worker lost")) != 1 {
		t.Errorf("it printed\n%s\nand logged\n%s", got, p.log)
	}
}

func TestTaskThatKeepsKillingWorkerProcessesEndsTheJob(t *testing.T) {
	p := batch(t, "rddjobs", "run", "crash", "--workers", "2")
	if status := p.wait(); status != 1 || len(p.log.find(`workers died while running partition \d of .* at main.go`)) != 1 {
		t.Errorf("status %d; the log:\n%s", status, p.log)
	}
}

func TestTenTimesTheMemoryStaysWithinIt(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("it writes gigabytes, and reads /proc")
	}
	const memory = 128 << 20
	const rows = (10*memory/100/10 + 1) * 10
	for _, args := range [][]string{{"sort"}, {"group", "--workers", "2"}} {
		t.Run(strings.Join(args, " "), func(t *testing.T) {
			printed := batch(t, "rddjobs", append([]string{"run", "--memory", "128MiB", "--set", fmt.Sprint("rows=", rows)}, args...)...).succeed()
			var right, peak int
			if _, err := fmt.Sscan(printed, &right, &peak); err != nil || right != rows || peak > memory {
				t.Errorf("%d of %d rows were right, in %d MiB: %v", right, rows, peak>>20, err)
			}
			t.Logf("the peak was %.1f MiB", float64(peak)/(1<<20))
		})
	}
}
