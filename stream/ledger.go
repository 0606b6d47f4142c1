package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// ledger is one driver's hold on the checkpoint folder.
type ledger struct {
	store       storage.Store
	epoch       int64
	checkpoints int // how many this driver has written
}

// ErrFenced says that another driver has taken over the checkpoint folder.
var ErrFenced = errors.New("another driver has taken over the checkpoint")

func epochName(epoch int64) string { return fmt.Sprintf("epochs/%012d", epoch) }
func logName(batch int64) string   { return fmt.Sprintf("log/%012d", batch) }

// leadingNumber returns the epoch or batch that a stored file's name starts with.
func leadingNumber(name string) (int64, bool) {
	digits, _, _ := strings.Cut(name, "-")
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, err == nil && len(digits) == 12
}

// list leaves out files that are not ours, such as a file manager's.
func list(ctx context.Context, store storage.Store, folder string) ([]string, error) {
	names, err := store.List(ctx, folder)
	return slices.DeleteFunc(names, func(name string) bool {
		_, ours := leadingNumber(name)
		return !ours
	}), err
}

// claim takes the next epoch, which fences off every earlier driver.
func claim(ctx context.Context, store storage.Store) (*ledger, error) {
	l := &ledger{store: store}
	// Checkpoints are ordered by epoch, so the next must pass theirs even if epochs/ was lost.
	for _, folder := range []string{"epochs", "checkpoints"} {
		names, err := list(ctx, store, folder)
		if err != nil {
			return nil, err
		}
		if len(names) > 0 {
			last, _ := leadingNumber(names[len(names)-1])
			l.epoch = max(l.epoch, last)
		}
	}
	for {
		l.epoch++
		if err := storage.Put(ctx, store, epochName(l.epoch), nil); !errors.Is(err, fs.ErrExist) {
			return l, err
		}
	}
}

// checkEpoch fails once a later driver has claimed its epoch.
func (l *ledger) checkEpoch(ctx context.Context) error {
	f, err := l.store.Open(ctx, epochName(l.epoch+1))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("%w in %s", ErrFenced, l.store.Path("")), f.Close())
}

// append makes a plan durable, and returns the plan to run. That is another if the
// driver before got its own in just as it was fenced, and so never ran it.
func (l *ledger) append(ctx context.Context, p *plan) (*plan, error) {
	err := storage.PutJSON(ctx, l.store, logName(p.Batch), p)
	if fenced := l.checkEpoch(ctx); fenced != nil {
		return nil, fenced
	}
	if !errors.Is(err, fs.ErrExist) {
		return p, err
	}
	theirs, err := storage.GetJSON[*plan](ctx, l.store, logName(p.Batch))
	if err == nil && (theirs.Program != p.Program || theirs.Partitions != p.Partitions) {
		err = fmt.Errorf("the driver before this one planned batch %d as it was fenced off; start again to finish that batch", p.Batch)
	}
	return theirs, err
}

// history is the last checkpoint, and the plans after it.
type history struct {
	checkpoint *checkpoint // nil in a new folder
	plans      []*plan
}

// readHistory starts over if a running driver cleans up beneath it.
func readHistory(ctx context.Context, store storage.Store) (history, error) {
	for {
		before, err := list(ctx, store, "checkpoints")
		if err != nil {
			return history{}, err
		}
		h, err := historyFrom(ctx, store, before)
		if after, _ := list(ctx, store, "checkpoints"); slices.Equal(before, after) || ctx.Err() != nil {
			return h, err
		}
	}
}

func historyFrom(ctx context.Context, store storage.Store, checkpoints []string) (h history, err error) {
	if len(checkpoints) == 0 {
		return h, checkNew(ctx, store)
	}
	if h.checkpoint, err = storage.GetJSON[*checkpoint](ctx, store, "checkpoints/"+slices.Max(checkpoints)); err != nil {
		return h, err
	}
	names, err := list(ctx, store, "log")
	if err != nil {
		return h, err
	}
	for _, name := range names {
		batch, _ := leadingNumber(name)
		if batch <= h.checkpoint.Batch {
			continue
		}
		next := h.checkpoint.Batch + 1 + int64(len(h.plans))
		if batch != next {
			return h, &storage.DamagedError{Path: store.Path(logName(next)), Err: errors.New("it is missing")}
		}
		p, err := storage.GetJSON[*plan](ctx, store, logName(batch))
		if err != nil {
			return h, err
		}
		if p.Batch != batch || p.Before == nil && len(h.plans) > 0 {
			return h, &storage.DamagedError{Path: store.Path(logName(batch)), Err: errors.New("it does not follow from the checkpoint and the entries before it")}
		}
		h.plans = append(h.plans, p)
	}
	return h, nil
}

// checkNew tells a new folder from one that has lost its checkpoints.
func checkNew(ctx context.Context, store storage.Store) error {
	for _, folder := range []string{"log", "state", "tables", "rejected"} {
		if names, err := list(ctx, store, folder); err != nil {
			return err
		} else if len(names) > 0 {
			return &storage.DamagedError{Path: store.Path("checkpoints"), Err: fmt.Errorf("it is empty, though %s/ is not", folder)}
		}
	}
	return nil
}

// save stores a checkpoint, and returns its name. A driver's checkpoints sort after
// all of an earlier driver's, whenever those were written.
func (l *ledger) save(ctx context.Context, c *checkpoint) (string, error) {
	l.checkpoints++
	name := fmt.Sprintf("checkpoints/%012d-%012d-%012d", l.epoch, l.checkpoints, c.Batch)
	return name, storage.PutJSON(ctx, l.store, name, c)
}

// lastBatch returns the last that was planned, from the names of files that may be damaged.
func (l *ledger) lastBatch(ctx context.Context) (last int64, err error) {
	// In this order, since a checkpoint is written before the entries that it replaces are removed.
	for _, folder := range []string{"log", "checkpoints"} {
		names, err := list(ctx, l.store, folder)
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			batch, _ := leadingNumber(name[len(name)-12:])
			last = max(last, batch)
		}
	}
	return last, nil
}

// needs is what must stay in the checkpoint folder.
type needs struct {
	files      map[string]bool
	log, input int64 // the entries after these batches
}

// clean removes the rest. It lists before it checks the epoch, so that it never sees a later
// driver's files.
func (l *ledger) clean(ctx context.Context, needed needs) error {
	var old []string
	for _, folder := range []string{"checkpoints", "log", "input", "state", "tables"} {
		names, err := list(ctx, l.store, folder)
		if err != nil {
			return err
		}
		for _, name := range names {
			n, _ := leadingNumber(name)
			pending := folder == "log" && n > needed.log || folder == "input" && n > needed.input
			if name := path.Join(folder, name); !needed.files[name] && !pending {
				old = append(old, name)
			}
		}
	}
	err := l.checkEpoch(ctx)
	for i := 0; i < len(old) && err == nil; i++ {
		err = l.store.Remove(ctx, old[i])
	}
	return err
}
