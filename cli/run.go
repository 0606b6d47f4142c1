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

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/engine"
)

type runFlags struct {
	engine.Options
	tuning              service.Settings
	once, drain, dryRun bool
	rebuild             bool
	cluster             *clusterFlags
	web                 *httpFlags
	announce            bool // print the page's address, even if the log is quiet
}

const rebuildHelp = "compute the edited pipeline's state from the input that was read, and correct the sinks that can take rows back"

func (a *app) runCommand(flags *pflag.FlagSet) action {
	var f runFlags
	pipeline := definePipeline(flags)
	flags.BoolVar(&f.once, "once", false, "process what is there now and exit; open windows stay open")
	flags.BoolVar(&f.drain, "drain", false, "as --once, then close every window for good: the input has ended")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the results; write to no sink and no checkpoint")
	f.cluster = defineCluster(flags)
	f.cluster.defineStandby(flags)
	f.web = defineHTTP(flags)
	defineTuning(flags, &f.tuning)
	flags.BoolVar(&f.KeepGoing, "keep-going", false, "go on even if 1,000 records in a row cannot be used, and accept a drain that rejected most records as late")
	flags.BoolVar(&f.ShareSink, "share-sink", false, "let a new checkpoint write to a sink that has another pipeline's output")
	flags.BoolVar(&f.AcceptChanges, "accept-changes", false, "go on although an edit loses state or lacks history, or a replay differs from its first run")
	flags.BoolVar(&f.rebuild, "rebuild", false, rebuildHelp)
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
		f.Vars = pipeline.set.lookup
		if a.batchJob(s.Job) == nil {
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
	if err := f.tuning.Apply(&f.Options); err != nil {
		return usageError{err}
	}
	switch {
	case f.drain:
		f.Until = engine.Drained
	case f.once:
		f.Until = engine.CaughtUp
	}
	if f.rebuild {
		f.Rebuild = engine.RebuildFirst
	}
	return f.cluster.check()
}

func (s spec) name() string { return strings.TrimSuffix(filepath.Base(cmp.Or(s.File, s.Job)), ".sql") }

// run is the driver of one pipeline. Ending ctx stops it cleanly.
func (a *app) run(ctx context.Context, s spec, f *runFlags) (err error) {
	s.DryRun = f.dryRun
	if s.DryRun {
		s.Checkpoint, err = os.MkdirTemp("", "streamd-dry-run-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(s.Checkpoint)
	}
	hasPage := f.Until == engine.Stopped || f.web.Address != ""
	monitor := service.NewMonitor(s.name(), hasPage)
	monitor.Define(service.Definition{
		SQL: s.Text, Job: s.Job, Settings: f.tuning,
		KeepGoing: f.KeepGoing, ShareSink: f.ShareSink, AcceptChanges: f.AcceptChanges, Rebuild: f.rebuild,
	})
	if f.cluster.standby {
		monitor.Set(service.Standby, nil)
	}
	if hasPage {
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
	f.Stop, f.Log = ctx.Done(), a.log
	err = a.driveOne(ctx, f.cluster, s, func(rc *rdd.Context) error {
		monitor.Set(service.Starting, nil)
		return a.runPipeline(context.WithoutCancel(ctx), rc, s, f.Options, monitor)
	})
	monitor.Ended(err, f.Until == engine.Drained && ctx.Err() == nil, nil)
	monitor.Flush()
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
