package rebuild

import (
	"context"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/internal/correction"
	"github.com/streamd/streamd/stream/ledger"
)

// A swap says where to find the stale rows, which the sinks have from the state that is replaced.
type swap struct {
	program  *Program       // the program that is to run
	earlier  []Pass         // the finished passes that recorded the rows of earlier programs
	held     Pass           // the pass that will record the results in the replaced state
	replaced ledger.History // the replaced state, and the later batches that reached the sinks
}

// swapIn adds the stale rows to the corrections in a checkpoint's handover, and has the pipeline go on from that checkpoint.
func (d *Driver) swapIn(ctx context.Context, l *ledger.Ledger, c *ledger.Checkpoint, s swap) error {
	if len(s.held.Tables) > 0 {
		if err := d.Engine.RecordHeld(ctx, s.held, l, s.replaced); err != nil {
			return err
		}
	}
	for name, owed := range c.Corrections() {
		for _, pass := range append(slices.Clone(s.earlier), s.held) {
			if pass.Tables[name] == nil {
				continue
			}
			stale, err := correction.Recorded(ctx, pass.Folder(d.Store), name, "")
			if err != nil {
				return err
			}
			owed.Stale = append(owed.Stale, stale...)
		}
		c.Handover.Corrections[name] = owed
		if s.program.output(name).CanRefill { // its fresh rows come from the new state
			c.Unfilled = sets.Union(c.Unfilled, []string{name})
		}
	}
	return l.Restart(ctx, c, d.Now())
}
