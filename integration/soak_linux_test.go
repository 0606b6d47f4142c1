package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

var soakBatches = flag.Int("batches", 300, "how many batches the soak's cluster runs without a restart")

const soakSQL = `
CREATE TABLE events (k BIGINT, n BIGINT, ts TIMESTAMP) USING kafka OPTIONS (brokers '${BROKERS}', topic '${EVENTS}');
CREATE TABLE sums USING kafka OPTIONS (brokers '${BROKERS}', topic '${SUMS}');

INSERT INTO sums SELECT k, window.start AS start, sum(n) AS total
FROM STREAM events WATERMARK ts DELAY OF INTERVAL 1 SECOND
GROUP BY k, window(ts, '2 minutes', '1 minute');
`

const (
	batchRecords  = 5
	stepBatches   = 50 // event time moves on by a minute after so many
	rejectedLimit = 256 << 10
)

// churn produces events whose keys each live for a few minutes, and works out on the side
// what must come of them.
type churn struct {
	random    *rand.Rand
	events    int
	sums      map[keyMinute]int
	keys      map[int]bool
	malformed []string
}

type keyMinute struct{ key, minute int }

func stampOf(minute int) string {
	return time.Date(2024, 1, 1, 0, minute, 0, 0, time.UTC).Format(time.RFC3339)
}

func (c *churn) next() string {
	c.events++
	n, minute := c.events, c.events/(stepBatches*batchRecords)
	key := n/10 + c.random.IntN(150)
	value := fmt.Sprintf(`{"k":%d,"n":%d,"ts":%q}`, key, n, stampOf(minute))
	if n%100 == 0 {
		c.malformed = append(c.malformed, value[1:])
		return value[1:]
	}
	c.sums[keyMinute{key, minute}] += n
	c.sums[keyMinute{key, minute - 1}] += n
	c.keys[key] = true
	return value
}

func (c *churn) rows() (rows []string) {
	for at, total := range c.sums {
		rows = append(rows, fmt.Sprintf(`{"k":%d,"start":%q,"total":%d}`, at.key, stampOf(at.minute), total))
	}
	return rows
}

// soak is a driver and two workers, which are given input just as fast as they take it.
type soak struct {
	churn
	t            *testing.T
	dir, address string
	args         []string
	client       *kgo.Client

	driver  server
	nodes   []*process // the driver first
	batches int        // that this driver has done
	cursor  int        // in its log
	took    []time.Duration
}

func (s *soak) produce(batches int) {
	records := make([]*kgo.Record, batches*batchRecords)
	for i := range records {
		records[i] = &kgo.Record{Value: []byte(s.next())}
	}
	if err := s.client.ProduceSync(s.t.Context(), records...).FirstErr(); err != nil {
		s.t.Fatal(err)
	}
}

// launch starts every process, and returns how long it takes until a batch is done.
func (s *soak) launch() time.Duration {
	s.produce(stepBatches)
	began := time.Now()
	s.driver = listening(s.t, s.dir, append(s.args, "--bind", s.address, "--min-workers", "2", "--batch-records", fmt.Sprint(batchRecords))...)
	s.nodes, s.batches, s.cursor = []*process{s.driver.process}, 0, 0
	s.driver.await("waiting for workers", 1)
	for range 2 {
		s.nodes = append(s.nodes, start(s.t, s.dir, "streamd", "worker", "--join", s.address))
	}
	s.driver.await("batch done", 1)
	return time.Since(began)
}

var batchDone = regexp.MustCompile(`msg="batch done" .* read=(\d+) .* took=(\S+)`)

// run goes on for so many batches that have input.
func (s *soak) run(batches int) {
	for end := s.batches + batches; s.batches < end; {
		s.produce(stepBatches)
		step := s.batches + stepBatches
		if !s.driver.log.until(func(lines []string) bool {
			for ; s.cursor < len(lines) && s.batches < step; s.cursor++ {
				if match := batchDone.FindStringSubmatch(lines[s.cursor]); match != nil && match[1] != "0" {
					took, _ := time.ParseDuration(match[2]) // as Go printed it
					s.batches, s.took = s.batches+1, append(s.took, took)
				}
			}
			return s.batches == step
		}) {
			s.t.Fatalf("it got no further than %d batches; the log ends:\n%s", s.batches, s.driver.log.tail())
		}
	}
}

// crash ends every process with SIGQUIT, and returns how many goroutines they had.
func (s *soak) crash() (goroutines int) {
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGQUIT, syscall.SIGCONT} { // so that none sees another go
		for _, p := range s.nodes {
			p.signal(signal)
		}
	}
	for _, p := range s.nodes {
		p.wait()
		goroutines += len(p.log.find(`(?m)^goroutine [1-9]\d* `))
	}
	return goroutines
}

// restarts crashes the cluster at different distances from its last checkpoint, and leaves it running.
func (s *soak) restarts(times int) (goroutines int, pause time.Duration) {
	var pauses []time.Duration
	for i := range times {
		if n := s.crash(); i == 0 {
			goroutines = n
		}
		pauses = append(pauses, s.launch())
		s.run(stepBatches * (1 + i%2))
	}
	return goroutines, quantile(pauses, 0.5)
}

// footprint is of all the processes together.
type footprint struct {
	memory, files, disk int
	cpu                 float64
}

func (s *soak) measure() (f footprint) {
	for _, node := range s.nodes {
		p := must(procfs.NewProc(node.cmd.Process.Pid))
		stat := must(p.Stat())
		f.memory, f.files, f.cpu = f.memory+stat.ResidentMemory(), f.files+must(p.FileDescriptorsLen()), f.cpu+stat.CPUTime()
	}
	for _, folder := range []string{"job.checkpoint", "scratch"} {
		f.disk += diskUse(filepath.Join(s.dir, folder))
	}
	return f
}

// diskUse passes over files that go while it looks.
func diskUse(dir string) (bytes int) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += 512 * int(info.Sys().(*syscall.Stat_t).Blocks)
		}
		return nil
	})
	return bytes
}

// stretch runs a part of the soak, and returns the means of ten measurements during it.
func (s *soak) stretch(batches int) (mean footprint) {
	samples, from, began := min(10, max(1, batches/stepBatches)), s.batches, s.measure()
	var f footprint
	for s.took = nil; len(s.took) < batches; {
		s.run(batches / samples)
		f = s.measure()
		mean.memory, mean.files, mean.disk = mean.memory+f.memory/samples, mean.files+f.files, mean.disk+f.disk/samples
	}
	mean.files /= samples
	s.t.Logf("%7d batches: %d MiB, %d open files, %d KiB on disk, %.0f goroutines in the driver; a batch takes %v at the median, and %.2f ms of CPU",
		s.batches, mean.memory>>20, mean.files, mean.disk>>10, s.driver.metric("go_goroutines"), quantile(s.took, 0.5), 1000*(f.cpu-began.cpu)/float64(s.batches-from))
	return mean
}

func TestSoak(t *testing.T) {
	brokers := kafkatest.Brokers(t)
	events, sums := kafkatest.Topic(t, brokers, 1), kafkatest.Topic(t, brokers, 1)
	s := &soak{
		churn: churn{random: rand.New(rand.NewPCG(*seed, 3)), sums: map[keyMinute]int{}, keys: map[int]bool{}},
		t:     t, dir: folder(t, "job.sql", soakSQL, "scratch/.keep", ""), address: freeAddress(t),
		client: kafkatest.Client(t, brokers, kgo.DefaultProduceTopic(events)),
		args: []string{
			"run", "job.sql", "--interval", "10ms", "--partitions", "2", "--rejected-limit", fmt.Sprint(rejectedLimit), "--drop-rejected",
			"--set", "BROKERS=" + strings.Join(brokers, ","), "--set", "EVENTS=" + events, "--set", "SUMS=" + sums,
		},
	}
	t.Setenv("TMPDIR", filepath.Join(s.dir, "scratch"))
	// A short soak tests the results alone: heaps, the log and the rejected records take some thousands of batches to fill.
	long, stretches, restarts := *soakBatches >= 20_000, 1, 1
	if long {
		stretches, restarts = 10, 7
	}

	s.launch()
	s.run(*soakBatches / 50)
	earlyGoroutines, earlyPause := s.restarts(restarts)
	var footprints []footprint
	for range stretches {
		footprints = append(footprints, s.stretch(*soakBatches/stretches))
	}
	lateGoroutines, latePause := s.restarts(restarts)
	s.crash()
	t.Logf("before and after: %d and %d goroutines; a restart takes %v and %v at the median", earlyGoroutines, lateGoroutines, earlyPause, latePause)
	if long {
		early, late := footprints[1], footprints[stretches-1]
		for what, sizes := range map[string][2]int{
			"memory": {early.memory, late.memory}, "open files": {early.files, late.files},
			"disk use": {early.disk, late.disk}, "goroutines": {earlyGoroutines, lateGoroutines},
		} {
			if sizes[0] == 0 || sizes[1] > sizes[0]+sizes[0]/4 {
				t.Errorf("%s grew from %d to %d", what, sizes[0], sizes[1])
			}
		}
	}

	start(t, s.dir, "streamd", append(s.args, "--drain")...).succeed()
	sameRows(t, "sums", s.rows(), kafkatest.Values(kafkatest.Consume(t, brokers, sums)))
	kept := rejected(t, s.dir, "job.checkpoint")
	sameRows(t, "the newest rejected records", s.malformed[max(0, len(s.malformed)-len(kept)):], kept)
	if size := diskUse(s.dir + "/job.checkpoint/rejected"); size > rejectedLimit || len(kept) < len(s.malformed) && size < rejectedLimit/2 {
		t.Errorf("%d of %d rejected records are kept, in %d bytes", len(kept), len(s.malformed), size)
	}
	t.Logf("%d events, %d keys, %d windows", s.events, len(s.keys), len(s.sums))
}

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times)-1)+0.5)].Round(10 * time.Microsecond)
}
