package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
)

// Replay is a past batch, recomputed in this process from the log and the lineage. Nothing is written to a sink or to the
// checkpoint folder.
type Replay struct {
	graph   *graph
	batch   *Batch
	logged  *ledger.Completion
	scratch string
	again   func() (*Replay, error)
}

// OpenReplay builds a batch's RDDs with the program that planned it, and computes nothing yet. The replay runs one task at a
// time, which suits a debugger.
func OpenReplay(ctx context.Context, program Program, o Options, batch int64) (*Replay, error) {
	options, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	r := &Replay{again: func() (*Replay, error) { return OpenReplay(ctx, program, o, batch) }}
	from, plans, err := r.readLog(ctx, options.Checkpoint, batch)
	if err != nil {
		return nil, err
	}
	text, err := storage.Get(ctx, options.Checkpoint, ledger.ProgramName(from.Program))
	if err != nil {
		return nil, err
	}
	r.scratch, err = os.MkdirTemp("", "streamd-replay-")
	if err != nil {
		return nil, err
	}
	options.Checkpoint = overlay{options.Checkpoint, storage.Dir(r.scratch)}
	p, err := declare(rdd.OnDriver(scheduler.NewLocal(1), plans[0].Partitions), program, string(text), options)
	if err == nil {
		err = p.identify(from)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.scratch))
	}
	p.home = state.NewHome(p.rc.Memory())
	r.graph = &graph{Pipeline: p}
	r.graph.restore(start{checkpoints: snapshotsOf(from), Partitions: plans[0].Partitions})
	for _, plan := range plans {
		plan.KeepGoing, plan.DropRejected = true, true
		r.graph.build(ctx, run{Plan: plan, Published: true, Tapped: plan.Batch == batch})
		r.batch = r.graph.batches[len(r.graph.batches)-1]
		if r.batch.err != nil {
			return nil, errors.Join(r.batch.err, r.Close())
		}
	}
	return r, nil
}

// readLog returns the last checkpoint before a batch, and the plans from there.
func (r *Replay) readLog(ctx context.Context, store storage.Store, batch int64) (from *ledger.Checkpoint, plans []*ledger.Plan, err error) {
	start, _, err := ledger.Choose(ctx, store, func(c ledger.Summary) bool { return c.Batch < batch })
	if err == nil {
		from, err = ledger.ReadCheckpoint(ctx, store, start.Name)
	}
	for next := start.Batch + 1; next <= batch && err == nil; next++ {
		var p *ledger.Plan
		p, err = ledger.ReadPlan(ctx, store, next)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("batch %d is not in the log, which goes back %d batches at most", next, replayable)
		} else if err == nil && (p.Program != from.Program || len(plans) > 0 && p.Partitions != plans[0].Partitions) {
			err = fmt.Errorf("the checkpoint from which batch %d ran is no longer kept", next)
		}
		plans = append(plans, p)
	}
	if err != nil {
		return nil, nil, err
	}
	done, err := batchParts(ctx, store)
	if next, missing := ledger.ReadPlan(ctx, store, batch+1); missing == nil && next.Before != nil {
		r.logged = next.Before
	} else if at := slices.IndexFunc(slices.Concat(done...), func(c ledger.Completion) bool { return c.Batch == batch }); at >= 0 {
		r.logged = &done[0][at]
	}
	return from, plans, err
}

// Close frees what the replay holds.
func (r *Replay) Close() error {
	r.graph.close()
	r.graph.home.Close()
	return errors.Join(r.graph.rc.Close(), os.RemoveAll(r.scratch))
}

// Lineage draws the batch's RDDs.
func (r *Replay) Lineage() string { return r.batch.lineage() }

// Verify computes the whole batch, twice. It fails if the two differ, naming the first operator
// that does, or if they differ from what the log says of the first run.
func (r *Replay) Verify(ctx context.Context) error {
	// The batch counts as published, so it needs no sinks and no folder.
	done, err := (&executor{options: r.graph.options}).execute(ctx, r.batch)
	if err != nil {
		return err
	}
	twin, err := r.again()
	if err != nil {
		return err
	}
	defer twin.Close()
	for i, t := range r.batch.taps {
		ours, err := t.checksums(ctx)
		theirs, failure := twin.batch.taps[i].checksums(ctx)
		if err := errors.Join(err, failure); err != nil {
			return err
		}
		if !slices.Equal(ours, theirs) {
			return fmt.Errorf("%s [%s]%s is not deterministic: two replays gave it the same input, and it gave different rows", t.node.Name, t.node.ID, t.site)
		}
	}
	if r.logged != nil && !r.logged.Matches(&done.Completion, r.batch.plan) {
		return fmt.Errorf("two replays agree, but not with the first run (%s): the input, the variables or the code have changed since",
			r.logged.Difference(&done.Completion))
	}
	return nil
}

// Tables returns a table named rdd_N for each RDD whose rows can be shown, where N is the number in the RDD's id. Unless
// partition is negative, the tables have only that partition.
func (r *Replay) Tables(partition int) (tables []OwnTable) {
	for _, t := range r.batch.taps {
		if t.rows != nil {
			tables = append(tables, t.table(r.graph.options.Checkpoint, partition))
		}
	}
	return tables
}

// overlay reads from one store and writes to another, so that the first is never changed.
type overlay struct {
	storage.Store
	written storage.Store
}

func (o overlay) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	return o.written.Create(ctx, name, write)
}

func (o overlay) Open(ctx context.Context, name string) (storage.File, error) {
	if f, err := o.written.Open(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	return o.Store.Open(ctx, name)
}

func (o overlay) Remove(ctx context.Context, name string) error { return o.written.Remove(ctx, name) }
