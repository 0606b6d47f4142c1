package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

// Ledger is one driver's claim on the checkpoint folder.
type Ledger struct {
	Store       storage.Store
	Epoch       int64
	checkpoints int // how many checkpoints this driver has written
}

// ErrFenced says that another driver has taken over the checkpoint folder.
var ErrFenced = errors.New("another driver has taken over the checkpoint")

// Claim takes the next epoch, which fences off every earlier driver.
func Claim(ctx context.Context, store storage.Store) (*Ledger, error) {
	storage.MakePrivate(store, "epochs", "checkpoints", "edits", "log", "state", "tables", "input", connector.SpoolFolder, "programs",
		"rejected", "events", rebuildFolder, "requests", "answers", "retries", "retried", "drivers")
	l := &Ledger{Store: store}
	// Checkpoints are ordered by epoch, so the new epoch must exceed theirs even if epochs/ was lost.
	for _, folder := range []string{"epochs", "checkpoints"} {
		names, err := list(ctx, store, folder)
		if err != nil {
			return nil, err
		}
		if len(names) > 0 {
			last, _ := leadingNumber(names[len(names)-1])
			l.Epoch = max(l.Epoch, last)
		}
		if len(names) > 0 && folder == "checkpoints" {
			// A release that cannot read the folder's format must not fence off a newer release that can.
			if _, err := storage.Get(ctx, store, "checkpoints/"+names[len(names)-1]); errors.Is(err, storage.ErrFormat) {
				return nil, err
			}
		}
	}
	for {
		l.Epoch++
		if err := storage.Put(ctx, store, EpochName(l.Epoch), nil); !errors.Is(err, fs.ErrExist) {
			return l, err
		}
	}
}

// Renew takes another epoch, which fences off this driver's own tasks.
func (l *Ledger) Renew(ctx context.Context) error {
	err := storage.Put(ctx, l.Store, EpochName(l.Epoch+1), nil)
	if errors.Is(err, fs.ErrExist) {
		return l.CheckEpoch(ctx)
	} else if err == nil {
		l.Epoch++
	}
	return err
}

// CheckEpoch fails once a later driver has claimed its epoch.
func (l *Ledger) CheckEpoch(ctx context.Context) error {
	fenced, err := storage.Exists(ctx, l.Store, EpochName(l.Epoch+1))
	if fenced {
		return fmt.Errorf("%w in %s", ErrFenced, l.Store.Path(""))
	}
	return err
}

// Cause returns ErrFenced in place of an error if the driver has been fenced off, since a fenced driver fails in many ways.
func (l *Ledger) Cause(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, ErrFenced) {
		if fenced := l.CheckEpoch(ctx); errors.Is(fenced, ErrFenced) {
			return fenced
		}
	}
	return err
}

// Append makes a plan durable, and returns the plan to run. That is the previous driver's plan if that driver logged the same
// batch just as it was fenced off, and so never ran it.
func (l *Ledger) Append(ctx context.Context, p *Plan) (*Plan, error) {
	err := storage.PutJSON(ctx, l.Store, LogName(p.Batch), p)
	if fenced := l.CheckEpoch(ctx); fenced != nil {
		return nil, fenced
	}
	if !errors.Is(err, fs.ErrExist) {
		return p, err
	}
	theirs, err := ReadPlan(ctx, l.Store, p.Batch)
	if err == nil && theirs.Program != p.Program {
		err = fmt.Errorf("a driver with another program planned batch %d as it was fenced off; start again to finish that batch", p.Batch)
	}
	return theirs, err
}

// Save stores a checkpoint, and returns its name. A driver's checkpoints sort after
// all of an earlier driver's, whenever those were written.
func (l *Ledger) Save(ctx context.Context, c *Checkpoint) (string, error) {
	l.checkpoints++
	name := fmt.Sprintf("checkpoints/%012d-%012d-%012d", l.Epoch, l.checkpoints, c.Batch)
	return name, storage.PutJSON(ctx, l.Store, name, c)
}

// MarkEdit notes in edits/ the first checkpoint of each build. The log does not lead
// to such a checkpoint from an earlier one, so recovery must never go back beyond it.
func (l *Ledger) MarkEdit(ctx context.Context, name string, c *Checkpoint) error {
	edits, err := list(ctx, l.Store, "edits")
	if build := "." + Digest(c.Build); err == nil && (len(edits) == 0 || path.Ext(edits[len(edits)-1]) != build) {
		return storage.Put(ctx, l.Store, "edits/"+path.Base(name)+build, nil)
	}
	return err
}

// Restart saves a checkpoint that does not follow from the one before, after a rewind or a rebuild.
func (l *Ledger) Restart(ctx context.Context, c *Checkpoint, now time.Time) error {
	c.Build, c.Time = fmt.Sprint("replaced in epoch ", l.Epoch), now.UnixMicro()
	name, err := l.Save(ctx, c)
	if err != nil {
		return err
	}
	return l.MarkEdit(ctx, name, c)
}

// LastBatch returns the last batch that was planned. It uses only file names, since the files may be damaged.
func (l *Ledger) LastBatch(ctx context.Context) (last int64, err error) {
	// The log is listed first, since a checkpoint is written before the log entries that it replaces are removed.
	for _, folder := range []string{"log", "checkpoints"} {
		names, err := list(ctx, l.Store, folder)
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			last = max(last, batchOf(name))
		}
	}
	return last, nil
}

// Needs is what must stay in the checkpoint folder.
type Needs struct {
	Files      map[string]bool
	Log, Input int64 // the plans and the stored input stay for the batches after these
	AllTables  bool
}

// keeps reports whether a file in one of the checkpoint folder's subfolders must stay.
func (n Needs) keeps(folder, name string) bool {
	batch, _ := leadingNumber(name)
	switch {
	case n.Files[path.Join(folder, name)]:
		return true
	case folder == "log" || folder == "retries":
		return batch > n.Log
	case folder == "input" || folder == "flags":
		return batch > n.Input
	}
	return folder == "tables" && n.AllTables
}

// Clean removes the files that are not needed. It lists them before it checks the epoch, so that it never removes a later driver's files.
func (l *Ledger) Clean(ctx context.Context, needed Needs) error {
	old, err := endedRebuilds(ctx, l.Store)
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(name string) bool { return needed.Files[name] })
	for _, folder := range []string{"checkpoints", "log", "input", "flags", "state", "tables", "retries"} {
		names, err := list(ctx, l.Store, folder)
		if err != nil {
			return err
		}
		for _, name := range names {
			if !needed.keeps(folder, name) {
				old = append(old, path.Join(folder, name))
			}
		}
	}
	err = l.CheckEpoch(ctx)
	for i := 0; i < len(old) && err == nil; i++ {
		err = l.Store.Remove(ctx, old[i])
	}
	return err
}
