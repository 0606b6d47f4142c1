package state

import (
	"context"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/storage"
)

// Snapshot is one operator's state in a checkpoint: layers of changes, oldest
// first. Files record their groups, so any number of partitions can read them.
type Snapshot struct {
	Layers  [][]File `json:"layers"`
	Expired int64    `json:"expired"` // entries in buckets up to this one are gone
	Live    Size     `json:"live"`    // about what the entries come to
}

// EmptySnapshot returns the snapshot of state with no entries.
func EmptySnapshot() Snapshot { return Snapshot{Expired: math.MinInt64} }

// Restore reads one partition.
func (s Snapshot) Restore(ctx context.Context, store storage.Store, r Range) (*Version, error) {
	v := Empty(r)
	v.expired = s.Expired
	files, err := openLayers(ctx, store, s.Layers, r)
	defer files.close()
	for i := 0; i < len(v.head) && err == nil; i++ {
		err = files.load(r.From+i, &v.head[i], s.Expired)
	}
	return v, err
}

// Beyond these, layers are merged: all of them once they are this many times the
// live data, and all but the first once there are so many.
const (
	maxStoredPerLive = 3
	slackBytes       = 1 << 20
	maxLayers        = 32
)

// Keep returns how many layers the next snapshot keeps. The rest are merged into
// its new one.
func (s Snapshot) Keep() int {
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
	File    *File // nil if there was nothing to write
	Expired int64
	Live    Size
}

// Save writes one partition of the next snapshot's new layer, from all its
// versions since s, oldest first.
func (s Snapshot) Save(ctx context.Context, store storage.Store, name string, versions []*Version) (Saved, error) {
	last := versions[len(versions)-1]
	saved := Saved{Expired: last.expired, Live: last.size}
	changed := slices.DeleteFunc(slices.Clone(versions), func(v *Version) bool { return v.changes == nil })
	merged, err := openLayers(ctx, store, s.Layers[s.Keep():], last.Range)
	defer merged.close()
	if err != nil || len(changed) == 0 && len(merged.files) == 0 {
		return saved, err
	}

	var frames [][]byte
	var w Writer
	saved.File = &File{Name: name, Range: last.Range}
	return saved, saved.File.create(ctx, store, func(group int) ([][]byte, error) {
		frames = frames[:0]
		for _, v := range changed {
			frames = append(frames, v.changes[group-last.From])
		}
		if len(merged.files) == 0 {
			return frames, nil
		}
		var g Group
		err := merged.load(group, &g, last.expired)
		for i := 0; i < len(frames) && err == nil; i++ {
			err = g.apply(frames[i], last.expired)
		}
		w.Reset()
		for e := range g.Through(Forever) {
			w.Put(e.Bucket, e.Key, e.Value)
		}
		return [][]byte{w.Frame()}, err
	})
}

// Next returns the snapshot that follows s, from what each partition saved.
func (s Snapshot) Next(partitions []Saved) Snapshot {
	next := Snapshot{Layers: slices.Clone(s.Layers[:s.Keep()])}
	var layer []File
	for _, p := range partitions {
		next.Expired, next.Live = p.Expired, next.Live.Plus(p.Live)
		if p.File != nil {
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

func (s *fileSet) load(group int, into *Group, expired int64) error {
	for _, f := range s.files {
		if err := f.load(group, into, expired, &s.buffer); err != nil {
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
