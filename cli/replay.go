package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
)

func (a *app) replayCommand(flags *pflag.FlagSet) action {
	pipeline := definePipeline(flags)
	batch := flags.Int64("batch", 0, "the `number` of the batch")
	record := flags.String("record", "", "in place of a pipeline's batch, the batch job that run --record logged in this `file`")
	show := flags.String("rdd", "", "print the RDD with this `id`; the N of #N will do")
	query := flags.StringP("execute", "e", "", "run this `SQL`, in which each RDD is the table rdd_N")
	partition := flags.Int("partition", -1, "compute only the task for this partition of those RDDs")
	format := defineFormat(flags)

	return func(ctx context.Context, operands []string) error {
		if *record != "" {
			return a.replayJob(ctx, *record, *show, *partition)
		} else if *batch < 1 {
			return usagef("replay needs --batch; streamd.batches lists the last ones")
		}
		program, options, err := a.open(pipeline, operands)
		if err != nil {
			return err
		}
		replay, err := engine.OpenReplay(ctx, program, options, *batch)
		if err != nil {
			return err
		}
		defer replay.Close()
		if *show != "" {
			n, err := strconv.Atoi((*show)[strings.LastIndex(*show, "#")+1:])
			if err != nil {
				return usagef("--rdd must be a number from the lineage")
			}
			*query = fmt.Sprint("SELECT * FROM rdd_", n)
		}
		if *query == "" {
			fmt.Fprintln(a.stdout, printable(replay.Lineage()))
			err = replay.Verify(ctx)
			if err == nil {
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

// recording is the log of one run of a batch job.
type recording struct {
	Job      string
	Settings Settings
	Tape     rdd.Tape
}

var recordings = codec.Must[recording]()

// replayJob prints one RDD of a batch job, or lists them all and checks that they are deterministic.
func (a *app) replayJob(ctx context.Context, file, id string, partition int) error {
	contents, err := os.ReadFile(file)
	if err == nil {
		contents, err = storage.Unseal(file, contents)
	}
	if err != nil {
		return err
	}
	log, err := recordings.Decode(contents)
	if err != nil || a.batchJob(log.Job) == nil {
		return fmt.Errorf("%s is not the log of a batch job in this binary", file)
	}
	if id != "" && !strings.Contains(id, "#") {
		id = "#" + id
	}
	job := func(rc *rdd.Context) error { return a.batchJob(log.Job).Run(ctx, rc, io.Discard, log.Settings) }
	return rdd.Replay(log.Tape, job, id, func(rdds []rdd.Replayed) error {
		if id == "" {
			for _, r := range rdds {
				fmt.Fprintf(a.stdout, "%s (%d) %s\n", r.Node.ID, r.Node.Partitions, r.Node)
			}
			return rdd.Deterministic(ctx, rdds)
		}
		at := slices.IndexFunc(rdds, func(r rdd.Replayed) bool { return r.Node.ID.String() == id })
		if at < 0 || partition >= rdds[at].Node.Partitions {
			return fmt.Errorf("the job has no RDD %s, or that RDD has no such partition; leave out --rdd to list the RDDs", id)
		}
		partitions := []int{partition}
		if partition < 0 {
			partitions = nil
		}
		rows, err := rdds[at].Rows(ctx, partitions...)
		for _, row := range rows {
			fmt.Fprintln(a.stdout, printable(row))
		}
		return err
	})
}
