package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/state"
)

// History is the checkpoint to go on from, and the plans after it.
type History struct {
	Checkpoint *Checkpoint // nil in a new folder
	Plans      []*Plan

	Name   string // the checkpoint's file name, without its folder
	Passed error  // why a later checkpoint was passed over; nil once the replay has got past it
}

// ReadHistory returns the checkpoint and the plans from which a run would start. It reads them again if a running driver adds
// or removes checkpoints meanwhile.
func ReadHistory(ctx context.Context, store storage.Store) (History, error) {
	for {
		before, err := list(ctx, store, "checkpoints")
		if err != nil {
			return History{}, err
		}
		h, err := latestHistory(ctx, store, before)
		if after, failure := list(ctx, store, "checkpoints"); failure != nil {
			return History{}, failure
		} else if slices.Equal(before, after) {
			return h, err
		}
	}
}

func latestHistory(ctx context.Context, store storage.Store, checkpoints []string) (History, error) {
	since, err := lastEdit(ctx, store)
	switch {
	case err != nil:
		return History{}, err
	case len(checkpoints) == 0 && since == "":
		return History{}, checkNew(ctx, store)
	case len(checkpoints) == 0 || slices.Max(checkpoints) < since:
		missing := fmt.Errorf("its last file is missing, which is %s or a later one", since)
		return History{}, &storage.DamagedError{Path: store.Path("checkpoints"), Err: missing}
	}
	h, err := historyAt(ctx, store, slices.Max(checkpoints))
	if _, damaged := errors.AsType[*storage.DamagedError](err); damaged && h.Checkpoint == nil {
		h.Passed = err
		return h.Earlier(ctx, store, func(*Checkpoint) bool { return true })
	}
	return h, err
}

// lastEdit returns the name of the first checkpoint after the last edit, which is the earliest that recovery may use. It is
// empty in a new folder.
func lastEdit(ctx context.Context, store storage.Store) (string, error) {
	edits, err := list(ctx, store, "edits")
	if len(edits) == 0 {
		return "", err
	}
	name, _, _ := strings.Cut(slices.Max(edits), ".")
	return name, err
}

// Earlier returns the latest history before h whose checkpoint is usable, and whose plans
// lead at least as far as h's checkpoint. If there is none, the error is h.Passed.
func (h History) Earlier(ctx context.Context, store storage.Store, usable func(*Checkpoint) bool) (History, error) {
	since, err := lastEdit(ctx, store)
	names, failure := list(ctx, store, "checkpoints")
	if err := errors.Join(err, failure); err != nil {
		return History{}, errors.Join(h.Passed, err)
	}
	for _, name := range slices.Backward(names) {
		if name < since || name >= h.Name {
			continue
		}
		other, err := historyAt(ctx, store, name)
		other.Passed = h.Passed
		if err == nil && usable(other.Checkpoint) && other.Planned() >= batchOf(h.Name) {
			return other, nil
		}
	}
	return History{}, h.Passed
}

// Planned returns the last batch in the log.
func (h History) Planned() int64 { return h.Checkpoint.Batch + int64(len(h.Plans)) }

func historyAt(ctx context.Context, store storage.Store, checkpoint string) (h History, err error) {
	h.Name = checkpoint
	h.Checkpoint, err = ReadCheckpoint(ctx, store, "checkpoints/"+checkpoint)
	if err != nil {
		return h, err
	}
	names, err := list(ctx, store, "log")
	if err != nil {
		return h, err
	}
	for _, name := range names {
		batch, _ := leadingNumber(name)
		if batch <= h.Checkpoint.Batch {
			continue
		}
		if next := h.Planned() + 1; batch != next {
			return h, fmt.Errorf("%w, or else a later file in %s is", storage.Missing(store, LogName(next)), store.Path("checkpoints"))
		}
		p, err := ReadPlan(ctx, store, batch)
		if err != nil {
			return h, err
		}
		if p.Before == nil && len(h.Plans) > 0 {
			gap := errors.New("it does not follow from the checkpoint and the entries before it")
			return h, &storage.DamagedError{Path: store.Path(LogName(batch)), Err: gap}
		}
		h.Plans = append(h.Plans, p)
	}
	return h, nil
}

var errMisfit = errors.New("it does not hold what its name says")

// ReadPlan reads an entry of the log.
func ReadPlan(ctx context.Context, store storage.Store, batch int64) (*Plan, error) {
	p, err := storage.GetJSON[Plan](ctx, store, LogName(batch))
	if err != nil {
		return nil, err
	}
	if p.Batch != batch || p.Partitions < 1 || p.Partitions > state.Groups || !p.fitTasks() {
		return nil, &storage.DamagedError{Path: store.Path(LogName(batch)), Err: errMisfit}
	}
	return &p, nil
}

// ReadCheckpoint reads the checkpoint that is stored under a name.
func ReadCheckpoint(ctx context.Context, store storage.Store, name string) (*Checkpoint, error) {
	c, err := storage.GetJSON[Checkpoint](ctx, store, name)
	if err != nil {
		return nil, err
	}
	if c.Batch != batchOf(name) || c.Positions == nil || c.Marks == nil || c.Tables == nil {
		return nil, &storage.DamagedError{Path: store.Path(name), Err: errMisfit}
	}
	return &c, nil
}

// CheckExists fails for a folder that no driver has used.
func CheckExists(ctx context.Context, store storage.Store) error {
	epochs, err := list(ctx, store, "epochs")
	if err == nil && len(epochs) == 0 {
		return fmt.Errorf("%s is not a checkpoint folder", store.Path(""))
	}
	return err
}

// checkNew is for a folder without checkpoints. It fails if other files show that the folder has lost its checkpoints.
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
