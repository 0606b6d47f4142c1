package integration

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// feed has a driver of totalsSQL take its nth event.
func feed(driver *process, n int) {
	driver.t.Helper()
	write(driver.t, filepath.Join(driver.cmd.Dir, fmt.Sprintf("in/%d.jsonl", n)), oneEvent)
	driver.await(fmt.Sprintf(`msg="batch done" batch=%d `, n), 1)
}

func TestOnlyWorkerIsStartedAgainEachTimeItDies(t *testing.T) {
	t.Parallel()
	dir := folder(t, "job.sql", totalsSQL, "in/.keep", "")
	driver := start(t, dir, "streamd", "run", "job.sql", "-v", "--interval", "10ms", "--workers", "1")
	feed(driver, 1)
	for i := range 2 {
		pid := must(strconv.Atoi(driver.log.find(`started a worker process" pid=(\d+)`)[i]))
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		driver.await("worker joined", i+2)
		feed(driver, i+2)
	}
	driver.signal(syscall.SIGTERM)
	driver.succeed()
	if got := read(t, dir+"/out/*.jsonl"); got != totalsUpTo(3) {
		t.Errorf("got %q; the log:\n%s", got, driver.log)
	}
}

// Each driver has a worker of its own, which ends with it.
func TestReplacedDriverJoinsAsTheStandbyAndTakesOverInTurn(t *testing.T) {
	t.Parallel()
	dir, here, there := folder(t, "job.sql", totalsSQL, "in/.keep", "", "secret", rand.Text()), freeAddress(t), freeAddress(t)
	run := []string{"run", "job.sql", "-v", "--interval", "10ms", "--workers", "1", "--secret-file", "secret"}
	driver := start(t, dir, "streamd", append(run, "--bind", here)...)
	feed(driver, 1)
	for turn := 1; turn <= 2; turn++ {
		standby := start(t, dir, "streamd", append(run, "--standby", "--bind", there, "--join", here)...)
		standby.await("standing by", 1)
		standby.await("found a worker", 2)
		feed(driver, 2*turn)
		if len(standby.log.find("msg=resuming")) > 0 {
			t.Fatalf("it took over from a driver that was alive:\n%s", standby.log)
		}
		driver.signal(syscall.SIGKILL)
		driver.wait()
		driver, here, there = standby, there, here
		feed(driver, 2*turn+1)
	}
	driver.signal(syscall.SIGTERM)
	driver.succeed()
	if got := read(t, dir+"/out/*.jsonl"); got != totalsUpTo(5) {
		t.Errorf("got %q; the log:\n%s", got, driver.log)
	}
}

func TestStandbyTakesOverWhileAQueryHasTheCheckpointOpen(t *testing.T) {
	t.Parallel()
	dir, first := folder(t, "job.sql", totalsSQL, "in/.keep", "", "secret", rand.Text()), freeAddress(t)
	shared := []string{"-v", "--checkpoint", "job.checkpoint", "--workers", "1", "--secret-file", "secret"}
	driver := start(t, dir, "streamd", append([]string{"run", "job.sql", "--interval", "10ms", "--bind", first}, shared...)...)
	feed(driver, 1)
	const follow = "CREATE TABLE t USING json OPTIONS (path 'in'); SELECT * FROM STREAM t"
	query := start(t, dir, "streamd", append([]string{"sql", "-e", follow, "--bind", freeAddress(t), "--join", first}, shared...)...)
	query.await(`msg="batch done"`, 1)
	standby := start(t, dir, "streamd", append([]string{"run", "job.sql", "--interval", "10ms", "--standby", "--bind", freeAddress(t), "--join", first}, shared...)...)
	standby.await("standing by", 1)
	standby.await("found a worker", 3)
	driver.signal(syscall.SIGKILL)
	driver.wait()
	feed(standby, 2)
	query.await(`msg="batch done"`, 2)
	standby.signal(syscall.SIGTERM)
	standby.succeed()
	if got := read(t, dir+"/out/*.jsonl"); got != totalsUpTo(2) {
		t.Errorf("got %q; the log:\n%s", got, standby.log)
	}
}
