package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

func (a *app) unsubscribeCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	return func(ctx context.Context, operands []string) error {
		program, options, err := a.open(pipeline, operands)
		if err == nil {
			err = ledger.CheckExists(ctx, options.Checkpoint)
		}
		if err != nil {
			return err
		}
		dropped, err := engine.Unsubscribe(ctx, program, options)
		a.printDropped(dropped)
		if err == nil && len(dropped) == 0 {
			fmt.Fprintln(a.stdout, "No server keeps anything for this pipeline.")
		}
		return err
	}
}

func (a *app) printDropped(subscriptions []string) {
	for _, subscription := range subscriptions {
		what, _, _ := strings.Cut(subscription, " (")
		fmt.Fprintf(a.stdout, "Dropped %s.\n", printable(what))
	}
}
