package rebuild

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Rewind takes a pipeline's state and its sources' positions back to the last kept checkpoint that early accepts, and returns
// that checkpoint. It has no program, so it leaves the sinks to the next run, which calls [Driver.FinishRewind].
func Rewind(ctx context.Context, store storage.Store, early func(ledger.Summary) bool, acceptDuplicates bool, now time.Time) (to ledger.Summary, err error) {
	// These checks come first, so that a refused rewind does not fence off a running driver.
	to, kept, err := ledger.Choose(ctx, store, early)
	if err != nil {
		return to, err
	}
	for i, c := range kept {
		if ranSince := c.Batch > to.Batch || i == len(kept)-1; ranSince && len(c.Appending) > 0 && !acceptDuplicates {
			return to, fmt.Errorf("this goes back to the checkpoint of batch %d, taken at %s. %s does not overwrite rows by key, "+
				"so it would get a second time all that was written since then; remove those rows from it, and pass --accept-duplicates",
				to.Batch, to.Time.Format(time.RFC3339), c.Appending[0])
		}
	}

	l, err := ledger.Claim(ctx, store)
	if err != nil {
		return to, err
	}
	to, c, err := revisit(ctx, l, early)
	if err != nil {
		return to, err
	}
	return to, l.Restart(ctx, c, now)
}

// FinishRewind prepares the correction of the keyed sinks of changing results, for a history that [AwaitsCorrection]. The caller
// must read the history again afterwards. If the replaced state does not have a sink's result, the run refuses that sink when it opens it.
func (d *Driver) FinishRewind(ctx context.Context, l *ledger.Ledger, h ledger.History) error {
	d.WaitFor(sinksWait)
	p, err := d.Engine.Outline(d.Text, h.Checkpoint)
	if err != nil {
		return err
	}
	defer p.Close()
	if !slices.ContainsFunc(p.Outputs, (*Output).mirrorsResult) && h.Checkpoint.Handover == nil {
		return nil
	}
	c, before := h.Checkpoint, h.Checkpoint.Handover
	s, err := d.surveyRewind(ctx, p, c)
	if err == nil && !isSameHandover(before, c.Handover) { // so that repeated failed starts record the rows only once
		err = d.swapIn(ctx, l, c, s)
	}
	switch {
	case err == nil || isInterrupted(ctx, err):
		return err
	case before != nil: // an earlier start has recorded the rows, and may since have removed the state that they came from
		d.Log.Warn("the sinks will be corrected from the rows that an earlier start recorded", "because", err)
		return l.CheckEpoch(ctx)
	}
	return l.Cause(ctx, fmt.Errorf("cannot find the rows that were written after batch %d, which the rewind went back to: %w. "+
		"If that cannot be fixed, give each changing result an empty table or topic, and the next batch writes the whole result", c.Rewound.To, err))
}

// isSameHandover reports whether two handovers after one rewind take the same batches back from the same outputs. Either may be nil.
func isSameHandover(a, b *ledger.Handover) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Through == b.Through && maps.EqualFunc(a.Corrections, b.Corrections, func(x, y ledger.Correction) bool { return x.Digest == y.Digest })
}

// ReviewRewind gives a history's checkpoint the handover that FinishRewind would, but records no rows and stores nothing.
func (d *Driver) ReviewRewind(ctx context.Context, p *Program, h ledger.History) {
	if !AwaitsCorrection(h) {
		return
	}
	before := h.Checkpoint.Handover
	if _, err := d.surveyRewind(ctx, p, h.Checkpoint); err != nil {
		h.Checkpoint.Handover = before
	}
}

// AwaitsCorrection reports whether a history ends in a rewind, from a state whose results are known to be in the sinks.
func AwaitsCorrection(h ledger.History) bool {
	c := h.Checkpoint
	return c != nil && c.Rewound != nil && c.Rewound.From.Checkpoint != "" && len(h.Plans) == 0 && !c.Handover.IsRebuild()
}

// mirrorsResult reports whether the output keeps a keyed sink equal to a changing result that is all in the state.
func (o *Output) mirrorsResult() bool { return o.CanRefill && o.Deletes && o.Table().Keyed }

// isUndoneWithOthers reports whether an output shares its table with another output whose sink undoes the rewind itself. That
// undo restores the rows of both outputs.
func (p *Program) isUndoneWithOthers(o *Output) bool {
	return slices.ContainsFunc(p.undoers(), func(other *Output) bool {
		return !other.mirrorsResult() && other.Sink.Location != "" && other.Sink.Location == o.Sink.Location
	})
}

// surveyRewind gives a rewound checkpoint a handover, for the sinks that hold a later result than its state does.
func (d *Driver) surveyRewind(ctx context.Context, p *Program, c *ledger.Checkpoint) (swap, error) {
	s := swap{program: p}
	c.Handover = nil
	var ahead []*Output
	for _, o := range p.Outputs {
		if !o.mirrorsResult() || p.isUndoneWithOthers(o) {
			continue
		}
		holds, err := o.holdsAfter(ctx, c, o.Name, c.Rewound.To)
		if err != nil {
			return s, err
		}
		if holds {
			ahead = append(ahead, o)
		}
	}
	if ahead == nil {
		return s, nil
	}

	var err error
	s.replaced, err = d.published(ctx, c.Rewound.From, ahead)
	if err != nil {
		return s, err
	}
	from := s.replaced.Checkpoint
	earlier, err := d.stored(ctx, from.Program, from)
	if err != nil {
		return s, err
	}
	if len(s.replaced.Plans) > 0 && earlier.Version != from.Build {
		return s, fmt.Errorf("no checkpoint covers batch %d, and the code or the variables that ran it have changed", s.replaced.Planned())
	}
	held, corrections := tables{}, map[string]ledger.Correction{}
	for _, o := range ahead {
		if was := o.formerly(earlier); was == nil || !o.canTakeBack(was) || !was.isHeld() {
			continue
		}
		strays, err := o.mayHoldStrays(ctx, from, ahead, c.Rewound.To)
		if err != nil {
			return s, err
		}
		if !strays {
			held[o.Name] = o.Table()
			corrections[o.Name] = ledger.Correction{Digest: o.digest()}
		}
	}
	if len(held) == 0 {
		return s, nil
	}
	part, err := ledger.RebuildPart(ctx, d.Store, rand.Text())
	s.held = earlier.earlierPass(held, part, from)
	c.Handover = &ledger.Handover{Corrections: corrections, Through: s.replaced.Planned()}
	return s, err
}

// mayHoldStrays reports whether the output's sink may have keys that are not in the state from before the rewind. It may if the
// sink has lost commits, which may have deleted keys. It also may if an output that will not be corrected has written to the
// sink after the given batch.
func (o *Output) mayHoldStrays(ctx context.Context, left *ledger.Checkpoint, corrected []*Output, batch int64) (bool, error) {
	if o.Sink.CheckResume == nil {
		return false, nil
	}
	from := connector.Resume{Done: left.Batch, Planned: left.Batch, Share: true, Position: left.Outputs[o.Name]}
	if err := o.Sink.CheckResume(ctx, OfNextDriver(o.Output, left), from); errors.Is(err, connector.ErrSinkBehind) {
		return true, nil
	} else if err != nil && !errors.Is(err, connector.ErrSinkAhead) {
		return false, fmt.Errorf("sink %s: %w", o.Name, err)
	}
	for _, name := range left.SinksSoFar() {
		if slices.ContainsFunc(corrected, func(other *Output) bool { return other.Name == name }) {
			continue
		}
		if holds, err := o.holdsAfter(ctx, left, name, batch); err != nil || holds {
			return holds, err
		}
	}
	return false, nil
}

// published returns the latest checkpoint from before a rewind, and the later plans whose rows the given outputs' sinks may
// have.
func (d *Driver) published(ctx context.Context, left ledger.Point, outputs []*Output) (h ledger.History, err error) {
	h.Checkpoint, err = ledger.ReadCheckpoint(ctx, d.Store, left.Checkpoint)
	if err != nil {
		return h, err
	}
	// The last batch may be the one on which a bad deploy fails, so it runs again only if it has to.
	last := left.Planned - 1
	for _, o := range outputs {
		holds, err := o.holdsAfter(ctx, h.Checkpoint, o.Name, last)
		if err != nil {
			return h, err
		}
		if holds {
			last = left.Planned
			break
		}
	}
	for h.Planned() < last {
		plan, err := ledger.ReadPlan(ctx, d.Store, h.Planned()+1)
		if err != nil {
			return h, err
		}
		if plan.Retry != nil || plan.Corrections != nil || plan.Program != h.Checkpoint.Program {
			return h, fmt.Errorf("no checkpoint covers batch %d, which was a retry or a correction, or was planned by another program", plan.Batch)
		}
		h.Plans = append(h.Plans, plan)
	}
	return h, nil
}
