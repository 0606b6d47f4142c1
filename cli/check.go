package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

func (a *app) checkCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	connect := flags.Bool("connect", false, "also try each source and sink")
	accept := flags.Bool("accept-changes", false, "succeed although an edit loses state or lacks history")
	return func(ctx context.Context, operands []string) error {
		program, options, err := a.open(pipeline, operands)
		if err != nil {
			return err
		}
		review, err := engine.Check(ctx, program, options, *connect)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.stdout, printable(review.Plan))
		if folder := options.Checkpoint.Path(""); review.Batch+review.Pending == 0 {
			fmt.Fprintf(a.stdout, "It starts afresh, in %s.\n", folder)
		} else {
			fmt.Fprintf(a.stdout, "It resumes after batch %d, from %s.\n", review.Batch+review.Pending, folder)
		}
		for _, effect := range review.Effects {
			fmt.Fprintf(a.stdout, "- %s\n", printable(effect.Text))
		}
		if *connect && review.Unreachable == nil {
			fmt.Fprintln(a.stdout, "Its sources and sinks are in order.")
		}
		if *accept {
			return review.Unreachable
		}
		return errors.Join(review.Refusal, review.Unreachable)
	}
}

func (a *app) rewindCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	to := flags.String("to", "", "the `TIME|BATCH` to go back to, or before: a batch number, a time such as 2026-01-01T12:00:00Z, or an age such as 90m")
	duplicates := flags.Bool("accept-duplicates", false, "go on although a sink that appends will get rows a second time")
	return func(ctx context.Context, operands []string) error {
		early, err := earlyEnough(*to)
		if err != nil {
			return err
		}
		program, options, err := a.open(pipeline, operands)
		if err != nil {
			return err
		}
		c, err := engine.Rewind(ctx, program, options, early, *duplicates)
		if err == nil {
			_, err = fmt.Fprintf(a.stdout, "Rewound to the checkpoint of batch %d, taken at %s. The next run processes the input from there.\n", c.Batch, c.Time.Format(time.RFC3339))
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
