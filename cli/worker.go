package cli

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/scheduler/cluster"
	"github.com/streamd/streamd/stream/engine"
)

func (a *app) workerCommand(flags *pflag.FlagSet) action {
	var f nodeFlags
	f.define(flags, "a free port on loopback")
	slots := flags.Int("slots", runtime.GOMAXPROCS(0), "how many tasks to run at once")
	child := flags.Bool("child", false, "")
	flags.Lookup("child").Hidden = true

	return func(ctx context.Context, _ []string) error {
		if len(f.Join) == 0 && f.Bind == "" {
			return usagef("worker needs --join, or --bind for a driver to join")
		}
		if *slots < 1 {
			return usagef("--slots must be positive")
		}
		var err error
		if *child {
			ctx, f.Secret, err = attach()
		} else {
			f.Secret, err = readSecret(f.secretFile)
			f.Handover = 20 * time.Second
		}
		if err != nil {
			return err
		}
		f.Log, f.Bind, f.Memory = a.log, cmp.Or(f.Bind, anyLoopbackPort), f.memory.apply(1)
		capture.RecordStart()
		return cluster.Work(ctx, f.Config, *slots, a.follow)
	}
}

// follow runs a driver's job function on a worker.
func (a *app) follow(ctx context.Context, w *scheduler.Worker, job []byte) error {
	s, err := specs.Decode(job)
	if err != nil {
		return err
	}
	switch rc := rdd.OnWorker(w, s.Partitions); {
	case s.Queries:
		return a.runQueries(ctx, rc, s, nil)
	case a.batchJob(s.Job) != nil:
		return a.runBatch(ctx, rc, s)
	default:
		return a.runPipeline(ctx, rc, s, engine.Options{}, nil)
	}
}
