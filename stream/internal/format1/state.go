// Package format1 reads the state in checkpoints of format 1, and finds the operator that owns each state.
//
// A state file of that format is a log of changes, and cannot be searched:
//
//	a section for each group | directory
//
// A section is nothing, or a sealed run of length-prefixed frames, oldest first. The directory is
// sealed too. It holds the file's name, then the length of each section in 8 little-endian bytes.
//
// Such state is only ever read a whole group at a time. A pipeline that goes on from it first
// turns it into sorted runs with [state.Rewrite].
package format1

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/state"
)

// Is reports whether a snapshot is of format 1, which did not record the length of a file's directory.
func Is(s state.Snapshot) bool {
	return slices.ContainsFunc(slices.Concat(s.Layers...), func(f state.File) bool { return f.Directory == 0 })
}

// Readable returns a snapshot of any format in the form that can read it.
func Readable(s state.Snapshot) state.Stored {
	if Is(s) {
		return logs{s}
	}
	return s
}

type logs struct{ snapshot state.Snapshot }

// Scan implements [state.Stored].
func (l logs) Scan(ctx context.Context, store storage.Store, r state.Range, f func(*state.Group) error) error {
	var open []*log
	for _, file := range l.snapshot.FilesOf(r) {
		contents, err := file.Open(ctx, store)
		if err != nil {
			return err
		}
		defer contents.Close()
		one := &log{Contents: contents}
		if err := one.readDirectory(); err != nil {
			return err
		}
		open = append(open, one)
	}
	for number := r.From; number < r.To; number++ {
		g := state.NewGroup(number)
		for _, one := range open {
			if err := one.replay(number, g); err != nil {
				return err
			}
		}
		if err := f(g); err != nil {
			return err
		}
	}
	return nil
}

// Verify implements [state.Stored].
func (l logs) Verify(ctx context.Context, store storage.Store) error {
	return l.Scan(ctx, store, state.RangeOf(0, 1), func(*state.Group) error { return nil })
}

// Restore implements [state.Stored]. All of the partition is in memory, and it cannot be saved.
func (l logs) Restore(ctx context.Context, store storage.Store, home *state.Home, r state.Range) (*state.Version, error) {
	var frames [][]byte
	err := l.Scan(ctx, store, r, func(g *state.Group) error {
		var w state.Writer
		for e := range g.All() {
			w.Put(e.Bucket, e.Key, e.Value)
		}
		frames = append(frames, slices.Clone(w.Frame()))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return home.Empty(r).Update(ctx, func(group int, _ *state.Group) ([]byte, error) { return frames[group-r.From], nil })
}

type log struct {
	*state.Contents
	starts []int64 // of each section, and then of the directory
}

func (l *log) readDirectory() error {
	length := int64(len(storage.Seal(nil, nil)) + len(l.Name) + 8*(l.To-l.From))
	directory, err := l.Unseal(l.Size-length, length)
	if err != nil {
		return err
	}
	var start int64
	l.starts = []int64{start}
	for lengths := directory[len(l.Name):]; len(lengths) > 0; lengths = lengths[8:] {
		start += int64(min(binary.LittleEndian.Uint64(lengths), uint64(l.Size)))
		l.starts = append(l.starts, start)
	}
	if string(directory[:len(l.Name)]) != l.Name || start != l.Size-length {
		return l.Damaged(state.ErrOtherContents)
	}
	return nil
}

// replay makes the changes that the file has for a group.
func (l *log) replay(number int, g *state.Group) error {
	if number < l.From || number >= l.To {
		return nil
	}
	start, end := l.starts[number-l.From], l.starts[number-l.From+1]
	if start == end {
		return nil
	}
	frames, err := l.Unseal(start, end-start)
	if err != nil {
		return err
	}
	for len(frames) > 0 {
		var frame []byte
		frame, frames, err = wire.Bytes(frames)
		if err == nil {
			err = g.Apply(frame)
		}
		if err != nil {
			return l.Damaged(err)
		}
	}
	return nil
}
