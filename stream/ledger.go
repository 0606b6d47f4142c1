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
		if len(names) > 0 && folder == "checkpoints" {
			// A driver that is too old for the folder must not fence off one that is not.
			if _, err := storage.Get(ctx, store, "checkpoints/"+names[len(names)-1]); errors.Is(err, storage.ErrFormat) {
				return nil, err
			}
		}
	}
	for {
		l.epoch++
		if err := storage.Put(ctx, store, epochName(l.epoch), nil); !errors.Is(err, fs.ErrExist) {
			return l, err
		}
	}
}

// renew takes another epoch, which fences off this driver's own tasks.
func (l *ledger) renew(ctx context.Context) error {
	err := storage.Put(ctx, l.store, epochName(l.epoch+1), nil)
	if errors.Is(err, fs.ErrExist) {
		return l.checkEpoch(ctx)
	} else if err == nil {
		l.epoch++
	}
	return err
}

// checkEpoch fails once a later driver has claimed its epoch.
func (l *ledger) checkEpoch(ctx context.Context) error {
	fenced, err := storage.Exists(ctx, l.store, epochName(l.epoch+1))
	if fenced {
		return fmt.Errorf("%w in %s", ErrFenced, l.store.Path(""))
	}
	return err
}

// cause returns what is behind an error, since a fenced driver fails in many ways.
func (l *ledger) cause(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, ErrFenced) {
		if fenced := l.checkEpoch(ctx); errors.Is(fenced, ErrFenced) {
			return fenced
		}
	}
	return err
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
	theirs, err := readPlan(ctx, l.store, p.Batch)
	if err == nil && theirs.Program != p.Program {
		err = fmt.Errorf("a driver with another program planned batch %d as it was fenced off; start again to finish that batch", p.Batch)
	}
	return theirs, err
}

// batchOf returns the batch that the name of a log entry or a checkpoint ends with.
func batchOf(name string) int64 {
	batch, _ := leadingNumber(name[len(name)-12:])
	return batch
}

// save stores a checkpoint, and returns its name. A driver's checkpoints sort after
// all of an earlier driver's, whenever those were written.
func (l *ledger) save(ctx context.Context, c *checkpoint) (string, error) {
	l.checkpoints++
	name := fmt.Sprintf("checkpoints/%012d-%012d-%012d", l.epoch, l.checkpoints, c.Batch)
	return name, storage.PutJSON(ctx, l.store, name, c)
}

// markEdit notes in edits/ the first checkpoint of each build. The log does not lead
// to such a checkpoint from an earlier one, so recovery must never go back beyond it.
func (l *ledger) markEdit(ctx context.Context, name string, c *checkpoint) error {
	edits, err := list(ctx, l.store, "edits")
	if build := "." + digest(c.Build); err == nil && (len(edits) == 0 || path.Ext(edits[len(edits)-1]) != build) {
		return storage.Put(ctx, l.store, "edits/"+path.Base(name)+build, nil)
	}
	return err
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
			last = max(last, batchOf(name))
		}
	}
	return last, nil
}

// needs is what must stay in the checkpoint folder.
type needs struct {
	files      map[string]bool
	log, input int64 // the entries after these batches
	allTables  bool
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
			pending := folder == "log" && n > needed.log || folder == "input" && n > needed.input || folder == "tables" && needed.allTables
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
