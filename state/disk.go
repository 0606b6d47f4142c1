package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streamd/streamd/internal/memory"
)

// disk holds the tables that do not fit in memory. It is scratch space: recovery
// starts from the checkpoint, so nothing here is logged or needs to last.
//
// A key is the table's number, then the entry's key. A value is the entry's rank in
// the order in which keys came, then its value. Both numbers take 8 bytes.
type disk struct {
	db     *pebble.DB
	folder string
	tables atomic.Uint64
}

func openDisk(budget *memory.Budget) (*disk, error) {
	folder, err := budget.Folder()
	if err == nil {
		folder, err = os.MkdirTemp(folder, "state-")
	}
	if err != nil {
		return nil, err
	}
	options := &pebble.Options{
		DisableWAL: true, Logger: quiet{pebble.DefaultLogger}, FormatMajorVersion: pebble.FormatNewest,
		CacheSize: budget.Limit() / 16, MemTableSize: uint64(min(max(budget.Limit()/48, 1<<20), 64<<20)),
		L0StopWritesThreshold: 64,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	db, err := pebble.Open(folder, options)
	if err != nil {
		return nil, fmt.Errorf("moving state to disk: %w", err)
	}
	return &disk{db: db, folder: folder}, nil
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func (d *disk) close() error { return errors.Join(d.db.Close(), os.RemoveAll(d.folder)) }

// onDisk is one table there. An I/O error panics, which fails the task.
type onDisk struct {
	db         *pebble.DB
	number     uint64
	ranks      uint64
	pending    []change
	key, value []byte
}

// add copies a table to disk.
func (d *disk) add(t *table) (moved *onDisk, err error) {
	moved = &onDisk{db: d.db, number: d.tables.Add(1)}
	batch := d.db.NewBatch()
	t.scan(func(e Entry) bool {
		moved.ranks++
		err = batch.Set(moved.keyOf(e.Key), moved.valueOf(moved.ranks, e.Value), nil)
		return err == nil
	})
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	return moved, errors.Join(err, batch.Close())
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("the state on local disk: %w", err))
	}
}

func (t *onDisk) keyOf(key []byte) []byte {
	t.key = append(binary.BigEndian.AppendUint64(t.key[:0], t.number), key...)
	return t.key
}

func (t *onDisk) valueOf(rank uint64, value []byte) []byte {
	t.value = append(binary.BigEndian.AppendUint64(t.value[:0], rank), value...)
	return t.value
}

func (t *onDisk) get(key []byte) ([]byte, bool) {
	stored, closer, err := t.db.Get(t.keyOf(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false
	}
	must(err)
	defer closer.Close()
	return bytes.Clone(stored[8:]), true
}

// A change waits for flush. Its bytes must last until then.
type change struct {
	key, value []byte
	rank       uint64 // if its key is new
	deletes    bool
}

func (t *onDisk) change(key, value []byte, deletes bool) {
	t.ranks++
	t.pending = append(t.pending, change{key, value, t.ranks, deletes})
}

// flush makes the changes in one pass over the table, and returns by how much it grew.
func (t *onDisk) flush() (grown Size) {
	slices.SortFunc(t.pending, func(a, b change) int { return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.rank, b.rank)) })
	it, batch := t.iterate(), t.db.NewBatch()
	var rank uint64 // of the key at hand, or 0 if it has no entry
	for i, c := range t.pending {
		if i == 0 || !bytes.Equal(c.key, t.pending[i-1].key) {
			if rank = 0; it.SeekPrefixGE(t.keyOf(c.key)) {
				rank, grown = binary.BigEndian.Uint64(it.Value()), grown.Plus(Size{-1, -entryBytes(c.key, it.Value()[8:])})
			}
			must(it.Error())
		}
		switch rank = cmp.Or(rank, c.rank); {
		case i+1 < len(t.pending) && bytes.Equal(c.key, t.pending[i+1].key):
		case c.deletes:
			must(batch.Delete(t.key, nil))
		default:
			grown = grown.Plus(Size{1, entryBytes(c.key, c.value)})
			must(batch.Set(t.key, t.valueOf(rank, c.value), nil))
		}
	}
	t.pending = nil
	must(errors.Join(it.Close(), batch.Commit(pebble.NoSync), batch.Close()))
	return grown
}

func (t *onDisk) iterate() *pebble.Iterator {
	lower, upper := t.bounds()
	it, err := t.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper, UseL6Filters: true})
	must(err)
	return it
}

func (t *onDisk) bounds() (lower, upper []byte) {
	return binary.BigEndian.AppendUint64(nil, t.number), binary.BigEndian.AppendUint64(nil, t.number+1)
}

func (t *onDisk) scan(bucket int64, yield func(Entry) bool) bool {
	it := t.iterate()
	var entries []Entry
	for it.First(); it.Valid(); it.Next() {
		entries = append(entries, Entry{int64(binary.BigEndian.Uint64(it.Value())), bytes.Clone(it.Key()[8:]), bytes.Clone(it.Value()[8:])})
	}
	must(it.Close())
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Bucket, b.Bucket) }) // which holds the rank
	return !slices.ContainsFunc(entries, func(e Entry) bool { return !yield(Entry{bucket, e.Key, e.Value}) })
}

func (t *onDisk) discard() {
	lower, upper := t.bounds()
	_ = t.db.DeleteRange(lower, upper, pebble.NoSync) // only frees space: the number is not used again
}
