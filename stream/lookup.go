package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
)

type lookup struct {
	name string
	load func(context.Context, *rdd.Context) ([]byte, error)
}

// Lookup is a table that every task has in memory, in the form T. The driver
// reads it at each start and stores it in the checkpoint folder, so that a batch
// that is run again sees the contents that it saw first.
type Lookup[T any] struct {
	name  string
	build func([]byte) (T, error)

	mu    sync.Mutex
	file  string // that table was built from
	table T
}

// NewLookup declares a lookup table, under a name that is unique in the pipeline.
// Load runs on the driver alone, with a local context, and encodes the contents.
// Build runs in each process, and its result is shared by concurrent tasks.
func NewLookup[T any](p *Pipeline, name string, load func(context.Context, *rdd.Context) ([]byte, error), build func([]byte) (T, error)) *Lookup[T] {
	if slices.ContainsFunc(p.lookups, func(l *lookup) bool { return l.name == name }) {
		p.fail(fmt.Errorf("two lookup tables are named %q", name))
	}
	p.lookups = append(p.lookups, &lookup{name, load})
	return &Lookup[T]{name: name, build: build}
}

// At returns the table as a batch's plan pinned it.
func (l *Lookup[T]) At(t *rdd.Task, b *Batch) (table T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if file := b.plan.Tables[l.name]; file != l.file {
		contents, err := storage.Get(t.Context(), b.store, file)
		if err != nil {
			return table, err
		}
		if table, err = l.build(contents); err != nil {
			return table, fmt.Errorf("lookup table %s: %w", l.name, err)
		}
		l.file, l.table = file, table
	}
	return l.table, nil
}
