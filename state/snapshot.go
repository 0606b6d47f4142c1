package state

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/shuffle"
)

// Snapshot is one operator's state in a checkpoint: layers of sorted changes, oldest first.
// Files record their groups, so any number of partitions can read them. The zero
// value has no entries.
type Snapshot struct {
	Layers [][]File `json:"layers"`
	Live   Size     `json:"live"` // the size of the entries that are left once the layers are merged
}

// Stored is one operator's state in a checkpoint of any format. The methods are as those of a [Snapshot].
type Stored interface {
	Restore(ctx context.Context, store storage.Store, home *Home, r Range) (*Version, error)
	Scan(ctx context.Context, store storage.Store, r Range, f func(*Group) error) error
	Verify(ctx context.Context, store storage.Store) error
}

// FilesOf returns the files that have groups of a range, oldest first.
func (s Snapshot) FilesOf(r Range) []File { return filesOf(s.Layers, r) }

// filesOf returns the files in some layers that have groups of a range, oldest first.
func filesOf(layers [][]File, r Range) []File {
	return slices.DeleteFunc(slices.Concat(layers...), func(f File) bool { return f.To <= r.From || r.To <= f.From })
}

// Restore returns one partition. If that is large, most of it is read only when it is needed.
func (s Snapshot) Restore(ctx context.Context, store storage.Store, home *Home, r Range) (*Version, error) {
	v, files := home.Empty(r), filesOf(s.Layers, r)
	return v, home.use(func() error {
		open, err := openRuns(ctx, store, files)
		if err != nil {
			return err
		}
		defer open.close()
		v.head.rebase(store, files, 0)
		var filled int64
		for i := 0; i < len(v.head.groups) && err == nil; i++ {
			err = v.visit(ctx, i, func(g *Group) (err error) {
				g.partial, g.size = true, open.live(r.From+i)
				if g.size.Keys > 0 && (filled >= fillBytes || !v.head.fillable(g)) {
					// It opens its files now, since a later checkpoint may replace them.
					return v.head.connect(ctx, i)
				}
				g.cache, err = open.load(r.From + i)
				g.size, filled = g.total, filled+g.total.Bytes
				return err
			})
		}
		return err
	})
}

// live returns the size of a group, which the newest of its files records.
func (all runs) live(group int) Size {
	if sections := all.sections(group); len(sections) > 0 {
		return sections[len(sections)-1].live
	}
	return Size{}
}

// load reads all of a group into memory.
func (all runs) load(group int) (cache, error) {
	sections := all.sections(group)
	defer forgetAll(sections)
	buffers, release := borrowBuffers(len(sections))
	defer release()
	sources, _ := cursors(sections, everyBucket, nil, buffers)
	return load(merge(sources))
}

// Scan calls f with each group of a range in turn.
func (s Snapshot) Scan(ctx context.Context, store storage.Store, r Range, f func(*Group) error) error {
	open, err := openRuns(ctx, store, filesOf(s.Layers, r))
	if err != nil {
		return err
	}
	defer open.close()
	for group := r.From; group < r.To; group++ {
		g := &Group{number: group, cache: cache{partial: true}, sections: open.sections(group), fetched: new(fetches)}
		err := f(g)
		forgetAll(g.sections)
		if err := cmp.Or(g.failure, err); err != nil {
			return err
		}
	}
	return nil
}

// Verify reads all of the files, to find any damage.
func (s Snapshot) Verify(ctx context.Context, store storage.Store) error {
	return s.Scan(ctx, store, RangeOf(0, 1), func(g *Group) error {
		for _, s := range g.sections {
			if s.filterBytes > 0 {
				if err := s.readFilter(); err != nil {
					return err
				}
			}
		}
		g.skim(everyBucket)(func(Entry) bool { return true })
		return nil
	})
}

// maxLayers is how many files a lookup may have to ask.
const maxLayers = 16

// keep returns how many of the oldest layers the next snapshot keeps as they are. The newer ones are merged into its new layer.
func (s Snapshot) keep() int {
	sizes := make([]int64, len(s.Layers))
	var stored int64
	for i, layer := range s.Layers {
		for _, f := range layer {
			sizes[i] += f.Size
		}
		stored += sizes[i]
	}
	// Small state may be stored four times over, since merging costs more than that room. Large state only twice.
	const slack, mostSpare = 1 << 20, 128 << 20
	if stored > 2*s.Live.Bytes+min(2*s.Live.Bytes, mostSpare)+slack {
		return 0
	}
	if len(s.Layers) < maxLayers {
		return len(s.Layers)
	}
	// A layer joins the merge only if a newer layer is at least half its size, so that each entry is rewritten few times.
	kept := len(sizes) - 2
	for largest := max(sizes[kept], sizes[kept+1]); kept > 0 && sizes[kept-1] <= 2*largest; largest = max(largest, sizes[kept]) {
		kept--
	}
	return kept
}

// Saved is one partition's part of the next snapshot.
type Saved struct {
	File *File // nil if there was nothing to write
	Kept int   // how many layers come before the file's
	Live Size
}

// Save writes one partition of the next snapshot's new layer, from all its versions since s, oldest first.
// The last one's batch must be done. From then on the head reads from the next snapshot's files.
func (s Snapshot) Save(ctx context.Context, store storage.Store, name string, versions []*Version) (saved Saved, err error) {
	last := versions[len(versions)-1]
	sizes, err := last.sizes(ctx)
	if err != nil {
		return saved, err
	}
	saved.Kept = s.keep()
	for _, size := range sizes {
		saved.Live = saved.Live.Plus(size)
	}
	files := filesOf(s.Layers[:saved.Kept], last.Range)
	if saved.Kept < len(s.Layers) || slices.ContainsFunc(versions, func(v *Version) bool { return v.changes != nil }) {
		saved.File = &File{Name: name, Range: last.Range}
		if err := s.write(ctx, store, saved, versions, sizes); err != nil {
			return saved, err
		}
		files = append(files, *saved.File)
	}
	return saved, last.head.home.use(func() error {
		last.head.rebase(store, files, last.number)
		return nil
	})
}

// sizes applies the version's changes, and returns the size of each group after them.
func (v *Version) sizes(ctx context.Context) ([]Size, error) {
	sizes := make([]Size, len(v.head.groups))
	return sizes, v.head.home.use(func() (err error) {
		for i := 0; i < len(sizes) && err == nil; i++ {
			g := &v.head.groups[i]
			g.mu.Lock()
			err = v.advance(ctx, i)
			sizes[i], g.swept = g.sizeAt(v.number), false // it will have left the processor's cache by the next batch
			g.mu.Unlock()
		}
		return err
	})
}

// write merges the versions' changes, and the layers that are not kept, into one file.
func (s Snapshot) write(ctx context.Context, store storage.Store, saved Saved, versions []*Version, sizes []Size) error {
	merged, err := openRuns(ctx, store, filesOf(s.Layers[saved.Kept:], saved.File.Range))
	if err != nil {
		return err
	}
	defer merged.close()
	var changes sorter
	var frames [][]byte
	buffers, release := borrowBuffers(len(merged))
	defer release()
	fill := func(group int, w *sectionWriter) error {
		frames = frames[:0]
		for _, v := range versions {
			if v.changes != nil {
				frames = append(frames, v.changes[group-v.From])
			}
		}
		if err := changes.sort(frames); err != nil {
			return err
		}
		sections := merged.sections(group)
		defer forgetAll(sections)
		sources, dropped := cursors(sections, everyBucket, changes.dropped, buffers)
		w.live = sizes[group-saved.File.From]
		if saved.Kept > 0 {
			w.dropped = dropped
		}
		return w.addAll(merge(slices.Insert(sources, 0, source(&changes))), saved.Kept > 0)
	}
	return saved.File.create(ctx, store, func(w *fileWriter) (err error) {
		for group := saved.File.From; group < saved.File.To && err == nil; group++ {
			err = errors.Join(fill(group, &w.sectionWriter), w.endSection(), ctx.Err())
		}
		return err
	})
}

// Rewrite writes one partition of a new snapshot from some stored state. It calls convert with each entry,
// and stores the value that convert puts under the entry's own bucket and key.
func Rewrite(ctx context.Context, store storage.Store, from Stored, name string, r Range, convert func(*Writer, Entry) error) (Saved, error) {
	saved := Saved{File: &File{Name: name, Range: r}}
	var converted Writer
	err := saved.File.create(ctx, store, func(w *fileWriter) error {
		return from.Scan(ctx, store, r, func(g *Group) error {
			for e := range g.All() {
				converted.Reset()
				if err := convert(&converted, e); err != nil {
					return err
				}
				for put := range Entries(converted.Frame()) {
					w.add(&change{Entry: Entry{e.Bucket, e.Key, put.Value}, hash: shuffle.Hash(e.Key)})
					w.live = w.live.Plus(sizeOf(e.Key, put.Value))
				}
			}
			saved.Live = saved.Live.Plus(w.live)
			return errors.Join(w.endSection(), ctx.Err())
		})
	})
	return saved, err
}

// Next returns the snapshot that follows s, from what each partition saved.
func (s Snapshot) Next(partitions []Saved) Snapshot {
	next := Snapshot{Layers: slices.Clone(s.Layers[:partitions[0].Kept])}
	var layer []File
	for _, p := range partitions {
		next.Live = next.Live.Plus(p.Live)
		if p.File != nil {
			layer = append(layer, *p.File)
		}
	}
	if layer != nil {
		next.Layers = append(next.Layers, layer)
	}
	return next
}
