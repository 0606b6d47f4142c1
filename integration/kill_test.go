package integration

import (
	"flag"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/streamd/streamd/internal/kafkatest"
)

var (
	seed  = flag.Uint64("seed", 1, "of the tests that inject faults")
	kills = flag.Int("kills", 24, "how many processes the kill test kills")
)

func TestKilledWorkersAndDriversLoseAndDoubleNothing(t *testing.T) {
	t.Logf("seed %d", *seed)
	args := []string{"run", "job.sql", "-v", "--workers", "2", "--partitions", "4", "--interval", "10ms"}
	dir, tr := folder(t, "job.sql", trafficSQL, "campaigns.csv", campaignsCSV), newTraffic(t, kafkatest.Brokers(t))

	var driver *process
	var workersKilled, recomputations int
	retire := func() {
		lost := driver.log.find(`msg="worker lost" worker=(\S+)`)
		for _, holder := range driver.log.find(`([\d.:]+/driver-\w+/\d+):\d+`) {
			if recomputations++; !slices.Contains(lost, holder) {
				t.Errorf("partitions of %s were recomputed, though it was never lost:\n%s", holder, driver.log)
			}
		}
	}
	for kill := range *kills {
		if driver == nil {
			driver, workersKilled = start(t, dir, "streamd", args...), 0
		}
		// Input goes on arriving, so the kill lands anywhere in a batch, or in a recovery.
		driver.await("worker joined", 2+workersKilled)
		for range tr.random.IntN(4) {
			done := len(driver.log.find("batch done"))
			tr.produce(100)
			driver.await("batch done", done+1)
		}
		for range 1 + tr.random.IntN(60) {
			tr.produce(10)
		}
		if kill%3 == 2 {
			driver.signal(syscall.SIGKILL)
			if driver.wait() != -1 {
				t.Fatalf("the driver had ended by itself:\n%s", driver.log)
			}
			retire()
			driver = nil
			continue
		}
		alive := slices.DeleteFunc(driver.log.find(`started a worker process" pid=(\d+)`), func(pid string) bool {
			return slices.Contains(driver.log.find(`restarting a worker process" pid=(\d+)`), pid)
		})
		pid, err := strconv.Atoi(alive[tr.random.IntN(len(alive))])
		if err == nil {
			err = syscall.Kill(pid, syscall.SIGKILL)
		}
		if workersKilled++; err != nil {
			t.Fatal(err)
		}
	}
	if driver != nil {
		driver.signal(syscall.SIGTERM)
		driver.succeed()
		retire()
	}
	start(t, dir, "streamd", append(args, "--drain")...).succeed()

	tr.check(dir, "job.checkpoint")
	if recomputations == 0 {
		t.Error("no kill made the driver recompute anything")
	}
	t.Logf("%d kills, %d recomputations, %d windows, %d views", *kills, recomputations, len(tr.windows), len(tr.views))
}
