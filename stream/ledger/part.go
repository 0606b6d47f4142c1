package ledger

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// rebuildFolder has the files of rebuilds. Their names start with a digest of the last edit, since an edit or a rewind ends a
// rebuild. The files of an ended rebuild are removed, unless a checkpoint names them.
const rebuildFolder = "rebuild"

// Part is a store of its own inside a checkpoint folder, for a rebuild. All its files lie side by side
// in rebuild/, so that a checkpoint can name them, and one listing finds them.
type Part struct {
	Whole  storage.Store
	Prefix string
}

// RebuildPart returns the part for the rebuild with an id. The same id gives the same part until the next edit or rewind.
func RebuildPart(ctx context.Context, store storage.Store, id string) (Part, error) {
	stamp, err := editStamp(ctx, store)
	return Part{store, stamp + Digest(id)}, err
}

func editStamp(ctx context.Context, store storage.Store) (string, error) {
	edit, err := lastEdit(ctx, store)
	return Digest(edit) + "-", err
}

// Sub returns a part of p.
func (p Part) Sub(name string) Part { return Part{p.Whole, p.Prefix + "-" + name} }

// Name returns the name that one of the part's files has in the whole checkpoint folder.
func (p Part) Name(name string) string {
	return rebuildFolder + "/" + p.Prefix + "." + strings.ReplaceAll(name, "/", ".")
}

// Create implements storage.Store.
func (p Part) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	return p.Whole.Create(ctx, p.Name(name), write)
}

// Open implements storage.Store.
func (p Part) Open(ctx context.Context, name string) (storage.File, error) {
	return p.Whole.Open(ctx, p.Name(name))
}

// List implements storage.Store.
func (p Part) List(ctx context.Context, folder string) (names []string, err error) {
	all, err := p.Whole.List(ctx, rebuildFolder)
	for _, name := range all {
		if base, inside := strings.CutPrefix(name, p.Prefix+"."+folder+"."); inside {
			names = append(names, base)
		}
	}
	return names, err
}

// Remove implements storage.Store.
func (p Part) Remove(ctx context.Context, name string) error {
	return p.Whole.Remove(ctx, p.Name(name))
}

// Sync implements storage.Store.
func (p Part) Sync(ctx context.Context, _ string) error { return p.Whole.Sync(ctx, rebuildFolder) }

// Path implements storage.Store.
func (p Part) Path(name string) string { return p.Whole.Path(p.Name(name)) }

// RemoveRivals removes the files of the other rebuilds that were begun since the last edit. The receiver must be a rebuild's
// whole part, and not a result of Sub.
func (p Part) RemoveRivals(ctx context.Context) error {
	stamp, _, _ := strings.Cut(p.Prefix, "-")
	names, err := p.Whole.List(ctx, rebuildFolder)
	for i := 0; i < len(names) && err == nil; i++ {
		if strings.HasPrefix(names[i], stamp) && !strings.HasPrefix(names[i], p.Prefix) {
			err = p.Whole.Remove(ctx, rebuildFolder+"/"+names[i])
		}
	}
	return err
}

// endedRebuilds returns the files of the rebuilds that an edit or a rewind has ended.
func endedRebuilds(ctx context.Context, store storage.Store) ([]string, error) {
	names, err := store.List(ctx, rebuildFolder)
	if len(names) == 0 {
		return nil, err
	}
	stamp, err := editStamp(ctx, store)
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, stamp) })
	for i, name := range names {
		names[i] = rebuildFolder + "/" + name
	}
	return names, err
}
