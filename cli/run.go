package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/engine"
)

type runFlags struct {
	engine.Options
	once, drain, dryRun bool
	cluster             *clusterFlags
	web                 *httpFlags
	announce            bool // the page's address, even if the log is quiet
}

// defineKeeping has the flags that say what a checkpoint folder keeps.
func defineKeeping(flags *pflag.FlagSet, o *engine.Options) {
	flags.DurationVar(&o.History, "history", 24*time.Hour, "how long earlier checkpoints are kept, for rewind and replay")
	flags.Func("rejected-limit", "the `size` at which rejected records stop the pipeline (default 10GiB)", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if o.RejectedBytes = int64(bytes); err != nil || o.RejectedBytes <= 0 {
			return errors.New("it must be a size, such as 10GiB")
		}
		return nil
	})
	flags.BoolVar(&o.DropRejected, "drop-rejected", false, "at that limit, remove the oldest rejected records and go on")
}

func (a *app) runCommand(flags *pflag.FlagSet) action {
	var f runFlags
	pipeline := definePipeline(flags)
	flags.DurationVar(&f.Interval, "interval", time.Second, "the time between batches, from 10ms to 15m")
	flags.BoolVar(&f.once, "once", false, "process what is there now and exit; open windows stay open")
	flags.BoolVar(&f.drain, "drain", false, "as --once, then close every window for good: the input has ended")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the results; write to no sink and no checkpoint")
	f.cluster = defineCluster(flags)
	f.cluster.defineStandby(flags)
	f.web = defineHTTP(flags)
	flags.Int64Var(&f.BatchRecords, "batch-records", 0, "about the most records that a batch reads from a source (default 3000000 for each core)")
	flags.DurationVar(&f.Idle, "idle", 30*time.Second, "how long a quiet partition holds the watermark back")
	flags.BoolVar(&f.FollowClock, "follow-clock", false, "let the clock close windows while the whole input is quiet")
	flags.DurationVar(&f.MaxFuture, "max-future", time.Hour, "how far past the clock an event time may be")
	defineKeeping(flags, &f.Options)
	flags.BoolVar(&f.KeepGoing, "keep-going", false, "go on even if 1,000 records in a row cannot be used, and accept a drain that rejected most records as late")
	flags.BoolVar(&f.ShareSink, "share-sink", false, "let a new checkpoint write to a sink that has another pipeline's output")
	flags.BoolVar(&f.AcceptChanges, "accept-changes", false, "go on although an edit loses state or lacks history, or a replay differs from its first run")
	record := flags.String("record", "", "write the log of a batch job to this `file`, for replay")
	profile := flags.String("cpu-profile", "", "write the driver's CPU profile to this `file`")

	return func(ctx context.Context, operands []string) error {
		if err := f.check(); err != nil {
			return err
		}
		s, err := a.locate(pipeline, operands[0])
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
		if f.Vars = pipeline.set.lookup; a.batchJob(s.Job) == nil {
			return a.run(ctx, s, &f)
		} else if f.dryRun {
			return usagef("--dry-run is for pipelines, and %s is a batch job", s.Job)
		}
		s.Settings = Settings(pipeline.set)
		job := func(rc *rdd.Context) error { return a.runBatch(ctx, rc, s) }
		if *record == "" {
			return a.driveOne(ctx, f.cluster, s, job)
		}
		log := recording{Job: s.Job, Settings: s.Settings}
		err = a.driveOne(ctx, f.cluster, s, job, rdd.WithTape(&log.Tape))
		return errors.Join(err, os.WriteFile(*record, storage.Seal(nil, recordings.Encode(log)), 0o600))
	}
}

func (f *runFlags) check() error {
	switch {
	case f.Interval < engine.MinInterval || f.Interval > engine.MaxInterval:
		return usagef("--interval must be from 10ms to 15m")
	case f.BatchRecords < 0 || f.Idle <= 0 || f.MaxFuture <= 0 || f.History < 0:
		return usagef("--batch-records, --idle, --max-future and --history must be positive")
	case f.drain:
		f.Until = engine.Drained
	case f.once:
		f.Until = engine.CaughtUp
	}
	return f.cluster.check()
}

func (s spec) name() string { return cmp.Or(s.Job, strings.TrimSuffix(filepath.Base(s.File), ".sql")) }

// run is the driver of one pipeline. Ending ctx stops it cleanly.
func (a *app) run(ctx context.Context, s spec, f *runFlags) (err error) {
	if s.DryRun = f.dryRun; s.DryRun {
		if s.Checkpoint, err = os.MkdirTemp("", "streamd-dry-run-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.Checkpoint)
	}
	monitor := service.NewMonitor(s.name())
	if f.cluster.standby {
		monitor.Set(service.Standby, nil)
	}
	if f.Until == engine.Stopped || f.web.Address != "" {
		server, err := a.listen(f.web, monitor)
		if err != nil {
			return err
		}
		defer server.Close()
		if f.announce {
			fmt.Fprintf(a.stderr, "Its web page is at %s\n\n", server.URL)
		}
	}
	defer a.showStatus(monitor, f.Until != engine.Stopped)()
	f.Stop = ctx.Done()
	err = a.driveOne(ctx, f.cluster, s, func(rc *rdd.Context) error {
		monitor.Set(service.Starting, nil)
		return a.runPipeline(context.WithoutCancel(ctx), rc, s, f.Options, monitor)
	})
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil // stopped while it waited for workers, or stood by
	}
	return err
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
