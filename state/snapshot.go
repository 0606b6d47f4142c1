package state

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/storage"
)

// Snapshot is one operator's state in a checkpoint: layers of changes, oldest first.
// Files record their groups, so any number of partitions can read them. The zero
// value has no entries.
type Snapshot struct {
	Layers [][]File `json:"layers"`
	Live   Size     `json:"live"` // about what the entries come to
}

// Restore reads one partition.
func (s Snapshot) Restore(ctx context.Context, store storage.Store, home *Home, r Range) (*Version, error) {
	v := home.Empty(r)
	return v, home.use(func() error {
		files, err := openLayers(ctx, store, s.Layers, r)
		defer files.close()
		for i := 0; i < len(v.head.groups) && err == nil; i++ {
			g := &v.head.groups[i]
			if err = files.frames(r.From+i, g.apply); err == nil {
				err = home.settle(g)
			}
		}
		return err
	})
}

// Scan reads a range of groups, one at a time.
func (s Snapshot) Scan(ctx context.Context, store storage.Store, r Range, f func(*Group) error) error {
	files, err := openLayers(ctx, store, s.Layers, r)
	defer files.close()
	for group := r.From; group < r.To && err == nil; group++ {
		var g Group
		if err = files.frames(group, g.apply); err == nil {
			err = f(&g)
		}
	}
	return err
}

// Beyond these, layers are merged: all of them once they are this many times the
// live data, and all but the first once there are so many.
const (
	maxStoredPerLive = 4
	slackBytes       = 1 << 20
	maxLayers        = 32
)

// keep returns how many layers the next snapshot keeps. The rest are merged into
// its new one.
func (s Snapshot) keep() int {
	var stored, first int64
	for i, layer := range s.Layers {
		for _, f := range layer {
			stored += f.Size
		}
		if i == 0 {
			first = stored
		}
	}
	switch {
	case stored > maxStoredPerLive*s.Live.Bytes+slackBytes:
		return 0
	case len(s.Layers) < maxLayers:
		return len(s.Layers)
	case stored > 2*first:
		return 0
	default:
		return 1
	}
}

// Saved is one partition's part of the next snapshot.
type Saved struct {
	File *File // nil if there was nothing to write
	Kept int   // how many layers come before the file's
	Live Size
}

// Save writes one partition of the next snapshot's new layer, from all its
// versions since s, oldest first.
func (s Snapshot) Save(ctx context.Context, store storage.Store, name string, versions []*Version) (Saved, error) {
	last := versions[len(versions)-1]
	changed := slices.DeleteFunc(slices.Clone(versions), func(v *Version) bool { return v.changes == nil })
	saved := Saved{File: &File{Name: name, Range: last.Range}, Kept: s.keep(), Live: last.size}
	// That size is from before the last changes, which may be most of the state.
	if recent, _ := last.Changed(); recent > saved.Live.Bytes {
		saved.Live.Bytes = recent
	}
	if len(changed) == 0 && saved.Kept == len(s.Layers) {
		saved.File = nil
		return saved, nil
	}
	err := s.write(ctx, store, &saved, changed, func(w *Writer, e Entry) error {
		w.Put(e.Bucket, e.Key, e.Value)
		return nil
	})
	return saved, err
}

// Rewrite writes one partition of a snapshot that replaces s, with what convert puts
// for each entry.
func (s Snapshot) Rewrite(ctx context.Context, store storage.Store, name string, r Range, convert func(*Writer, Entry) error) (Saved, error) {
	saved := Saved{File: &File{Name: name, Range: r}}
	err := s.write(ctx, store, &saved, nil, convert)
	return saved, err
}

// write makes one file of the layers that are not kept and the versions' changes. If
// that is all the layers, only the entries that are left are written. Otherwise every
// change stays, since it may undo one in a kept layer.
func (s Snapshot) write(ctx context.Context, store storage.Store, saved *Saved, changed []*Version, put func(*Writer, Entry) error) error {
	merged, err := openLayers(ctx, store, s.Layers[saved.Kept:], saved.File.Range)
	defer merged.close()
	if err != nil {
		return err
	}
	compact := saved.Kept == 0 && len(s.Layers) > 0
	if compact {
		saved.Live = Size{}
	}
	var frames [][]byte
	var w Writer
	return saved.File.create(ctx, store, func(group int) ([][]byte, error) {
		var g Group
		frames = frames[:0]
		add := func(frame []byte) error {
			if compact {
				return g.apply(frame)
			}
			frames = append(frames, frame)
			return nil
		}
		err := merged.frames(group, func(frame []byte) error {
			if !compact {
				frame = bytes.Clone(frame)
			}
			return add(frame)
		})
		for i := 0; i < len(changed) && err == nil; i++ {
			err = add(changed[i].changes[group-changed[i].From])
		}
		w.Reset()
		for e := range g.All() {
			err = errors.Join(err, put(&w, e))
		}
		saved.Live = saved.Live.Plus(g.size)
		return append(frames, w.Frame()), err
	})
}

// Next returns the snapshot that follows s, from what each partition saved.
func (s Snapshot) Next(partitions []Saved) Snapshot {
	next := Snapshot{Layers: slices.Clone(s.Layers[:partitions[0].Kept])}
	var layer []File
	for _, p := range partitions {
		if next.Live = next.Live.Plus(p.Live); p.File != nil {
			layer = append(layer, *p.File)
		}
	}
	if layer != nil {
		next.Layers = append(next.Layers, layer)
	}
	return next
}

// fileSet is the open files that have some groups of a range, oldest first.
type fileSet struct {
	files  []*openFile
	buffer []byte
}

func openLayers(ctx context.Context, store storage.Store, layers [][]File, r Range) (*fileSet, error) {
	set := &fileSet{}
	for _, f := range slices.Concat(layers...) {
		if f.From < r.To && r.From < f.To {
			open, err := f.open(ctx, store)
			if err != nil {
				return set, err
			}
			set.files = append(set.files, open)
		}
	}
	return set, nil
}

// frames calls f with each frame of a group, which is valid until it returns.
func (s *fileSet) frames(group int, f func([]byte) error) error {
	for _, file := range s.files {
		if err := file.frames(group, &s.buffer, f); err != nil {
			return err
		}
	}
	return nil
}

func (s *fileSet) close() {
	for _, f := range s.files {
		_ = f.file.Close() // they were only read
	}
}
