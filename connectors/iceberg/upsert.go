package iceberg

import (
	"cmp"
	"context"
	"runtime/debug"

	"github.com/streamd/streamd/record"
)

// edits calls f with each batch of rows that were written or deleted, in order.
type edits func(f func(b *record.Batch, deleted bool) error) error

// keyMemory returns how many bytes the keys of one round of an upsert may take. The limit of the heap follows --memory.
func keyMemory() int64 {
	const least, most = 16 << 20, 512 << 20 // 512 MiB of keys still fit in a state.Index
	return min(max(debug.SetMemoryLimit(-1)/8, least), most)
}

// upsert applies the edits in some segments, so that each key ends with its last row. It works in rounds, each with as many keys as
// fit in memory. Within a round, a row that a later edit replaces is never written.
func (d *draft) upsert(ctx context.Context, l *layout, key []string, segments []edits) error {
	for len(segments) > 0 {
		changed, taken := newChangedKeys(l.columns, key), 0
		for room := cmp.Or(d.config.keyMemory, keyMemory()); taken < len(segments) && changed.size() < room; taken++ {
			if err := segments[taken](changed.note); err != nil {
				return err
			}
		}
		if err := d.deleteRows(ctx, changed); err != nil {
			return err
		}
		if err := d.addLastRows(ctx, l, segments[:taken], changed.lastEdits()); err != nil {
			return err
		}
		segments = segments[taken:]
	}
	return nil
}

// deleteRows finds the changed keys in the data files whose bounds may hold them, and deletes their rows by position. Every reader
// supports position deletes, and they are the cheapest to read.
func (d *draft) deleteRows(ctx context.Context, changed *changedKeys) error {
	s := newScanner(d.table, d.schema, changed.mayBeIn)
	for _, e := range d.dataFiles() {
		if changed.mayBeIn(e.bounds(d.schema)) {
			if err := d.deleteKeys(ctx, s, e, changed); err != nil {
				return err
			}
		}
	}
	return nil
}

// addLastRows writes the rows of those edits that are the last of their keys.
func (d *draft) addLastRows(ctx context.Context, l *layout, segments []edits, last *positions) error {
	return d.addRows(ctx, l, func(write func(*record.Batch) error) error {
		var kept []int32
		var some *record.Batch
		var edit int64
		return concat(segments)(func(b *record.Batch, deleted bool) error {
			first := edit
			edit += int64(b.Len)
			kept = last.within(kept[:0], first, b.Len)
			if deleted || len(kept) == 0 {
				return nil
			} else if len(kept) == b.Len {
				return write(b)
			}
			if some == nil {
				some = emptyLike(b)
			}
			some.Take(b, kept)
			return write(some)
		})
	})
}

func concat(segments []edits) edits {
	return func(f func(*record.Batch, bool) error) error {
		for _, segment := range segments {
			if err := segment(f); err != nil {
				return err
			}
		}
		return nil
	}
}

// deleteKeys deletes the rows of one data file that have a changed key. The file's earlier position deletes are merged into the new
// delete file.
func (d *draft) deleteKeys(ctx context.Context, s *scanner, e *entry, changed *changedKeys) error {
	found := newPositions(e.Count())
	err := s.readAll(ctx, e.whole(), changed.columns, strictly(func(b *record.Batch, first int64) error {
		for row, number := range changed.find(b.Columns, b.Len) {
			if number >= 0 {
				found.add(first + int64(row))
			}
		}
		return nil
	}))
	if err != nil || found.count == 0 {
		return err
	}
	deleted, err := s.deletedPositions(ctx, e.whole())
	if err != nil {
		return err
	}
	before := deleted.count
	deleted.addAll(found)
	switch deleted.count {
	case before:
		return nil
	case e.Count():
		e.drop()
		return nil
	}
	file, err := d.writePositions(ctx, e, deleted)
	if err != nil {
		return err
	}
	e.dropDeletes()
	e.deletes, d.written = append(e.deletes, d.add(file)), append(d.written, file.FilePath())
	return nil
}
