package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

type retryFlags struct {
	ledger.RetryChoice
	runFlags
	here bool
	wait time.Duration
}

func (a *app) retryCommand(flags *pflag.FlagSet) action {
	f := retryFlags{runFlags: runFlags{web: &httpFlags{}}}
	pipeline := definePipeline(flags)
	flags.Int64SliceVar(&f.Batches, "batch", nil, "take only the records that were first rejected in these `batches`")
	flags.Lookup("batch").DefValue = ""
	flags.StringSliceVar(&f.Sources, "source", nil, "take only the records of these `tables`")
	reasons := flags.StringSlice("reason", nil, "take only the records rejected for these `reasons`")
	flags.StringArrayVar(&f.Positions, "position", nil, "take only the record at this `position`, as streamd.rejected has it; may be repeated")
	flags.BoolVar(&f.Overwrite, "overwrite", false, "let a record replace what later records with its key have written")
	flags.StringSliceVar(&f.To, "to", nil, "the `outputs` to send a record to if its own outputs were renamed or are not known")
	flags.DurationVar(&f.wait, "wait", 10*time.Minute, "how long to wait for a running pipeline; the request stays after that")
	connect := defineClient(flags)
	flags.Lookup("server").Usage += ". The retry goes to the server if this flag is given, or if PIPELINE is a bare name and not a file"
	flags.BoolVar(&f.here, "run", false, "run the retry in this process even if the pipeline may be running, which fences off its driver")
	flags.BoolVar(&f.AcceptChanges, "accept-changes", false, "as for run; this flag and those below apply only if the pipeline is stopped")
	f.cluster = defineCluster(flags)
	defineTuning(flags, &f.tuning)

	return func(ctx context.Context, operands []string) error {
		for _, reason := range *reasons {
			f.Reasons = append(f.Reasons, record.Reason(reason))
		}
		if err := f.Check(); err != nil {
			return usageError{err}
		}
		if err := f.check(); err != nil {
			return err
		}
		s, err := a.locate(pipeline, operands[0])
		// A bare name that is no job of this binary can only be a server's pipeline.
		if flags.Changed("server") || err != nil && !strings.ContainsAny(operands[0], "./") && pipeline.checkpoint == "" {
			client, err := connect()
			if err != nil {
				return err
			}
			return a.retryOnServer(ctx, client, strings.ToLower(spec{File: operands[0]}.name()), &f)
		}
		if err != nil {
			return err
		}
		if a.batchJob(s.Job) != nil {
			return fmt.Errorf("%s is a batch job, and not a pipeline", s.Job)
		}
		f.Vars, f.Until = pipeline.set.lookup, engine.Retried
		return a.retry(ctx, s, &f)
	}
}

// retry leaves a request in the checkpoint folder. If no driver is there to answer it, this process becomes one.
func (a *app) retry(ctx context.Context, s spec, f *retryFlags) error {
	store, err := storage.Open(s.Checkpoint)
	if err != nil {
		return err
	}
	id, err := ledger.RequestRetry(ctx, store, f.RetryChoice, ledger.Digest(s.Text))
	if err != nil {
		return err
	}
	const hint = "Waiting for the pipeline's driver to take the request. If it is stopped, start it, or pass --run."
	return a.awaitRetry(ctx, f.wait, hint, func() (*ledger.RetryAnswer, error) {
		answer, err := ledger.ReadAnswer(ctx, store, id)
		if answer != nil || err != nil {
			return answer, err
		}
		release, stopped := excludeDrivers(store)
		defer release()
		if !stopped && !f.here {
			return nil, nil
		}
		if a.level == slog.LevelInfo {
			a.setLog(slog.LevelWarn)
		}
		lasting := context.WithoutCancel(ctx)
		failure := a.run(ctx, s, &f.runFlags)
		answer, err = ledger.ReadAnswer(lasting, store, id)
		switch {
		case answer == nil && errors.Is(failure, ledger.ErrFenced): // the new driver takes the request
			f.here = false
			return nil, err
		case answer == nil && failure != nil:
			return nil, errors.Join(failure, ledger.WithdrawRetry(lasting, store, id))
		}
		return answer, errors.Join(failure, err)
	})
}

func (a *app) retryOnServer(ctx context.Context, client service.Client, name string, f *retryFlags) error {
	asked, err := client.Retry(ctx, name, f.RetryChoice)
	if err != nil {
		return err
	}
	return a.awaitRetry(ctx, f.wait, "Waiting for the pipeline to take the request.", func() (*ledger.RetryAnswer, error) {
		asked, err := client.RetryStatus(ctx, name, asked.ID)
		return asked.Answer, err
	})
}

// awaitRetry asks for an answer until there is one, and prints it. It shows the hint if that takes long.
func (a *app) awaitRetry(ctx context.Context, wait time.Duration, hint string, ask func() (*ledger.RetryAnswer, error)) error {
	const askEvery, hintAfter = 200 * time.Millisecond, 3 * time.Second
	hinting, expired := time.After(hintAfter), time.After(wait)
	for {
		answer, err := ask()
		if answer != nil {
			return errors.Join(err, printRetry(a.stdout, answer))
		} else if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-time.After(askEvery):
		case <-hinting:
			fmt.Fprintln(a.stderr, hint)
		case <-expired:
			return errUnanswered
		case <-ctx.Done():
			return errUnanswered
		}
	}
}

var errUnanswered = errors.New("the retry is not finished. The request stays, so the pipeline goes on with it whenever it runs; " +
	"streamd.rejected shows which records are done")

func printRetry(w io.Writer, answer *ledger.RetryAnswer) error {
	var lines []string
	add := func(n int64, one, many string) {
		if n == 1 {
			lines = append(lines, "1 "+one)
		} else if n > 1 {
			lines = append(lines, humanize.Comma(n)+" "+many)
		}
	}
	addGroups := func(groups []ledger.RetryGroup, one, many string) {
		add(ledger.RecordsIn(groups), one, many)
		for _, g := range groups {
			lines = append(lines, fmt.Sprintf("- %s: %s", humanize.Comma(g.Records), g.Why), "  For example, "+g.Example)
		}
	}
	add(answer.Done, "record went through.", "records went through.")
	add(answer.DoneBefore, "record was done already.", "records were done already.")
	addGroups(answer.Again, "record was rejected again:", "records were rejected again:")
	addGroups(answer.Refused, "record cannot be retried:", "records cannot be retried:")
	add(answer.Partly, "of those did go to the other outputs that lacked it.", "of those did go to the other outputs that lacked them.")
	add(answer.Results, "result of an operator was rejected meanwhile; see streamd.rejected.", "results of operators were rejected meanwhile; see streamd.rejected.")
	if lines == nil && answer.Failure == "" {
		lines = []string{"There is no such rejected record."}
	}
	for _, line := range lines {
		fmt.Fprintln(w, printable(line))
	}
	if answer.Failure != "" {
		return errors.New("cannot retry: " + answer.Failure)
	}
	return nil
}
