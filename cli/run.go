package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream"
)

type runFlags struct {
	stream.Options
	checkpoint          string
	once, drain, dryRun bool
	cluster             *clusterFlags
}

func (a *app) runCommand(flags *pflag.FlagSet) action {
	var f runFlags
	flags.StringVar(&f.checkpoint, "checkpoint", "", "the `folder` for the log and the state (default PIPELINE.checkpoint, beside its file)")
	flags.DurationVar(&f.Interval, "interval", time.Second, "the time between batches, from 10ms to 15m")
	flags.BoolVar(&f.once, "once", false, "process what is there now and exit; open windows stay open")
	flags.BoolVar(&f.drain, "drain", false, "as --once, then close every window for good: the input has ended")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the results; write to no sink and no checkpoint")
	set := defineSettings(flags)
	f.Vars = set.lookup
	f.cluster = defineCluster(flags)
	flags.Int64Var(&f.BatchRecords, "batch-records", 0, "about the most records that a batch reads from a source (default 500000 for each core)")
	flags.DurationVar(&f.Idle, "idle", 30*time.Second, "how long a quiet partition holds the watermark back")
	flags.DurationVar(&f.MaxFuture, "max-future", time.Hour, "how far past the clock an event time may be")
	flags.BoolVar(&f.KeepGoing, "keep-going", false, "go on even if 1,000 records in a row cannot be used")
	flags.BoolVar(&f.ShareSink, "share-sink", false, "let a new checkpoint write to a sink that has another pipeline's output")
	flags.BoolVar(&f.AcceptChanges, "accept-changes", false, "go on although an edit loses state, or a replay differs from its first run")
	profile := flags.String("cpu-profile", "", "write the driver's CPU profile to this `file`")

	return func(ctx context.Context, operands []string) error {
		if err := f.check(); err != nil {
			return err
		}
		s, err := a.resolve(operands[0])
		if err != nil {
			return err
		}
		if *profile != "" {
			stop, err := startProfile(*profile)
			if err != nil {
				return err
			}
			defer stop()
		}
		if a.batchJob(s.Job) != nil {
			s.Settings = Settings(set)
		}
		return a.run(ctx, s, &f)
	}
}

func (f *runFlags) check() error {
	switch {
	case f.Interval < stream.MinInterval || f.Interval > stream.MaxInterval:
		return usagef("--interval must be from 10ms to 15m")
	case f.cluster.partitions < 0 || f.cluster.partitions > state.Groups:
		return usagef("--partitions must be from 1 to %d", state.Groups)
	case f.BatchRecords < 0 || f.Idle <= 0 || f.MaxFuture <= 0:
		return usagef("--batch-records, --idle and --max-future must be positive")
	case f.drain:
		f.Until = stream.Drained
	case f.once:
		f.Until = stream.CaughtUp
	}
	return f.cluster.check()
}

// run is the driver. Ending ctx stops it cleanly.
func (a *app) run(ctx context.Context, s spec, f *runFlags) (err error) {
	if s.Checkpoint, err = checkpointPath(cmp.Or(f.checkpoint, s.Checkpoint)); err != nil {
		return err
	}
	if a.batchJob(s.Job) != nil {
		if f.dryRun {
			return usagef("--dry-run is for pipelines, and %s is a batch job", s.Job)
		}
		return a.drive(ctx, f.cluster, s, func(rc *rdd.Context) error { return a.runBatch(ctx, rc, s) })
	}
	if s.DryRun = f.dryRun; s.DryRun {
		if s.Checkpoint, err = os.MkdirTemp("", "streamd-dry-run-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.Checkpoint)
	}
	f.Stop = ctx.Done()
	err = a.drive(ctx, f.cluster, s, func(rc *rdd.Context) error {
		return a.runPipeline(context.WithoutCancel(ctx), rc, s, f.Options)
	})
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil // stopped while waiting for workers
	}
	return err
}

func checkpointPath(path string) (string, error) {
	if _, err := storage.Open(path); err != nil || storage.IsS3(path) {
		return path, err
	}
	return filepath.Abs(path)
}

func startProfile(path string) (stop func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close() // a profile cut short fails to open
	}, pprof.StartCPUProfile(file)
}
