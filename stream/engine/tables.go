package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/ledger"
)

// tableSet is a pipeline's lookup tables, as the driver reads them and stores them in the checkpoint folder.
type tableSet struct {
	lookups []*lookup
	ledger  *ledger.Ledger
	options *Options

	files map[string]string // by table; plans share it, so it is replaced and never changed
}

func (set *tableSet) loadAll(ctx context.Context) error {
	for _, table := range set.lookups {
		if err := set.load(ctx, table); err != nil {
			return err
		}
	}
	return nil
}

func (set *tableSet) refresh(ctx context.Context) {
	for _, table := range set.lookups {
		if table.refresh == 0 || set.options.Now().Sub(table.loaded) < table.refresh {
			continue
		}
		err := set.load(ctx, table)
		if err == nil {
			table.stale = nil
		} else if ctx.Err() == nil {
			set.options.Log.Warn("cannot refresh a lookup table, so it stays as it was", "table", table.name, "error", err)
			table.stale = cmp.Or(table.stale, &StaleTable{Name: table.name, Since: table.loaded})
			table.stale.Err = err
		}
	}
}

func (set *tableSet) load(ctx context.Context, table *lookup) error {
	table.loaded = set.options.Now()
	contents, err := table.read(ctx)
	if err == nil {
		emptied := table.filled && len(contents) == 0
		table.filled = len(contents) > 0
		if emptied {
			return errors.New("it has no rows, perhaps because it is being rewritten; it counts as empty if the next refresh also finds no rows")
		}
	}
	file := ledger.TableName(set.ledger.Epoch, table.name, contents)
	if err != nil || file == set.files[table.name] {
		return err
	}
	files := map[string]string{}
	maps.Copy(files, set.files)
	files[table.name] = file
	set.files, table.unstored = files, &contents
	return nil
}

// haveChanges reports whether a lookup table that is followed as a changing table has new contents since the last plan.
func (set *tableSet) haveChanges() bool {
	return slices.ContainsFunc(set.lookups, func(table *lookup) bool { return table.followed && table.unstored != nil })
}

// store writes the tables' new contents to the checkpoint folder. It is called just before a plan that names them is logged, so
// that a start which fails earlier stores nothing.
func (set *tableSet) store(ctx context.Context, awaitCleaning func() error) error {
	for _, table := range set.lookups {
		if table.unstored == nil {
			continue
		}
		// A cleaning that is still running would remove the new file as unused.
		if err := awaitCleaning(); err != nil {
			return err
		}
		if err := storage.Ensure(ctx, set.ledger.Store, set.files[table.name], *table.unstored); err != nil {
			return err
		}
		table.unstored = nil
	}
	return nil
}
