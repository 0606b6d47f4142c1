package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/internal/rebuild"
)

type lookup struct {
	name     string
	load     Load
	memory   int64         // the memory limit of the driver's process
	refresh  time.Duration // 0 for never
	loaded   time.Time
	stale    *StaleTable // set while it cannot be refreshed
	followed bool        // its changes are input, and so need a batch
	traced   bool        // the flows that read it say so
	filled   bool        // it had rows when it was last read
	unstored *[]byte     // what was loaded, until it is in the checkpoint folder
}

// Load encodes the contents of a lookup table. It may stop early once they are more than limit bytes.
type Load func(ctx context.Context, rc *rdd.Context, limit int) ([]byte, error)

// A table is in memory several times over: as it is loaded, stored and indexed, and twice during a refresh.
const memoryPerLookup, maxLookupBytes = 8, 1 << 30

func (l *lookup) read(ctx context.Context) ([]byte, error) {
	rc, limit := rdd.Local(rdd.WithMemory(l.memory)), min(l.memory/memoryPerLookup, maxLookupBytes)
	contents, err := l.load(ctx, rc, int(limit))
	if err == nil && int64(len(contents)) > limit {
		contents, err = nil, fmt.Errorf("the lookup table %s is larger than the limit of %s, which is an eighth of --memory and 1 GiB at most; "+
			"raise --memory, join fewer of its rows or columns, or read it as a stream too", l.name, humanize.IBytes(uint64(limit)))
	}
	return contents, errors.Join(err, rc.Close())
}

// Lookup is a table that every task has in memory, in the form T. The driver
// reads it at each start and stores it in the checkpoint folder, so that a batch
// that is run again sees the contents that it saw first.
type Lookup[T any] struct {
	*lookup
	build func([]byte) (T, error)

	mu    sync.Mutex
	file  string // that table was built from
	table T
}

// NewLookup declares a lookup table, under a name that is unique in the pipeline.
// Load runs on the driver alone, with a local context, and encodes the contents.
// Build runs in each process, and its result is shared by concurrent tasks.
func NewLookup[T any](p *Pipeline, name string, load Load, build func([]byte) (T, error)) *Lookup[T] {
	if slices.ContainsFunc(p.lookups, func(l *lookup) bool { return l.name == name }) {
		p.Fail(fmt.Errorf("two lookup tables are named %q", name))
	}
	l := &lookup{name: name, load: load, memory: max(p.rc.Memory().Limit(), memory.Least)}
	p.lookups = append(p.lookups, l)
	return &Lookup[T]{lookup: l, build: build}
}

// RefreshEvery has the driver read the table again, between batches, at this interval.
// If that fails it reports the table as stale, and goes on with the contents that it has.
func (l *Lookup[T]) RefreshEvery(interval time.Duration) { l.refresh = interval }

// Reading says that the flow f reads a lookup table, and returns f. A table for which it is never called is taken to affect
// every output.
func Reading[C, T any](f *Flow[C], l *Lookup[T]) *Flow[C] {
	l.traced, f.lookups = true, append(slices.Clip(f.lookups), l.lookup)
	return f
}

// lookupsOf returns the lookup tables that may affect an output's rows.
func (p *Pipeline) lookupsOf(o *output) (tables []rebuild.Lookup) {
	for _, l := range p.lookups {
		feeds := func(op *operator) bool { return slices.Contains(op.input.lookups, l) }
		if !l.traced || slices.Contains(o.lookups, l) || slices.ContainsFunc(o.operators, feeds) {
			tables = append(tables, rebuild.Lookup{Name: l.name, Read: l.read})
		}
	}
	return tables
}

// At returns the version of the table that the batch's plan names.
func (l *Lookup[T]) At(t *rdd.Task, b *Batch) (table T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if file := b.plan.Tables[l.name]; file != l.file {
		contents, err := storage.Get(t.Context(), b.store, file)
		if err != nil {
			return table, err
		}
		table, err = l.build(contents)
		if err != nil {
			return table, fmt.Errorf("lookup table %s: %w", l.name, err)
		}
		l.file, l.table = file, table
	}
	return l.table, nil
}

// StaleTable is a lookup table whose refreshes fail, so that joins go on with its earlier contents.
type StaleTable struct {
	Name  string
	Since time.Time
	Err   error
}
