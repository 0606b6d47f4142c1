package ledger

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

// A hold is an empty file in a rebuild's part, named by the second at which it expires. Until then the pipeline's driver makes
// the servers of its subscriptions keep their input. Like the rest of the part, a hold counts only until the next edit or
// rewind.
const holdFolder = "holds"

// Hold stores a hold, and removes the part's earlier ones.
func (p Part) Hold(ctx context.Context, until time.Time) error {
	name := holdName(until)
	earlier, err := p.List(ctx, holdFolder)
	if err == nil {
		err = storage.Ensure(ctx, p, holdFolder+"/"+name, nil)
	}
	for _, old := range earlier {
		if err == nil && old < name {
			err = p.Remove(ctx, holdFolder+"/"+old)
		}
	}
	return err
}

func holdName(until time.Time) string { return fmt.Sprintf("%012d", until.Unix()) }

// IsHeld reports whether some rebuild has a hold on a checkpoint folder.
func IsHeld(ctx context.Context, store storage.Store, now time.Time) (bool, error) {
	names, err := store.List(ctx, rebuildFolder)
	for _, name := range names {
		if _, until, isHold := strings.Cut(name, "."+holdFolder+"."); !isHold || until <= holdName(now) {
			continue
		}
		if stamp, err := editStamp(ctx, store); err != nil || strings.HasPrefix(name, stamp) {
			return true, err
		}
	}
	return false, err
}
