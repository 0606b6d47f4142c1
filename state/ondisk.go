package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streamd/streamd/shuffle"
)

// onDisk is one table that has moved there. An I/O error panics, which fails the task.
//
// Keys are read and written many at a time, in their order. A change needs the entry that
// it replaces, which the batch that made it has nearly always read, so reads are kept until then.
type onDisk struct {
	db     *pebble.DB
	number uint64
	ranks  uint64

	read    Index
	stored  [][]byte // for each key that was read: its rank and value, or nil
	pending []change

	key, value []byte
}

// A change waits for flush. Its bytes must last until then.
type change struct {
	id      int32 // in read
	value   []byte
	deletes bool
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

// want has the next load read a key.
func (t *onDisk) want(key []byte) int32 {
	id, _ := t.read.Intern(shuffle.Hash(key), key)
	return id
}

// inOrder returns the numbers of the keys that were wanted, from one on, by key.
func (t *onDisk) inOrder(from int) []int32 {
	ids := make([]int32, t.read.Len()-from)
	for i := range ids {
		ids[i] = int32(from + i)
	}
	slices.SortFunc(ids, func(a, b int32) int { return bytes.Compare(t.read.Key(a), t.read.Key(b)) })
	return ids
}

func (t *onDisk) load() {
	if len(t.stored) == t.read.Len() {
		return
	}
	ids, it := t.inOrder(len(t.stored)), t.iterate()
	stored := t.stored
	stored = append(stored, make([][]byte, len(ids))...)
	for i := 0; i < len(ids) && it.Error() == nil; i++ {
		if it.SeekPrefixGE(t.keyOf(t.read.Key(ids[i]))) {
			stored[ids[i]] = bytes.Clone(it.Value())
		}
	}
	must(it.Close())
	t.stored = stored
}

func (t *onDisk) forget() { t.read, t.stored, t.pending = Index{}, nil, nil }

func (t *onDisk) get(key []byte) ([]byte, bool) {
	id := t.want(key)
	if t.load(); t.stored[id] == nil {
		return nil, false
	}
	return t.stored[id][8:], true
}

func (t *onDisk) change(key, value []byte, deletes bool) {
	t.pending = append(t.pending, change{t.want(key), value, deletes})
}

// flush makes the changes, and returns by how much the table grew.
func (t *onDisk) flush() (grown Size) {
	defer t.forget()
	t.load()
	last, ranks := make([]*change, t.read.Len()), make([]uint64, t.read.Len())
	for i, c := range t.pending {
		t.ranks++
		last[c.id], ranks[c.id] = &t.pending[i], cmp.Or(ranks[c.id], t.ranks)
	}
	batch := t.db.NewBatch()
	for _, id := range t.inOrder(0) {
		c, key, old := last[id], t.read.Key(id), t.stored[id]
		if c == nil {
			continue
		} else if old != nil {
			ranks[id], grown = binary.BigEndian.Uint64(old), grown.Plus(Size{-1, -entryBytes(key, old[8:])})
		}
		if c.deletes {
			must(batch.Delete(t.keyOf(key), nil))
		} else {
			grown = grown.Plus(Size{1, entryBytes(key, c.value)})
			must(batch.Set(t.keyOf(key), t.valueOf(ranks[id], c.value), nil))
		}
	}
	must(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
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
