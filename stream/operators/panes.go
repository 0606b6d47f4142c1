package operators

import (
	"errors"
	"iter"
	"slices"

	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// blocks are the totals that sliding windows are put together from. Those of level 0
// are the panes, and each of a higher level is the sum of four below it. A window of
// 3,600 panes is then about 15 blocks. Buckets are in the order of the blocks' starts,
// which is the order in which they expire.
type blocks struct {
	windows.Sliding
	top int // the highest level
}

const (
	levelBits = 4
	levelMask = 1<<levelBits - 1
)

func panesIn(level int) int64 { return 1 << (2 * level) }

// blockOf returns the bucket of the block that has a pane.
func blockOf(pane int64, level int) int64 { return pane&^(panesIn(level)-1)<<levelBits | int64(level) }

func newBlocks(w windows.Sliding) blocks {
	b := blocks{Sliding: w}
	for _, panes := w.Panes(0); b.top < levelMask && 3*panesIn(b.top+1) <= panes; {
		b.top++
	}
	return b
}

// of returns the fewest blocks that make up a window.
func (b blocks) of(window int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for pane, to := b.Panes(window); pane < to; {
			level := b.top
			for pane%panesIn(level) != 0 || pane+panesIn(level) > to {
				level--
			}
			if !yield(blockOf(pane, level)) {
				return
			}
			pane += panesIn(level)
		}
	}
}

// from returns the first bucket that a window, or any later one, can need.
func (b blocks) from(window int64) int64 {
	pane, _ := b.Panes(window)
	return blockOf(pane, 0)
}

// paneReducer is for sliding windows.
type paneReducer struct {
	totals
	blocks
	mode  Mode
	marks Marks

	// Of the group at hand:
	stored  *state.Group
	added   byBucket // what the batch adds to each block
	buckets []int64  // of those blocks, in order

	results byBucket
}

func (r *paneReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.stored, r.added = stored, byBucket{}
	err := r.sumBlocks(frames)
	r.buckets = r.added.buckets()

	open, closing, closed := r.EndedBy(r.marks.Before.Expired)+1, r.EndedBy(r.marks.Before.Closed), r.EndedBy(r.marks.After.Closed)
	switch last := r.EndedBy(windows.End); r.mode {
	case Complete:
		err = errors.Join(err, r.emit(open, last, r.whole))
	case Update:
		err = errors.Join(err, r.emit(open, last, r.touched))
	case Append:
		err = errors.Join(err, r.emit(open, closing, r.touched), r.emit(closing+1, closed, r.whole))
	}
	return errors.Join(err, r.store(w))
}

func (r *paneReducer) sumBlocks(frames [][]byte) (err error) {
	for level := 0; level <= r.top && len(frames) > 0 && err == nil; level++ {
		for _, frame := range frames {
			for in := state.Read(frame); in.Next(); {
				r.add(blockOf(in.Bucket>>levelBits, level), in.Key, in.Value)
			}
		}
		var sums state.Writer
		err = r.drain(func(bucket int64, key, value []byte) {
			if r.added.put(bucket, key, value); level < r.top {
				sums.Put(bucket, key, value)
			}
		})
		frames = [][]byte{sums.Frame()}
	}
	return err
}

// store adds to the state what later windows need.
func (r *paneReducer) store(w *state.Writer) error {
	needed := r.from(r.EndedBy(r.marks.After.Expired) + 1)
	w.Drop(r.stored, windows.Beginning, needed-1)
	at, _ := slices.BinarySearch(r.buckets, needed)
	if at == len(r.buckets) {
		return nil
	}
	for _, bucket := range r.buckets[at:] {
		for in := state.Read(r.added.frame(bucket)); in.Next(); {
			if old, found := r.stored.Get(bucket, shuffle.Hash(in.Key), in.Key); found {
				r.add(bucket, in.Key, old)
			}
			r.add(bucket, in.Key, in.Value)
		}
	}
	return r.drain(w.Put)
}

// An assembly adds up a window under the bucket of its end, or returns a later window
// to go on from, because those before it are empty.
type assembly func(window int64) (next int64)

// emit gives the results of the windows from first to last.
func (r *paneReducer) emit(first, last int64, assemble assembly) error {
	for window := first; window <= last; {
		if window = assemble(window); r.len() > 0 {
			if err := r.drain(r.results.put); err != nil {
				return err
			}
		}
	}
	return nil
}

// skipTo returns the first window, from this one on, that can have the block in a bucket.
func (r *paneReducer) skipTo(window, bucket int64) int64 {
	if bucket == state.Forever {
		return state.Forever
	}
	first, _ := r.Containing(bucket >> levelBits)
	return max(window, first)
}

func (r *paneReducer) nextAdded(window int64) int64 {
	if at, _ := slices.BinarySearch(r.buckets, r.from(window)); at < len(r.buckets) {
		return r.buckets[at]
	}
	return state.Forever
}

// whole is the assembly of all of a window's keys.
func (r *paneReducer) whole(window int64) int64 {
	bucket := r.nextAdded(window)
	if stored, ok := r.stored.Next(r.from(window)); ok {
		bucket = min(bucket, stored)
	}
	if next := r.skipTo(window, bucket); next > window {
		return next
	}
	end := r.Window(window).End
	for block := range r.of(window) {
		for e := range r.stored.Between(block, block) {
			r.add(end, e.Key, e.Value)
		}
		r.addNew(end, block)
	}
	return window + 1
}

// touched is the assembly of the keys that the batch added to.
func (r *paneReducer) touched(window int64) int64 {
	if next := r.skipTo(window, r.nextAdded(window)); next > window {
		return next
	}
	end := r.Window(window).End
	for block := range r.of(window) {
		for in := state.Read(r.added.frame(block)); in.Next(); {
			r.intern(end, in.Key)
		}
	}
	for block := range r.of(window) {
		for slot := range int32(r.len()) {
			_, key := r.at(slot)
			if old, found := r.stored.Get(block, shuffle.Hash(key), key); found {
				r.queue(slot, old, r.len())
			}
		}
		r.addNew(end, block)
	}
	return window + 1
}

func (r *paneReducer) addNew(end, block int64) {
	for in := state.Read(r.added.frame(block)); in.Next(); {
		r.add(end, in.Key, in.Value)
	}
}

func (r *paneReducer) finish([][]byte) ([][]byte, int64) { return r.results.all(), Never }
