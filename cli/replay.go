package cli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream"
)

func (a *app) replayCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	batch := flags.Int64("batch", 0, "the `number` of the batch")
	show := flags.Int("rdd", 0, "print the RDD with this `number`, the N of [batch B#N] in the lineage")
	query := flags.StringP("execute", "e", "", "run this `SQL`, in which each RDD is the table rdd_N")
	partition := flags.Int("partition", -1, "compute only the task for this partition of those RDDs")
	format := defineFormat(flags)

	return func(ctx context.Context, operands []string) error {
		if *batch < 1 {
			return usagef("replay needs --batch; streamd.batches lists the last ones")
		}
		program, options, err := a.open(pipeline, operands)
		if err != nil {
			return err
		}
		replay, err := stream.OpenReplay(ctx, program, options, *batch)
		if err != nil {
			return err
		}
		defer replay.Close()
		if *show > 0 {
			*query = fmt.Sprint("SELECT * FROM rdd_", *show)
		}
		if *query == "" {
			fmt.Fprintln(a.stdout, printable(replay.Lineage()))
			if err = replay.Verify(ctx); err == nil {
				fmt.Fprintln(a.stdout, "Two replays agree with each other, and with what the log has of the first run.")
			}
			return err
		}
		rc := rdd.Local()
		defer rc.Close()
		session := sql.NewSession(rc, sql.Config{})
		defer session.Close()
		register(session, replay.Tables(*partition))
		return a.runScript(ctx, rc, session, script{File: "-e", Text: *query}, *format)
	}
}
