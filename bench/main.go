// Command bench runs streamd beside Spark and Flink on the same Kafka topics, checks
// every run's output, and prints how fast each was. README.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/bench/workloads"
)

type options struct {
	workloads []workloads.Workload
	engines   []engine
	input     workloads.Spec
	runs      int
	peerBatch int
	peerHeap  string
	loadOnly  bool
	brokers   string // of a Kafka that is already running
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseOptions(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (options, error) {
	o := options{brokers: os.Getenv("STREAMD_TEST_BROKERS")}
	workloadName := func(w workloads.Workload) string { return w.Name }
	engineName := func(e engine) string { return e.name }

	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	chosenWorkloads := flags.StringSlice("workloads", names(workloads.All, workloadName), "the workloads to run")
	chosenEngines := flags.StringSlice("engines", []string{"streamd", "spark", "flink"}, "some of "+strings.Join(names(engines, engineName), ", "))
	flags.IntVar(&o.input.Records, "records", 10_000_000, "the records in each input")
	flags.IntVar(&o.input.Partitions, "partitions", runtime.NumCPU(), "the partitions of each topic")
	flags.Uint64Var(&o.input.Seed, "seed", 1, "the generator's seed")
	flags.IntVar(&o.runs, "runs", 3, "the measured runs of each engine on each workload")
	flags.IntVar(&o.peerBatch, "peer-batch", 0, "the most records in a peer's batch (default no limit)")
	flags.StringVar(&o.peerHeap, "peer-heap", "", "the `size` of a peer's heap, such as 2g (default as in its jvm.options)")
	flags.BoolVar(&o.loadOnly, "load-only", false, "load the topics on STREAMD_TEST_BROKERS, keep them, and print the streamd commands")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	var workloadErr, engineErr error
	o.workloads, workloadErr = choose(*chosenWorkloads, workloads.All, workloadName)
	o.engines, engineErr = choose(*chosenEngines, engines, engineName)
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	case o.runs < 1 || o.input.Partitions < 1 || o.peerBatch < 0:
		return o, errors.New("--runs, --partitions and --peer-batch must be positive")
	case o.input.Records < o.input.Partitions:
		return o, errors.New("--records must be at least --partitions")
	case o.loadOnly && o.brokers == "":
		return o, errors.New("--load-only needs STREAMD_TEST_BROKERS; `integration/kafka.sh serve` starts a broker")
	}
	return o, errors.Join(workloadErr, engineErr)
}

func names[T any](all []T, name func(T) string) (list []string) {
	for _, item := range all {
		list = append(list, name(item))
	}
	return list
}

func choose[T any](wanted []string, all []T, name func(T) string) (chosen []T, err error) {
	known := names(all, name)
	for _, w := range wanted {
		i := slices.Index(known, w)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", w, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
