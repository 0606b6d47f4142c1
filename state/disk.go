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

func (t *onDisk) find(key []byte) (rank uint64, value []byte, found bool) {
	stored, closer, err := t.db.Get(t.keyOf(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil, false
	}
	must(err)
	defer closer.Close()
	return binary.BigEndian.Uint64(stored), bytes.Clone(stored[8:]), true
}

func (t *onDisk) get(key []byte) ([]byte, bool) {
	_, value, found := t.find(key)
	return value, found
}

// put returns by how much the table grew, as does delete.
func (t *onDisk) put(key, value []byte) Size {
	rank, old, found := t.find(key)
	grown := Size{0, int64(len(value) - len(old))}
	if !found {
		t.ranks++
		rank, grown = t.ranks, Size{1, entryBytes(key, value)}
	}
	must(t.db.Set(t.keyOf(key), t.valueOf(rank, value), pebble.NoSync))
	return grown
}

func (t *onDisk) delete(key []byte) Size {
	_, old, found := t.find(key)
	if !found {
		return Size{}
	}
	must(t.db.Delete(t.keyOf(key), pebble.NoSync))
	return Size{-1, -entryBytes(key, old)}
}

func (t *onDisk) bounds() (lower, upper []byte) {
	return binary.BigEndian.AppendUint64(nil, t.number), binary.BigEndian.AppendUint64(nil, t.number+1)
}

func (t *onDisk) scan(bucket int64, yield func(Entry) bool) bool {
	lower, upper := t.bounds()
	it, err := t.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	must(err)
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
