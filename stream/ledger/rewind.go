package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamd/streamd/internal/storage"
)

// Revisit returns the checkpoint that a rewind goes on from, marked as rewound: the last that is early enough, as it was before
// any edit that came after its batch. A source that was added later is where it first started.
func (l *Ledger) Revisit(ctx context.Context, early func(Summary) bool) (Summary, *Checkpoint, error) {
	to, err := Choose(ctx, l.Store, early)
	if err != nil {
		return to, nil, err
	}
	all, err := Summaries(ctx, l.Store)
	var c *Checkpoint
	for _, s := range all {
		if s.Batch < to.Batch {
			continue
		}
		later, err := ReadCheckpoint(ctx, l.Store, s.Name)
		if err != nil {
			return to, nil, err
		}
		if c == nil {
			to, c = s, later
		}
		for source, position := range later.Positions {
			if _, known := c.Positions[source]; !known {
				c.Positions[source] = position
			}
		}
	}
	if c == nil {
		return to, nil, cmp.Or(err, storage.Missing(l.Store, to.Name))
	}
	if c.Rewound == nil { // or else no batch has run since an earlier rewind, which still holds
		if c.Rewound = (&Rewind{To: c.Batch}); !slices.Contains(Edits(all), c.Batch) {
			c.Rewound.Unnoted = c.Build
		}
	}
	return to, c, err
}

// Abandon removes the checkpoints and the rejected records of the batches between two, and returns the
// checkpoints that are left. Those count on output that is about to be taken back, and these will come again.
func (l *Ledger) Abandon(ctx context.Context, kept []Summary, from, to int64) ([]Summary, error) {
	between := func(c Summary) bool { return c.Batch > from && c.Batch < to }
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
