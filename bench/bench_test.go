package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/bench/workloads"
	"github.com/streamd/streamd/internal/kafkatest"
)

// counting is a workload of the numbers from 0, whose answer is how many there are.
var counting = workloads.Workload{Name: "counting", Generate: func(spec workloads.Spec, emit workloads.Emit) workloads.Dataset {
	for i := range spec.Records {
		emit(i%spec.Partitions, fmt.Append(nil, i))
	}
	return workloads.Dataset{NewCheck: func() workloads.Check { return &oneRow{want: fmt.Sprint(spec.Records)} }}
}}

type oneRow struct{ got, want string }

func (c *oneRow) Add(row []byte) error {
	c.got += string(row)
	return nil
}

func (c *oneRow) Done() error {
	if c.got != c.want {
		return fmt.Errorf("got %q", c.got)
	}
	return nil
}

// counter is an engine that counts its input. It aborts a transaction first.
type counter struct {
	t    *testing.T
	bias int
}

func (counter) build(context.Context, *bench) error              { return nil }
func (c counter) start(context.Context, *bench) (session, error) { return c, nil }
func (counter) close()                                           {}

func (c counter) run(ctx context.Context, j job) (usage, error) {
	brokers := strings.Split(j.brokers, ",")
	count := len(kafkatest.Consume(c.t, brokers, j.in.topic)) + c.bias
	client := kafkatest.Client(c.t, brokers, kgo.TransactionalID(j.output))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		err := client.BeginTransaction()
		kafkatest.Send(c.t, client, j.output, 1, fmt.Sprint(count))
		if err := errors.Join(err, client.EndTransaction(ctx, end)); err != nil {
			return usage{}, err
		}
	}
	return usage{wall: time.Second, cpu: 2 * time.Second, peakRSS: 3 << 20}, nil
}

func countingOptions(t *testing.T, engines ...engine) options {
	return options{
		workloads: []workloads.Workload{counting}, engines: engines, runs: 2,
		input:   workloads.Spec{Records: 500, Partitions: 2},
		brokers: strings.Join(kafkatest.Embedded(t).ListenAddrs(), ","),
	}
}

// cells returns a table's rows below the heading, with single spaces.
func cells(table string) (rows []string) {
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows[min(1, len(rows)):]
}

func TestAWrongAnswerGetsNoFigure(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), countingOptions(t, engine{"wrong", counter{t, 1}}, engine{"right", counter{t, 0}}), &out)
	if want := `wrong on counting: checking the output: got "501"`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if diff := cmp.Diff([]string{"counting right 500 - 250 - 3 1"}, cells(out.String())); diff != "" {
		t.Error(diff)
	}
}

func TestLoadedTopicsAreKeptAndReused(t *testing.T) {
	const topic = "bench-counting-500-2-0"
	o := countingOptions(t, engine{"right", counter{t, 0}})
	loading := o
	loading.loadOnly = true
	var out strings.Builder
	if err := run(t.Context(), loading, &out); err != nil || !strings.Contains(out.String(), "--set INPUT="+topic+" ") {
		t.Fatalf("printed %q, and gave %v", &out, err)
	}
	if err := run(t.Context(), o, io.Discard); err != nil {
		t.Fatal(err)
	}
	kafkatest.Produce(t, strings.Split(o.brokers, ","), topic, 0, "one too many")
	if err := run(t.Context(), o, io.Discard); err == nil || !strings.Contains(err.Error(), "has 501 records") {
		t.Errorf("a topic that was changed gave %v", err)
	}
}

func TestReportGivesMediansAgainstTheBestPeer(t *testing.T) {
	runs := func(wall, cpu time.Duration, factors ...int) (samples []sample) {
		for _, n := range factors {
			samples = append(samples, sample{usage{wall: wall * time.Duration(n), cpu: cpu * time.Duration(n), peakRSS: int64(n) << 20}, n})
		}
		return samples
	}
	var out strings.Builder
	err := report(&out, []result{
		{"a", "ours", false, 1200, runs(time.Second, time.Second, 9, 1, 2)},
		{"a", "quick", true, 1200, runs(time.Second, 4*time.Second, 2, 4)},
		{"a", "frugal", true, 1200, runs(6*time.Second, 10*time.Second, 1)},
		{"b", "ours", false, 1200, runs(time.Second, time.Second, 1)},
	})
	want := []string{"a ours 600 1.50x 600 5.00x 2 2", "a quick 400 1.00x 100 0.83x 3 3", "a frugal 200 0.50x 120 1.00x 1 1", "b ours 1200 - 1200 - 1 1"}
	if diff := cmp.Diff(want, cells(out.String())); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestWrongUsage(t *testing.T) {
	t.Setenv("STREAMD_TEST_BROKERS", "")
	for args, want := range map[string]string{
		"--engines streamd,storm":    `"storm" is not one of streamd, `,
		"--workloads ybs":            `"ybs" is not one of ysb, `,
		"--runs 0":                   "positive",
		"--records 1 --partitions 2": "at least",
		"--load-only":                "STREAMD_TEST_BROKERS",
		"ysb":                        "not a flag",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

const hoard = 64 << 20

// TestHoarder is a process for TestMemoryIsSummedOverChildren. It fills memory, and
// holds it until its input ends.
func TestHoarder(t *testing.T) {
	role := os.Getenv("BENCH_HOARDER")
	if role == "" {
		t.Skip("runs only as a child process")
	}
	held := strings.Repeat("x", hoard)
	defer runtime.KeepAlive(held)
	if role == "parent" {
		child := hoarder("child")
		child.Stdin, child.Stdout = os.Stdin, os.Stdout
		if err := child.Run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	fmt.Println("full")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func hoarder(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^TestHoarder$")
	cmd.Env = append(os.Environ(), "BENCH_HOARDER="+role)
	return cmd
}

func TestMemoryIsSummedOverChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from /proc")
	}
	parent := hoarder("parent")
	stdin, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	_, readErr := stdout.Read(make([]byte, 1))
	sum, alone := watchMemory(parent.Process.Pid)(), peakRSS(parent.Process.Pid)
	if err := errors.Join(readErr, stdin.Close(), parent.Wait()); err != nil {
		t.Fatal(err)
	}
	if alone < hoard || sum < alone+hoard {
		t.Errorf("the parent has %d bytes and both have %d, though each holds %d", alone, sum, hoard)
	}
}

func TestParseStat(t *testing.T) {
	name, cpu := parseStat("7 (Sink (1/2) x) S 1 7 7 0 -1 4194304 900 800 3 4 150 25 60 70 20 0 1 0 5\n")
	if name != "Sink (1/2) x" || cpu != 1750*time.Millisecond {
		t.Errorf("got %q and %v", name, cpu)
	}
}
