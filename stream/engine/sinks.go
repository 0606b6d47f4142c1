package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// sinkSet is a pipeline's sinks, as the driver opens them and commits to them.
type sinkSet struct {
	pipeline *Pipeline
	folder   *folder
	progress *ledger.Progress
	watchdog *watchdog
	repair   *rebuild.Repair
}

func newSinkSet(p *Pipeline, f *folder, progress *ledger.Progress, dog *watchdog) *sinkSet {
	outline := func() *rebuild.Program { return p.outline }
	repair := &rebuild.Repair{Ledger: f.Ledger, Progress: progress, Program: outline, Log: p.options.Log, WaitFor: dog.waitFor}
	return &sinkSet{pipeline: p, folder: f, progress: progress, watchdog: dog, repair: repair}
}

// openAll opens each sink, which checks its markers against the log.
func (set *sinkSet) openAll(ctx context.Context) error {
	planned := set.folder.Planned()
	done := max(set.folder.Checkpoint.Batch, planned-1) // only the last logged batch can be in doubt
	from := connector.Resume{Done: done, Planned: planned, Share: set.pipeline.options.ShareSink}
	positions := set.folder.Checkpoint.Outputs
	if len(set.folder.Plans) > 1 {
		positions = set.folder.Plans[len(set.folder.Plans)-1].Before.Outputs
	}
	for _, o := range set.pipeline.sinks() {
		from.Position = positions[o.name]
		if slices.Contains(set.progress.Unfilled, o.name) {
			from.Position = ""
		}
		if err := set.open(ctx, o, from); errors.Is(err, connector.ErrSinkAhead) {
			return fmt.Errorf("%w. If this is the newest checkpoint, it has lost %s or the last file in %s",
				err, set.folder.Store.Path(ledger.LogName(from.Planned+1)), set.folder.Store.Path("checkpoints"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (set *sinkSet) open(ctx context.Context, o *output, from connector.Resume) error {
	if err := set.folder.CheckEpoch(ctx); err != nil {
		return err
	}
	set.watchdog.waitFor("the sink " + o.name)
	if err := o.sink.Open(ctx, o.describe(identity{set.folder.Checkpoint.Pipeline, set.folder.Epoch}), from); err != nil {
		return fmt.Errorf("sink %s: %w", o.name, err)
	}
	return nil
}

// commit publishes a batch of one output.
func (set *sinkSet) commit(ctx context.Context, o *output, batch int64, partitions []written) error {
	if u := o.properties.Undoer; u != nil {
		u.Edited(ledger.Edits(set.folder.kept))
	}
	receipts := make([][]byte, len(partitions))
	for p, w := range partitions {
		receipts[p] = w.Receipt
	}
	return o.sink.Commit(ctx, batch, receipts)
}

// poll reports the failures of the sinks' background work when there is no batch that would meet them.
func (set *sinkSet) poll(ctx context.Context) error {
	for _, o := range set.pipeline.sinks() {
		if o.properties.Poll == nil {
			continue
		}
		set.watchdog.waitFor("the sink " + o.name)
		if err := o.properties.Poll(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	return nil
}

// flush makes all committed rows visible.
func (set *sinkSet) flush(ctx context.Context) error {
	for _, o := range set.pipeline.sinks() {
		set.watchdog.waitFor("the sink " + o.name)
		if err := o.sink.Flush(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	return nil
}
