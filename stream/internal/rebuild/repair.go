package rebuild

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Repair is what a running pipeline still has to do once its state has been replaced. The engine merges the
// corrections into the first batch, and calls these methods at each start and around each batch.
type Repair struct {
	Ledger   *ledger.Ledger
	Progress *ledger.Progress // of the running pipeline
	Program  func() *Program  // outlines the running pipeline
	Log      *slog.Logger
	WaitFor  func(what string)

	abandoned *ledger.Rewind // a rewind whose batches have been taken back, until the current batch is done
	settled   bool           // the sinks know that the pipeline has caught up
	unsettled string         // why the pipeline has not caught up, as last logged
}

// Begin is called before a run starts from a checkpoint. It refuses a program other than the one that the pending corrections
// were made for.
func (r *Repair) Begin(ctx context.Context, c *ledger.Checkpoint) error {
	if c.Handover == nil {
		return nil
	}
	p := r.Program()
	for _, name := range slices.Sorted(maps.Keys(c.Corrections())) {
		switch o := p.output(name); {
		case o != nil && o.digest() == c.Corrections()[name].Digest:
		case c.Handover.IsRebuild():
			return fmt.Errorf("the sink %q is yet to be corrected after a rebuild, and this program writes other rows to it; "+
				"run the program that was rebuilt until it has done that, or rewind to batch %d", name, batchBeforeRebuild(c))
		default:
			return fmt.Errorf("the sink %q is yet to be corrected after a rewind, and this program writes other rows to it; "+
				"run the program that first followed the rewind until it has done that, or rewind again", name)
		}
	}
	if !c.Handover.IsRebuild() {
		return nil
	}
	return r.Ledger.HandOverRejected(ctx, c.Batch, c.Handover)
}

// OwesBatch reports whether a run needs a batch even without input. The first batch after a rewind corrects the sinks, and only
// a batch leads to a checkpoint that records that the pipeline has caught up.
func (r *Repair) OwesBatch() bool {
	return r.Progress.Rewound != nil || r.Progress.Reached.Input != nil
}

// undoers returns the outputs whose sinks can take back what an edit wrote.
func (p *Program) undoers() []*Output {
	return slices.DeleteFunc(slices.Clone(p.Outputs), func(o *Output) bool { return o.Sink.Undoer == nil || !o.Sink.Upserts })
}

// BeforeCommit takes back the batches that a rewind abandoned, and returns the kept checkpoints that remain. It is called only
// once the first batch after the rewind is computed. So a rewind to input that no longer exists changes nothing, and another
// rewind can replace it.
func (r *Repair) BeforeCommit(ctx context.Context, kept []ledger.Summary) (_ []ledger.Summary, err error) {
	if r.Progress.Rewound == nil {
		return kept, nil
	}
	from, to := r.Progress.Rewound.To, r.Progress.Batch
	kept, err = abandon(ctx, r.Ledger, kept, from, to)
	if err != nil {
		return kept, err
	}
	for _, o := range r.Program().undoers() {
		// The corrections replace all of a changing result, so its sink must not also restore the rows that it once deleted.
		if _, corrected := r.Progress.Corrections()[o.Name]; corrected && !r.Progress.Handover.IsRebuild() {
			continue
		}
		if err := o.Sink.Undoer.Undo(ctx, from, to); err != nil {
			return kept, fmt.Errorf("sink %s: %w", o.Name, err)
		}
	}
	r.abandoned, r.Progress.Rewound, r.settled = r.Progress.Rewound, nil, false
	return kept, nil
}

// AfterCommit is called after the commits of a batch. If a rewind went back past a rebuild, it removes the records that the
// rebuild rejected.
func (r *Repair) AfterCommit(ctx context.Context) error {
	abandoned := r.abandoned
	r.abandoned = nil
	if abandoned == nil || r.Progress.Handover.IsRebuild() {
		return nil
	}
	return r.Ledger.ForgetRebuilt(ctx, abandoned.To)
}

// abandon removes the checkpoints and the rejected records of the batches strictly between from and to, and returns the
// remaining checkpoints. The removed checkpoints rely on output that is about to be taken back, and the records will be read
// again.
func abandon(ctx context.Context, l *ledger.Ledger, kept []ledger.Summary, from, to int64) ([]ledger.Summary, error) {
	between := func(c ledger.Summary) bool { return c.Batch > from && c.Batch < to }
	err := l.CheckEpoch(ctx)
	for _, c := range kept {
		if between(c) && err == nil {
			err = l.Store.Remove(ctx, c.Name)
		}
	}
	if err == nil {
		err = l.Store.Sync(ctx, "checkpoints")
	}
	if err == nil {
		err = l.ForgetRejected(ctx, from+1, to)
	}
	return slices.DeleteFunc(kept, between), err
}

// Settle is called after a batch that left no backlog. If the pipeline has caught up, it tells the sinks, once. Blocked says
// that a source may have input that it could not offer.
func (r *Repair) Settle(ctx context.Context, blocked bool) error {
	if r.settled {
		return nil
	}
	p := r.Program()
	if blocked {
		r.logUnsettled(p, "some input is still being written, or cannot be reached")
		return nil
	}
	r.Progress.Reached = ledger.Reach{Closed: r.yetToClose(p)}
	if r.Progress.Reached.Closed != nil {
		r.logUnsettled(p, "some windows that were written before it have yet to close again")
		return nil
	}
	for _, o := range p.undoers() {
		r.WaitFor("the sink " + o.Name)
		if err := o.Sink.Undoer.Settle(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.Name, err)
		}
	}
	r.settled = true
	return nil
}

func (r *Repair) logUnsettled(p *Program, why string) {
	if reached := r.Progress.Reached; (reached.Input != nil || reached.Closed != nil) && len(p.undoers()) > 0 && why != r.unsettled {
		r.unsettled = why
		r.Log.Warn("rows that the rewind is to delete stay for now", "because", why)
	}
}

// yetToClose returns nil if every operator has closed again the windows that were written before a rewind. Otherwise, as when a
// quiet partition holds a watermark back, it returns the watermark that each operator must reach. Windows beyond the latest
// event time are not waited for, since only a drain or a wrong event time can have closed them.
func (r *Repair) yetToClose(p *Program) map[string]int64 {
	closed, open := r.Progress.Reached.Closed, map[string]int64{}
	for _, op := range p.Operators {
		if op.Closed == nil || len(closed) == 0 {
			continue
		}
		reached, same := closed[op.ID]
		if !same {
			reached = op.Closed(slices.Min(slices.Collect(maps.Values(closed))))
		}
		greatest := windows.Beginning
		for _, clock := range op.Clocks {
			greatest = max(greatest, r.Progress.Clock(clock).Greatest())
		}
		open[op.ID] = min(reached, op.Closed(greatest))
	}
	for id, reached := range open {
		if r.Progress.Mark(id).Closed < reached {
			return open
		}
	}
	return nil
}

// RewindEffects says what a rewind means for a program that goes on from it.
func RewindEffects(p *Program, c *ledger.Checkpoint) (effects ledger.Effects) {
	r := c.Rewound
	if r == nil {
		return nil
	}
	effects.Add(false, "the input since batch %d is read again, after a rewind", r.To)
	// A sink that has taken no notes cannot undo its rows, so it ends up right only if the same keys are written again.
	if r.Unnoted != "" && (r.Unnoted != p.Version || p.HasLookups) {
		for _, o := range p.undoers() {
			if !o.mirrorsResult() {
				effects.Add(true, "the sink %q can take rows back only as far as an edit, and batch %d is not where one was made; "+
					"it keeps those whose keys are not written again, now that the program or a lookup table may differ, "+
					"so remove them or rewind to the batch of an edit", o.Name, r.To)
			}
		}
	}
	if r.Unmirrored {
		effects.Add(true, "the pipeline was not stopped before the rewind, so a sink may keep rows that are not in its complete result; "+
			"empty it, and the next batch fills it")
	}
	otherKeys := slices.ContainsFunc(slices.Collect(maps.Keys(r.Builds)), func(build string) bool { return build != p.Version || p.HasLookups })
	advice := "go on once with --accept-changes and then rebuild this program"
	if p.Text == "" { // a rebuild cannot run the earlier code of a Go job
		advice = "remove them from the sink yourself, and pass --accept-changes"
	}
	for _, o := range p.Outputs {
		switch {
		// A sink of a changing result is corrected, or else refused when it is opened.
		case !o.Sink.Upserts || o.Sink.Undoer != nil || o.OnlyChanges || o.Redirected:
		case r.PastRebuild:
			effects.Add(true, "the rewind went back past a rebuild, whose rows stay in the sink %q; to replace them, %s", o.Name, advice)
		// The rewind itself has already asked about a sink that keeps replaced rows. For a complete result, the state has the
		// sink's keys.
		case otherKeys && !o.Sink.KeepsReplaced && !o.Deletes:
			effects.Add(true, "the rewind went back past batches of another program or lookup table, "+
				"and the sink %q keeps their rows whose keys are not written again; to delete them, %s", o.Name, advice)
		}
	}
	return effects
}

// AcceptRewindEffects notes in a checkpoint that the user has accepted the risks of its rewind, so that the next start does not
// ask again.
func AcceptRewindEffects(c *ledger.Checkpoint) {
	if r := c.Rewound; r != nil {
		r.Unnoted, r.Unmirrored, r.Builds, r.PastRebuild = "", false, nil, false
	}
}
