package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

const stragglerWait = 5 * time.Second

// finishEdited replays the logged batches with the program from before an edit. If that program fails on the last batch, that
// batch is left to the edited program, since the edit may be the fix.
func (l *loop) finishEdited(ctx context.Context) error {
	if err := l.recovery.open(ctx); err != nil {
		return err
	}
	err := l.recovery.replay(ctx)
	failure, _ := errors.AsType[*scheduler.Failure](err)
	passing := ctx.Err() != nil || errors.Is(err, errStopped) || failure != nil && failure.Retry
	if len(l.folder.Plans) == 1 && !passing {
		// The program is not at fault if a lookup table's file has been lost, and that can be restored.
		for _, file := range l.folder.Plans[0].Tables {
			if _, err := storage.Get(ctx, l.folder.Store, file); err != nil {
				return err
			}
		}
		l.options.Log.Warn("the earlier program fails on its last batch, which is left to the edited one", "error", err)
		// The batch's rejected records are about to be removed, so wait until its other tasks have stored theirs. The timeout
		// is for a frozen worker.
		select {
		case <-l.graph.scheduler.Idle():
		case <-time.After(stragglerWait):
		}
	} else if err != nil {
		return err
	}
	return l.finish(ctx)
}

// inherit prepares to run plans that were made for another program, whose lookup tables may differ.
func (r *recovery) inherit(ctx context.Context) error {
	changed := len(r.folder.Plans) > 0 && r.folder.Checkpoint.Build != r.graph.program.version
	if changed {
		if err := r.checkUnpublished(ctx); err != nil {
			return err
		}
	}
	if changed || len(r.folder.Plans) == 0 {
		r.progress.Lent = nil
	}
	lacksTable := func(p *ledger.Plan) bool {
		return slices.ContainsFunc(r.tables.lookups, func(table *lookup) bool {
			return p.Program != r.graph.program.digest || p.Tables[table.name] == ""
		})
	}
	if r.progress.Lent != nil || !slices.ContainsFunc(r.folder.Plans, lacksTable) {
		return nil
	}
	if err := r.tables.loadAll(ctx); err != nil {
		return err
	}
	r.progress.Lent = r.tables.files
	return r.tables.store(ctx, r.checkpoints.awaitCleaning)
}

// checkUnpublished refuses to run the unfinished batch if the earlier program has published a part of it. The sink's rows would
// then be a mix of both programs' results.
func (r *recovery) checkUnpublished(ctx context.Context) error {
	batch, before, now := r.folder.Planned(), r.folder.Checkpoint.Sinks, r.graph.sinkSources()
	refuse := func(why, otherwise string) error {
		return fmt.Errorf("the program or its variables have changed while batch %d is unfinished, and %s. Run the earlier program once and stop it cleanly, "+
			"with --keep-going if bad records stop it; or pass --accept-changes %s", batch, why, otherwise)
	}
	// A sink finds its markers by the output's name, so after a rename it would not recognise the rows that it already has.
	was, is := slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(now))
	if gone, added := sets.Without(was, is), sets.Without(is, was); len(gone) > 0 && len(added) > 0 && !r.options.AcceptChanges {
		return refuse(fmt.Sprintf("sink %s may be %s under a new name", added[0], gone[0]), "to write all of that batch to it, whatever it has already")
	}
	if err := r.sinks.openAll(ctx); err != nil {
		return err
	}
	untouched := true
	for _, o := range r.graph.sinks() {
		hasRows, err := rebuild.HoldsAfter(batch-1, func(from connector.Resume) error { return r.sinks.open(ctx, o, from) })
		switch {
		case err != nil:
			return err
		case !hasRows:
		case r.folder.Plans[0].Corrections != nil:
			untouched = false // it is the batch after a rebuild, whose outputs are known to be the same
		// If both programs write each task's splits straight to the sink, each record is processed wholly by one of them, which
		// is safe.
		case now[o.name] != "" && now[o.name] == before[o.name] || r.options.AcceptChanges:
			untouched = false
		default:
			return refuse(fmt.Sprintf("sink %s already has rows of that batch from the earlier one", o.name),
				"to keep those rows, in place of what this program computes for their partitions")
		}
	}
	if !untouched {
		return nil
	}
	return r.folder.ForgetRejected(ctx, batch, batch+1)
}

// sinkSources returns, for each sink, the name of its only source if the records reach the sink without a shuffle, and
// otherwise "".
func (p *Pipeline) sinkSources() map[string]string {
	sources := map[string]string{}
	for _, o := range p.sinks() {
		sources[o.name] = ""
		if len(o.operators) == 0 && len(o.direct) == 1 && !o.reshaped {
			sources[o.name] = o.direct[0].source.name
		}
	}
	return sources
}

// takeOver fits a logged plan to the running program, which may have been edited since. It always does so, because the plans of
// a Go job do not show whether the job was edited.
func (r *recovery) takeOver(p *ledger.Plan) {
	r.progress.Lookups = r.progress.Lookups.With(p) // the program that made the plan may have written rows with its tables
	tables := map[string]string{}
	maps.Copy(tables, r.progress.Lent)
	if p.Program == r.graph.program.digest {
		maps.Copy(tables, p.Tables)
	}
	p.Program, p.Tables, p.Resumed = r.graph.program.digest, tables, true
	marks := map[string]operators.Marks{}
	for _, op := range r.graph.operators {
		m, planned := p.Marks[op.id]
		if before := r.progress.Mark(op.id); !planned || m.Before != before {
			m = op.advance(before, windows.Beginning, p)
		}
		marks[op.id] = m
	}
	p.Marks = marks
}
