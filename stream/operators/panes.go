package operators

import (
	"cmp"
	"errors"
	"slices"

	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// paneReducer is for sliding windows.
type paneReducer struct {
	totals
	blocks
	mode  Mode
	marks Marks

	// Of the group at hand:
	stored  *state.Group
	added   byBucket            // what the batch adds to each block
	buckets []int64             // of those blocks, in order
	cores   [levelMask + 1]core // by level

	results *collector
}

// A core is the total of a window's blocks of some level and above, which the next windows share.
type core struct {
	run
	state.Writer
}

func (r *paneReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.stored = stored
	r.added.reset()
	for level := range r.cores {
		r.cores[level].run = run{}
	}
	err := r.sumBlocks(frames)
	r.buckets = r.added.buckets()

	open, closing, closed := r.EndedBy(r.marks.Before.Expired)+1, r.EndedBy(r.marks.Before.Closed), r.EndedBy(r.marks.After.Closed)
	switch last := r.EndedBy(windows.End); {
	case r.mode == Complete:
		err = errors.Join(err, r.emit(open, last, r.whole))
	case r.mode == Append:
		err = errors.Join(err, r.emit(open, closing, r.touched), r.emit(closing+1, closed, r.whole))
	case r.marks.Before.Withheld: // the mode has changed, and the open windows have yet to be written
		err = errors.Join(err, r.emit(open, closing, r.touched), r.emit(closing+1, last, r.whole))
	default:
		err = errors.Join(err, r.emit(open, last, r.touched))
	}
	return cmp.Or(errors.Join(err, r.store(w)), r.err)
}

func (r *paneReducer) sumBlocks(frames [][]byte) (err error) {
	for level := 0; level <= r.top && len(frames) > 0 && err == nil; level++ {
		for _, frame := range frames {
			for in := state.Read(frame); in.Next(); {
				r.add(blockOf(in.Bucket>>levelBits, level), in.Key, in.Value)
			}
		}
		sums := &r.cores[level].Writer // which is not yet in use
		sums.Reset()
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
			if err := cmp.Or(r.drain(r.results.put), r.results.cancelled()); err != nil {
				return err
			}
			r.results.flushIfFull()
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
	if stored, ok := r.stored.Next(r.from(window), state.Forever); ok {
		bucket = min(bucket, stored)
	}
	if next := r.skipTo(window, bucket); next > window {
		return next
	}
	r.addRun(r.Window(window).End, r.run(window), 0)
	return window + 1
}

// addRun adds up a run of some level's blocks under a bucket. The totals must be empty.
func (r *paneReducer) addRun(under int64, whole run, level int) {
	inner := r.inner(whole, level)
	if inner.from == inner.to {
		r.addBlocks(under, whole, level)
		return
	}
	c := &r.cores[level+1]
	if c.run != inner {
		c.run = inner
		c.Reset()
		r.addRun(state.Forever, inner, level+1)
		_ = r.drain(c.Put) // group reports a failure
	}
	r.addBlocks(under, run{whole.from, inner.from}, level)
	r.addAll(under, c.Frame())
	r.addBlocks(under, run{inner.to, whole.to}, level)
}

func (r *paneReducer) addBlocks(under int64, blocks run, level int) {
	for pane := blocks.from; pane < blocks.to; pane += panesIn(level) {
		block := blockOf(pane, level)
		for e := range r.stored.Between(block, block) {
			r.add(under, e.Key, e.Value)
		}
		r.addAll(under, r.added.frame(block))
	}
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
		r.addAll(end, r.added.frame(block))
	}
	return window + 1
}

func (r *paneReducer) addAll(under int64, frame []byte) {
	for in := state.Read(frame); in.Next(); {
		r.add(under, in.Key, in.Value)
	}
}

func (r *paneReducer) finish() outcome { return outcome{alarm: Never} }
