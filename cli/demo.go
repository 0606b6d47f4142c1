package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/internal/demo"
)

const demoIntroduction = `This pipeline is running on two worker processes, between two topics of an embedded broker:

%s
To run it on your own brokers, save it as clicks.sql in a folder with your campaigns.csv, and there:

  %s run clicks.sql --set BROKERS=localhost:9092 --workers 2

Below is the topic stats, as each window closes. Ctrl-C stops it.

`

func (a *app) demoCommand(flags *pflag.FlagSet) action {
	duration := flags.Duration("for", 0, "stop after this long, such as 20s (default: until interrupted)")
	web := defineHTTP(flags)
	return func(ctx context.Context, _ []string) error {
		if *duration < 0 {
			return usagef("--for cannot be negative")
		} else if *duration > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *duration)
			defer cancel()
		}
		if !a.log.Enabled(ctx, slog.LevelDebug) {
			a.setLog(slog.LevelWarn)
		}
		return a.demo(ctx, web)
	}
}

func (a *app) demo(ctx context.Context, web *httpFlags) error {
	dir, err := os.MkdirTemp("", "streamd-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	world, err := demo.Start(dir)
	if err != nil {
		return err
	}
	defer world.Close()
	fmt.Fprintf(a.stderr, demoIntroduction, demo.SQL, a.name)

	f := &runFlags{cluster: &clusterFlags{workers: 2}, web: web, announce: true}
	f.Interval, f.Vars = 200*time.Millisecond, setFlag{"BROKERS": world.Broker()}.lookup
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return world.Click(ctx) })
	group.Go(func() error { return world.Show(ctx, a.stdout) })
	group.Go(func() error {
		return a.run(ctx, spec{File: "clicks.sql", Text: demo.SQL, Dir: dir, Checkpoint: filepath.Join(dir, "checkpoint")}, f)
	})
	return group.Wait()
}
