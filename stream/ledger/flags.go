package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/storage"
)

// A Flag tells the next driver why a batch was not finished.
type Flag string

// The flags.
const (
	GivenUp Flag = "given-up" // it was cancelled as the pipeline stopped
	Damaged Flag = "damaged"  // it met a damaged file
)

func (f Flag) name(batch int64) string { return fmt.Sprintf("flags/%012d-%s", batch, f) }

// Raise flags a batch. The flag is removed once a checkpoint is past that batch.
func (l *Ledger) Raise(ctx context.Context, f Flag, batch int64) error {
	return storage.Ensure(ctx, l.Store, f.name(batch), nil)
}

// RaisedAfter reports whether any batch after the given one has the flag.
func (l *Ledger) RaisedAfter(ctx context.Context, f Flag, batch int64) (bool, error) {
	names, err := list(ctx, l.Store, "flags")
	return slices.ContainsFunc(names, func(name string) bool {
		flagged, _ := leadingNumber(name)
		return flagged > batch && "flags/"+name == f.name(flagged)
	}), err
}
