package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

func (a *app) rewindCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	to := flags.String("to", "", "the `TIME|BATCH` to go back to, or before: a batch number, a time such as 2026-01-01T12:00:00Z, or an age such as 90m")
	duplicates := flags.Bool("accept-duplicates", false, "go on although a sink that appends will get rows a second time")
	return func(ctx context.Context, operands []string) error {
		_, options, err := a.open(pipeline, operands)
		if err != nil {
			return err
		}
		if *to == "" {
			kept, err := ledger.Summaries(ctx, options.Checkpoint)
			return cmp.Or(err, usagef("rewind needs --to; %s can go back to:\n%s", options.Checkpoint.Path(""), cmp.Or(ledger.Describe(kept), "  nothing yet")))
		}
		early, err := earlyEnough(*to)
		if err != nil {
			return err
		}
		c, err := engine.Rewind(ctx, options, early, *duplicates)
		if err == nil {
			_, err = fmt.Fprintf(a.stdout, "Rewound to the checkpoint of batch %d, taken at %s. The next run processes the input from there.\n",
				c.Batch, c.Time.Format(time.RFC3339))
		}
		return err
	}
}

func earlyEnough(to string) (func(ledger.Summary) bool, error) {
	if batch, err := strconv.ParseInt(to, 10, 64); err == nil {
		return func(c ledger.Summary) bool { return c.Batch <= batch }, nil
	}
	latest, err := time.Parse(time.RFC3339Nano, to)
	if age, notAnAge := time.ParseDuration(to); notAnAge == nil && age >= 0 {
		latest = time.Now().Add(-age)
	} else if err != nil {
		return nil, usagef("--to must be a batch number, a time such as 2026-01-01T12:00:00Z, or an age such as 90m")
	}
	return func(c ledger.Summary) bool { return !c.Time.After(latest) }, nil
}
