package spill

import (
	"cmp"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/shuffle"
)

// Format is what [Runs] must know of a chunk of rows, which is a C.
type Format[C any] interface {
	// New returns an empty chunk.
	New() *C
	Len(c *C) int
	Reset(c *C)
	// Append adds a row of one chunk to another, and reports whether that is then full.
	Append(to, from *C, row int) (full bool)
	Compare(a *C, i int, b *C, j int) int
	// Encode gives the rows as frames of about FrameBytes, and Decode replaces them with those of one frame.
	Encode(c *C, add func(frame []byte))
	Decode(c *C, frame []byte) error
}

// Chunks calls emit with each chunk of some rows, which is valid until emit returns.
type Chunks[C any] func(emit func(*C) error) error

// Runs is sorted runs of rows on the disk. It must be freed.
type Runs[C any] struct {
	format  Format[C]
	scratch *memory.Scratch
	sorted  []*shuffle.Output
}

// NewRuns returns an empty set of runs.
func NewRuns[C any](format Format[C], scratch *memory.Scratch) *Runs[C] {
	return &Runs[C]{format: format, scratch: scratch}
}

// Len returns the number of runs.
func (r *Runs[C]) Len() int { return len(r.sorted) }

// Add stores rows that are in order as one more run.
func (r *Runs[C]) Add(rows Chunks[C]) error {
	run := shuffle.NewOutput(1, nil, r.scratch)
	r.sorted = append(r.sorted, run)
	err := rows(func(c *C) error {
		r.format.Encode(c, func(frame []byte) { run.Add(0, frame) })
		return nil
	})
	return cmp.Or(err, run.Seal())
}

// Free removes the files.
func (r *Runs[C]) Free() {
	for _, run := range r.sorted {
		run.Free()
	}
}

// Merge gives all rows in order. Equal rows come in the order of their runs. If one frame of every run would
// not fit in the given bytes, it first merges neighbouring runs into longer ones.
func (r *Runs[C]) Merge(bytes int, emit func(*C) error) error {
	width := min(256, max(4, bytes/(3*FrameBytes)))
	for len(r.sorted) > width {
		shorter := *r
		r.sorted = nil
		var err error
		for group := range slices.Chunk(shorter.sorted, width) {
			if err == nil {
				err = r.Add(func(emit func(*C) error) error { return r.merge(group, emit) })
			}
		}
		shorter.Free()
		if err != nil {
			return err
		}
	}
	return r.merge(r.sorted, emit)
}

// cursor is how far a run has been merged.
type cursor[C any] struct {
	run     int
	next    func() ([]byte, error, bool)
	chunk   *C
	at, end int
}

func (r *Runs[C]) merge(sorted []*shuffle.Output, emit func(*C) error) error {
	var heap []*cursor[C]
	for i, run := range sorted {
		next, stop := iter.Pull2(run.Frames(0))
		defer stop()
		c := &cursor[C]{run: i, next: next, chunk: r.format.New()}
		if err := r.refill(c); err != nil {
			return err
		} else if c.end > 0 {
			heap = append(heap, c)
		}
	}
	for i := len(heap) / 2; i >= 0; i-- {
		r.sink(heap, i)
	}
	out := r.format.New()
	for len(heap) > 0 {
		c := heap[0]
		full := r.format.Append(out, c.chunk, c.at)
		c.at++
		if c.at == c.end {
			if err := r.refill(c); err != nil {
				return err
			} else if c.end == 0 {
				heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			}
		}
		r.sink(heap, 0)
		if full || len(heap) == 0 {
			if err := emit(out); err != nil {
				return err
			}
			r.format.Reset(out)
		}
	}
	return nil
}

// refill loads the cursor's next frame. At the end of the run it leaves the cursor with no rows.
func (r *Runs[C]) refill(c *cursor[C]) error {
	frame, err, more := c.next()
	c.at, c.end = 0, 0
	if err != nil || !more {
		return err
	}
	err = r.format.Decode(c.chunk, frame)
	c.end = r.format.Len(c.chunk)
	return err
}

func (r *Runs[C]) sink(heap []*cursor[C], i int) {
	before := func(a, b *cursor[C]) bool {
		return cmp.Or(r.format.Compare(a.chunk, a.at, b.chunk, b.at), a.run-b.run) < 0
	}
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && before(heap[child+1], heap[child]) {
			child++
		}
		if !before(heap[child], heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
