package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/state"
)

// history is the checkpoint to go on from, and the plans after it.
type history struct {
	checkpoint *checkpoint // nil in a new folder
	plans      []*plan

	name   string // of the checkpoint, as it was read
	passed error  // what is wrong with a later one, until the log has led past that
}

// readHistory starts over if a running driver cleans up beneath it.
func readHistory(ctx context.Context, store storage.Store) (history, error) {
	for {
		before, err := list(ctx, store, "checkpoints")
		if err != nil {
			return history{}, err
		}
		h, err := latestHistory(ctx, store, before)
		if after, failure := list(ctx, store, "checkpoints"); failure != nil {
			return history{}, failure
		} else if slices.Equal(before, after) {
			return h, err
		}
	}
}

func latestHistory(ctx context.Context, store storage.Store, checkpoints []string) (history, error) {
	since, err := lastEdit(ctx, store)
	switch {
	case err != nil:
		return history{}, err
	case len(checkpoints) == 0 && since == "":
		return history{}, checkNew(ctx, store)
	case len(checkpoints) == 0 || slices.Max(checkpoints) < since:
		return history{}, &storage.DamagedError{Path: store.Path("checkpoints"), Err: fmt.Errorf("its last file is missing, which is %s or a later one", since)}
	}
	h, err := historyAt(ctx, store, slices.Max(checkpoints))
	if _, damaged := errors.AsType[*storage.DamagedError](err); damaged && h.checkpoint == nil {
		h.passed = err
		return h.earlier(ctx, store, func(*checkpoint) bool { return true })
	}
	return h, err
}

// lastEdit returns the name of the earliest checkpoint that recovery may use, if there ever was one.
func lastEdit(ctx context.Context, store storage.Store) (string, error) {
	edits, err := list(ctx, store, "edits")
	if len(edits) == 0 {
		return "", err
	}
	name, _, _ := strings.Cut(slices.Max(edits), ".")
	return name, err
}

// earlier returns the latest history before h whose checkpoint is usable, and whose plans
// lead at least as far as h's checkpoint. If there is none, the error is h.passed.
func (h history) earlier(ctx context.Context, store storage.Store, usable func(*checkpoint) bool) (history, error) {
	since, err := lastEdit(ctx, store)
	names, failure := list(ctx, store, "checkpoints")
	if err := errors.Join(err, failure); err != nil {
		return history{}, errors.Join(h.passed, err)
	}
	for _, name := range slices.Backward(names) {
		if name < since || name >= h.name {
			continue
		}
		other, err := historyAt(ctx, store, name)
		if other.passed = h.passed; err == nil && usable(other.checkpoint) && other.planned() >= batchOf(h.name) {
			return other, nil
		}
	}
	return history{}, h.passed
}

// planned returns the last batch in the log.
func (h history) planned() int64 { return h.checkpoint.Batch + int64(len(h.plans)) }

func historyAt(ctx context.Context, store storage.Store, checkpoint string) (h history, err error) {
	h.name = checkpoint
	if h.checkpoint, err = readCheckpoint(ctx, store, "checkpoints/"+checkpoint); err != nil {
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
		if next := h.planned() + 1; batch != next {
			return h, fmt.Errorf("%w, or else a later file in %s is", storage.Missing(store, logName(next)), store.Path("checkpoints"))
		}
		p, err := readPlan(ctx, store, batch)
		if err != nil {
			return h, err
		}
		if p.Before == nil && len(h.plans) > 0 {
			return h, &storage.DamagedError{Path: store.Path(logName(batch)), Err: errors.New("it does not follow from the checkpoint and the entries before it")}
		}
		h.plans = append(h.plans, p)
	}
	return h, nil
}

var errMisfit = errors.New("it does not hold what its name says")

func readPlan(ctx context.Context, store storage.Store, batch int64) (*plan, error) {
	p, err := storage.GetJSON[plan](ctx, store, logName(batch))
	if err != nil {
		return nil, err
	}
	if p.Batch != batch || p.Partitions < 1 || p.Partitions > state.Groups {
		return nil, &storage.DamagedError{Path: store.Path(logName(batch)), Err: errMisfit}
	}
	return &p, nil
}

func readCheckpoint(ctx context.Context, store storage.Store, name string) (*checkpoint, error) {
	c, err := storage.GetJSON[checkpoint](ctx, store, name)
	if err != nil {
		return nil, err
	}
	if c.Batch != batchOf(name) || c.Positions == nil || c.Marks == nil || c.Tables == nil {
		return nil, &storage.DamagedError{Path: store.Path(name), Err: errMisfit}
	}
	return &c, nil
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
