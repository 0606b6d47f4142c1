package rdd

import (
	"cmp"
	"iter"
)

// cursor is how far a run has been merged.
type cursor[T any] struct {
	run   int
	next  func() ([]byte, error, bool)
	frame []T
	at    int
}

// merge gives the rows of some runs in order, and equal ones in the order of the runs.
func (r *runs[T]) merge(sorted []*spilled[T], emit Emit[T]) error {
	var heap []*cursor[T]
	for i, run := range sorted {
		next, stop := iter.Pull2(run.out.Frames(0))
		defer stop()
		c := &cursor[T]{run: i, next: next}
		if err := r.refill(c); err != nil {
			return err
		} else if len(c.frame) > 0 {
			heap = append(heap, c)
		}
	}
	for i := len(heap) / 2; i >= 0; i-- {
		r.sink(heap, i)
	}
	out := &chunker[T]{t: r.t, emit: emit}
	for len(heap) > 0 && out.err == nil {
		c := heap[0]
		out.add(c.frame[c.at])
		if c.at++; c.at == len(c.frame) {
			if err := r.refill(c); err != nil {
				return err
			} else if len(c.frame) == 0 {
				heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			}
		}
		r.sink(heap, 0)
	}
	return out.drain()
}

// refill leaves the frame empty at the end of the run.
func (r *runs[T]) refill(c *cursor[T]) error {
	frame, err, _ := c.next()
	if err == nil {
		c.frame, err = r.rows.Read(c.frame[:0], frame)
	}
	c.at = 0
	return err
}

func (r *runs[T]) sink(heap []*cursor[T], i int) {
	before := func(a, b *cursor[T]) bool { return cmp.Or(r.compare(&a.frame[a.at], &b.frame[b.at]), a.run-b.run) < 0 }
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
