package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/scheduler/cluster"
	"github.com/streamd/streamd/shuffle"
)

// job shuffles each byte of its argument to the other of two partitions.
func job(ctx context.Context, rc *rdd.Context, argument []byte) ([][]byte, error) {
	input := rdd.FromSlice(rc, argument, 2).Persist(rdd.InMemory | rdd.Replicated)
	return rdd.Collect(ctx, rdd.Shuffle(input, "swap", 2, func(t *rdd.Task, in rdd.Partition[byte], out *shuffle.Output) error {
		rows, err := in.Rows()
		out.Add(1-t.Partition(), rows)
		return err
	}).Persist(rdd.InMemory|rdd.Replicated))
}

func startWorker(t *testing.T, config cluster.Config) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := cluster.Work(t.Context(), config, 1, func(ctx context.Context, w *scheduler.Worker, argument []byte) error {
			_, err := job(ctx, rdd.OnWorker(w, 2), argument)
			return err
		}); err != nil {
			t.Error(err)
		}
	})
}

func drive(t *testing.T, config cluster.Config, argument string) (*cluster.Node, func() string) {
	s := scheduler.New()
	node, err := cluster.Join(config)
	if err != nil {
		t.Fatal(err)
	}
	return node, func() string {
		defer node.Close()
		driver := node.Drive(s, []byte(argument))
		defer driver.Close()
		if err := driver.Await(t.Context(), 2); err != nil {
			t.Fatal(err)
		}
		frames, err := job(t.Context(), rdd.OnDriver(s, 2), []byte(argument))
		if err != nil {
			t.Fatal(err)
		}
		return string(slices.Concat(frames...))
	}
}

func TestWorkersRunAJobAndThenTheNextDrivers(t *testing.T) {
	for _, secret := range [][]byte{nil, []byte("a secret of the cluster")} {
		t.Run(fmt.Sprintf("secret %q", secret), func(t *testing.T) {
			config := cluster.Config{Bind: "127.0.0.1:0", Secret: secret, Log: slog.New(slog.DiscardHandler)}
			driver, run := drive(t, config, "abcd")
			worker := config
			config.Bind, worker.Join = driver.Address(), []string{driver.Address()}
			startWorker(t, worker)
			startWorker(t, worker)
			if got := run(); got != "cdab" {
				t.Errorf("got %q", got)
			}
			if _, run := drive(t, config, "1234"); run() != "3412" {
				t.Error("the second driver got another result")
			}
		})
	}
}

type signalWriter chan<- string

func (w signalWriter) Write(p []byte) (int, error) {
	w <- string(p)
	return len(p), nil
}

func TestWorkerWithAnotherSecretCannotJoin(t *testing.T) {
	driver, _ := drive(t, cluster.Config{Bind: "127.0.0.1:0", Secret: []byte("one"), Log: slog.New(slog.DiscardHandler)}, "")
	defer driver.Close()
	logged := make(chan string, 1)
	startWorker(t, cluster.Config{
		Bind: "127.0.0.1:0", Join: []string{driver.Address()}, Secret: []byte("another"),
		Log: slog.New(slog.NewTextHandler(signalWriter(logged), nil)),
	})
	if line := <-logged; !strings.Contains(line, "same secret") {
		t.Errorf("the worker logged %s", line)
	}
}

func TestOnlyLoopbackIsBoundWithoutASecret(t *testing.T) {
	for _, bind := range []string{":0", "0.0.0.0:0"} {
		if _, err := cluster.Join(cluster.Config{Bind: bind}); err == nil || !strings.Contains(err.Error(), "--secret-file") {
			t.Errorf("%s: got %v", bind, err)
		}
	}
}
