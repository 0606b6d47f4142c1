package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// A sink that gets only the changes of a result is right only if it already holds the result that the changes apply to. That is
// not so if the sink is new or has moved, if its query was edited, or if a rewind cannot correct it. Such a sink must be empty,
// and one batch then fills it from the state.

// DescribeResult gives an output of changes a digest of how its rows are computed and where they go, so that an edit is noticed.
func (p *Pipeline) DescribeResult(output, digest string) { p.Remember(resultMemo(output), digest) }

func resultMemo(output string) string { return "result in " + output }

// isEdited reports whether an output of changes has another query or destination than it had under the checkpoint's program.
func (p *Pipeline) isEdited(o *output, c *ledger.Checkpoint) bool {
	_, known := c.Sinks[o.name]
	return known && o.netted && c.Memos[resultMemo(o.name)] != p.memos[resultMemo(o.name)]
}

// goneSinks names the checkpoint's sinks that the pipeline no longer has. A new sink may be one of them under another name.
func (p *Pipeline) goneSinks(c *ledger.Checkpoint) []string {
	return sets.Without(slices.Sorted(maps.Keys(c.Sinks)), slices.Collect(maps.Keys(p.sinkSources())))
}

// canRefill reports whether the state has all of a changing result.
func (o *output) canRefill() bool { return o.netted && !o.forgets && len(o.direct) == 0 }

// whole returns a flow's RDD for a sink that is empty. The RDD has the whole result from before the batch, followed by the
// batch's changes.
func whole[C any](f *Flow[C], b *Batch) *rdd.RDD[C] {
	b.refilling = true
	defer func() { b.refilling = false }()
	return f.at(b)
}

// heldResult gives the result that some state holds.
func heldResult[C any](holder operators.ResultHolder[C], held *rdd.RDD[operators.State]) *rdd.RDD[C] {
	return rdd.Transform(held, "held result", func(t *rdd.Task, in rdd.Partition[operators.State], emit rdd.Emit[C]) error {
		return in.Each(func(s operators.State) error {
			_, err := s.Update(t.Context(), func(_ int, stored *state.Group) ([]byte, error) { return nil, holder.ScanResult(stored, emit) })
			return err
		})
	})
}

const newPipelineAdvice = "run the query as a pipeline of its own, with a new checkpoint and an empty sink"

// checkEditedResults refuses the edits after which a sink could not be filled again. That includes every edit of a sink of
// envelopes, since its consumer may still hold the old result.
func (p *Pipeline) checkEditedResults(c *ledger.Checkpoint) error {
	for _, o := range p.sinks() {
		if c.Batch == 0 || !p.isEdited(o, c) || o.canRefill() && o.deletes {
			continue
		}
		advice := p.rebuildAdvice(c)
		if o.canRefill() {
			advice = "write it to a new sink with another name, which gets the whole result, or " + advice
		}
		return fmt.Errorf("the pipeline no longer fits its checkpoint: the query, key, table or topic of the sink %q has changed, and the rows that "+
			"the old one wrote would be wrong for good. Undo the change, or %s", o.name, advice)
	}
	return nil
}

// refills lists the effects on the new or edited sinks of changing results.
func (p *Pipeline) refills(c *ledger.Checkpoint) (all ledger.Effects) {
	for _, o := range p.sinks() {
		_, known := c.Sinks[o.name]
		kept := slices.ContainsFunc(o.operators, func(op *operator) bool { return op.Retracts && op.goesOn(c) })
		switch {
		case c.Batch == 0:
		case p.isEdited(o, c):
			all.Add(true, "the query, key, table or topic of the sink %q has changed, so without a rebuild it must be a new, empty table or topic", o.name)
		case !known && kept && o.canRefill():
			all.Add(len(p.goneSinks(c)) > 0, "the sink %q is new, and gets the whole result", o.name)
		case !known && kept:
			all.Add(true, "the sink %q is new, and lacks each row of the result until that row changes", o.name)
		}
	}
	return all
}

// findUnfilled notes the sinks that the next batch must fill, and refuses a sink whose rows do not match the state.
func (set *sinkSet) findUnfilled(ctx context.Context) error {
	check := resultCheck{set.pipeline, set.folder.Checkpoint, len(set.folder.Plans) > 0, set.open}
	for _, o := range set.pipeline.sinks() {
		unfilled, err := check.isUnfilled(ctx, o)
		if err != nil {
			return err
		}
		if unfilled && !slices.Contains(set.progress.Unfilled, o.name) {
			set.progress.Unfilled = append(slices.Clip(set.progress.Unfilled), o.name)
		}
	}
	return nil
}

// resultCheck compares what sinks hold with the results that a checkpoint has.
type resultCheck struct {
	pipeline   *Pipeline
	checkpoint *ledger.Checkpoint
	pending    bool // the log has batches after the checkpoint
	// resume opens a sink. In a check, it only reports whether opening would fail.
	resume func(context.Context, *output, connector.Resume) error
}

// isUnfilled reports whether the next batch is to fill a sink. It fails if the sink holds another result.
func (r resultCheck) isUnfilled(ctx context.Context, o *output) (bool, error) {
	c := r.checkpoint
	_, known := c.Sinks[o.name]
	switch {
	case c.Batch == 0 || !o.netted:
	case !known && o.canRefill() || r.pipeline.isEdited(o, c):
		return true, r.checkEmpty(ctx, o)
	case c.Rewound != nil && !r.pending && o.deletes:
		return r.checkRewound(ctx, o)
	}
	return false, nil
}

// checkEmpty refuses a sink that has rows of this pipeline, under its own name or a former one. A keyed sink that was only
// renamed is accepted, since its rows are right and can be upserted again.
func (r resultCheck) checkEmpty(ctx context.Context, o *output) error {
	c := r.checkpoint
	names := slices.DeleteFunc(r.pipeline.goneSinks(c), func(gone string) bool {
		return o.deletes && c.Rewound == nil && c.Memos[resultMemo(gone)] == r.pipeline.memos[resultMemo(o.name)]
	})
	for _, name := range append(names, o.name) {
		named := *o
		named.name = name
		holds, err := r.holdsAfter(ctx, &named, 0)
		if err != nil {
			return err
		}
		if holds {
			return fmt.Errorf("%w. If the edit starts a state empty, that result lacks all the earlier input. Or %s",
				staleSinkError(o, "an earlier program wrote"), r.pipeline.rebuildAdvice(c))
		}
	}
	return nil
}

// checkRewound refuses a sink that has rows which a rewind neither keeps nor corrects, and reports whether it is to be filled.
func (r resultCheck) checkRewound(ctx context.Context, o *output) (unfilled bool, err error) {
	c := r.checkpoint
	to, last := c.Rewound.To, c.Rewound.To
	if _, corrected := c.Corrections()[o.name]; corrected {
		last = max(to, c.Handover.Through)
	}
	ahead, err := r.holdsAfter(ctx, o, last)
	if ahead {
		stale := staleSinkError(o, fmt.Sprintf("were written after batch %d, which the rewind went back to", to))
		err = fmt.Errorf("%w. Or rewind to the last batch, which undoes the rewind", stale)
	}
	if err != nil || !o.canRefill() {
		return false, err
	}
	holds, err := r.holdsAfter(ctx, o, 0)
	return err == nil && !holds, err
}

func (r resultCheck) holdsAfter(ctx context.Context, o *output, batch int64) (bool, error) {
	return rebuild.HoldsAfter(batch, func(from connector.Resume) error { return r.resume(ctx, o, from) })
}

func staleSinkError(o *output, whose string) error {
	advice := newPipelineAdvice
	if o.canRefill() {
		advice = "drop its table or give it a new table or topic, and the next batch writes the whole result"
	}
	return fmt.Errorf("the sink %q has rows that %s, and some would be wrong for good, since it gets only the rows that change; %s",
		o.name, whose, advice)
}
