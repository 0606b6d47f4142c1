package engine

import (
	"context"
	"errors"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/ledger"
)

// folder is the driver's view of the checkpoint folder that it has claimed. The programs from before and after an edit share
// it.
type folder struct {
	*ledger.Ledger
	ledger.History                  // as it is on disk
	kept           []ledger.Summary // oldest first
	appended       bool             // this driver has logged a plan
}

// claimFolder fences off earlier drivers, and reads where they left off.
func claimFolder(ctx context.Context, store storage.Store) (*folder, error) {
	l, err := ledger.Claim(ctx, store)
	if err != nil {
		return nil, err
	}
	h, err := ledger.ReadHistory(ctx, store)
	f := &folder{Ledger: l, History: h}
	if err == nil && len(h.Plans) > 0 {
		// The driver before may have died between writing the last plan and syncing it.
		err = l.Store.Sync(ctx, "log")
	}
	if err == nil {
		f.kept, err = ledger.Summaries(ctx, l.Store)
	}
	return f, err
}

// announce tells the user where the run starts.
func (f *folder) announce(options *Options) {
	if f.Checkpoint == nil {
		options.Log.Info("starting afresh", "checkpoint", f.Store.Path(""))
		options.OnStart(0)
		return
	}
	options.Log.Info("resuming", "checkpoint", f.Store.Path(""), "batch", f.Checkpoint.Batch, "replay", len(f.Plans))
	options.OnStart(f.Checkpoint.Batch)
}

// unfinished returns the text of the earlier program that must finish the batches after the checkpoint. It returns nil if the
// program with the given text is to run them.
func (f *folder) unfinished(ctx context.Context, text string) (*string, error) {
	if len(f.Plans) == 0 || f.Checkpoint.Program == ledger.Digest(text) {
		return nil, nil
	}
	return f.unfinishedBy(ctx)
}

// unfinishedBy returns the text of the checkpoint's program, or nil if the unfinished batch is left to an edited program.
func (f *folder) unfinishedBy(ctx context.Context) (*string, error) {
	// A batch that was given up may never finish under the earlier program, and the edit may be the fix.
	if givenUp, err := f.RaisedAfter(ctx, ledger.GivenUp, f.Checkpoint.Batch); err != nil || givenUp && len(f.Plans) == 1 {
		return nil, err
	}
	old, err := storage.Get(ctx, f.Store, ledger.ProgramName(f.Checkpoint.Program))
	return new(string(old)), err
}

// logPlan makes a plan durable, and returns the plan to run, as [ledger.Ledger.Append] does.
func (f *folder) logPlan(ctx context.Context, p *ledger.Plan) (*ledger.Plan, error) {
	logged, err := f.Append(ctx, p)
	f.appended = f.appended || err == nil
	return logged, err
}

// flagDamage returns the failure of a batch, and flags the batch if it met a damaged file. The next start then verifies all of
// the state, and so can go back to an earlier checkpoint. Without the flag, a start reads only part of a large state.
func (f *folder) flagDamage(ctx context.Context, batch int64, failure error) error {
	if _, damaged := errors.AsType[*storage.DamagedError](failure); damaged {
		return errors.Join(failure, f.Raise(ctx, ledger.Damaged, batch))
	}
	return failure
}

func (f *folder) verifyIfFlagged(ctx context.Context) error {
	raised, err := f.RaisedAfter(ctx, ledger.Damaged, f.Checkpoint.Batch)
	if err != nil || !raised {
		return err
	}
	for _, stored := range f.Checkpoint.State {
		if err := format1.Readable(stored.Snapshot).Verify(ctx, f.Store); err != nil {
			return err
		}
	}
	return nil
}

// boundRejected enforces the limit on rejected/. It measures the folder only once the running estimate of its size has reached
// the given number of bytes.
func (f *folder) boundRejected(ctx context.Context, progress *ledger.Progress, options *Options, estimate int64) error {
	if progress.RejectedBytes < estimate {
		return nil
	}
	kept, err := f.BoundRejected(ctx, progress.Batch, options.RejectedBytes, options.DropRejected)
	if err == nil {
		progress.RejectedBytes = kept
	}
	return err
}
