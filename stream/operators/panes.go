package operators

import (
	"cmp"
	"errors"
	"slices"

	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// paneReducer aggregates in overlapping windows. A block is part of many windows, so each key is
// hashed only when its block is read, and is known by its number from then on.
type paneReducer struct {
	blocks
	mode  Mode
	marks Marks
	sum   blockSum
	due   int64 // State.Due, for the groups so far

	// These are for the current group.
	stored *state.Group
	keys   state.Index
	added  blockSet            // what the batch adds to each block
	loaded blockSet            // the stored blocks that the latest windows have read
	fresh  int                 // how many bytes have been added to loaded since it was last emptied
	cores  [levelMask + 1]core // by level

	old     block
	arrived state.Columns
	hashes  []uint64
	numbers []int32
	results *collector
}

// mostLoaded bounds the memory of the loaded blocks, since a group may be larger than memory.
const mostLoaded = 4 << 20

// A core is the total of a window's blocks of some level and above. Consecutive windows often have the same core, so it is kept.
type core struct {
	run
	block
}

func (r *paneReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.stored = stored
	r.keys.Reset()
	r.added.dropBefore(state.Forever)
	r.loaded.dropBefore(state.Forever)
	for level := range r.cores {
		r.cores[level].run = run{}
	}
	stored.Sweep(frames...)
	for _, frame := range ahead(frames) {
		r.absorb(frame)
	}
	r.sumBlocks()

	var err error
	open, closing, closed := r.EndedBy(r.marks.Before.Expired)+1, r.EndedBy(r.marks.Before.Closed), r.EndedBy(r.marks.After.Closed)
	switch last := r.EndedBy(windows.End); {
	case r.mode == Complete:
		err = r.emit(open, last, r.whole)
	case r.mode == Append:
		err = errors.Join(r.emit(open, closing, r.touched), r.emit(closing+1, closed, r.whole))
	case r.marks.Before.Withheld: // the mode has changed, and the open windows have yet to be written
		err = errors.Join(r.emit(open, closing, r.touched), r.emit(closing+1, last, r.whole))
	default:
		err = r.emit(open, last, r.touched)
	}
	r.store(w)
	r.due = min(r.due, r.firstEnd(closed+1))
	return cmp.Or(err, r.sum.err)
}

// absorb adds the entries of a frame to their panes, where a key may come more than once.
func (r *paneReducer) absorb(frame []byte) {
	in := &r.arrived
	in.Decode(frame)
	r.hashes, r.numbers = r.hashes[:0], slices.Grow(r.numbers[:0], len(in.Buckets))[:len(in.Buckets)]
	for i := range in.Buckets {
		r.hashes = append(r.hashes, shuffle.Hash(in.Keys.At(i)))
	}
	r.keys.InternAll(r.hashes, in.Keys, r.numbers)
	var pane *block
	for i, bucket := range in.Buckets {
		if i == 0 || bucket != in.Buckets[i-1] {
			pane, _ = r.added.open(bucket)
		}
		pane.put(r.numbers[i], in.Values.At(i))
	}
}

// sumBlocks combines the entries of each key in each added pane, and then sums the panes into the blocks of the higher levels.
func (r *paneReducer) sumBlocks() {
	for _, pane := range r.added.blocks {
		if r.sum.repeats(pane) {
			r.sum.add(pane)
			r.sum.drainTo(pane)
		}
	}
	if r.top == 0 {
		return
	}
	below := slices.Clone(r.added.buckets)
	for level := 1; level <= r.top; level++ {
		made := below[:0]
		for len(below) > 0 {
			bucket := blockOf(below[0]>>levelBits, level)
			for ; len(below) > 0 && blockOf(below[0]>>levelBits, level) == bucket; below = below[1:] {
				r.sum.add(r.added.find(below[0]))
			}
			total, _ := r.added.open(bucket)
			r.sum.drainTo(total)
			made = append(made, bucket)
		}
		below = made
	}
}

// store merges into the state the added blocks that later windows need, and drops the blocks that none does.
func (r *paneReducer) store(w *state.Writer) {
	needed := r.from(r.EndedBy(r.marks.After.Expired) + 1)
	w.Drop(r.stored, windows.Beginning, needed-1)
	at, _ := slices.BinarySearch(r.added.buckets, needed)
	for _, bucket := range r.added.buckets[at:] {
		added := r.added.find(bucket)
		put := func(key int32, value []byte) { w.Put(bucket, r.keys.Key(key), value) }
		r.lookUp(&r.old, bucket, added.keys)
		if len(r.old.keys) == 0 {
			added.each(put)
			continue
		}
		r.sum.add(&r.old)
		r.sum.add(added)
		r.sum.drain(put)
	}
}

// lookUp fills b with the values that a stored block has for some keys.
func (r *paneReducer) lookUp(b *block, bucket int64, keys []int32) {
	b.reset()
	if !r.stored.MayHave(bucket) {
		return
	}
	r.hashes = r.hashes[:0]
	for _, key := range keys {
		r.hashes = append(r.hashes, r.keys.Hash(key))
	}
	r.stored.WarmKeys(bucket, r.hashes)
	for i, key := range keys {
		value, found := r.stored.Get(bucket, r.hashes[i], r.keys.Key(key))
		if found {
			b.put(key, value)
		}
	}
}

// load returns all of a stored block.
func (r *paneReducer) load(bucket int64) *block {
	b, isNew := r.loaded.open(bucket)
	if isNew {
		for e := range r.stored.Between(bucket, bucket) {
			key, _ := r.keys.Intern(shuffle.Hash(e.Key), e.Key)
			b.put(key, e.Value)
		}
		r.fresh += len(b.values.Data)
	}
	return b
}

// An assembly adds up one window in r.sum, and returns the next window to try. It may skip windows that it knows to be empty.
type assembly func(window int64) (next int64)

// emit gives the results of the windows from first to last, each under the bucket of its end.
func (r *paneReducer) emit(first, last int64, assemble assembly) error {
	for window := first; window <= last; {
		next := assemble(window)
		if len(r.sum.keys) > 0 {
			end := r.Window(window).End
			r.sum.drain(func(key int32, value []byte) { r.results.put(end, r.keys.Key(key), value) })
			if err := cmp.Or(r.sum.err, r.results.cancelled()); err != nil {
				return err
			}
			r.results.flushIfFull()
		}
		window = next
	}
	return nil
}

// skipTo returns the first window, no earlier than the given one, that can contain the block in a bucket.
func (r *paneReducer) skipTo(window, bucket int64) int64 {
	if bucket == state.Forever {
		return state.Forever
	}
	first, _ := r.Containing(bucket >> levelBits)
	return max(window, first)
}

// firstEnd returns State.Due for the current group, given the first open window.
func (r *paneReducer) firstEnd(window int64) int64 {
	if !r.stored.InMemory() {
		return windows.Beginning
	}
	for bucket := r.nextBlock(r.from(window)); bucket != state.Forever; bucket = r.nextBlock(bucket + 1) {
		if bucket&levelMask == 0 { // a block that is larger than a pane may start before its first rows
			return r.Window(r.skipTo(window, bucket)).End
		}
	}
	return Never
}

// nextBlock returns the first bucket, from this one on, that is stored or added to, or state.Forever.
func (r *paneReducer) nextBlock(from int64) int64 {
	if stored, ok := r.stored.Next(from, state.Forever); ok {
		return min(stored, r.nextAdded(from))
	}
	return r.nextAdded(from)
}

func (r *paneReducer) nextAdded(from int64) int64 {
	at, _ := slices.BinarySearch(r.added.buckets, from)
	if at < len(r.added.buckets) {
		return r.added.buckets[at]
	}
	return state.Forever
}

// whole is an assembly that adds up all of a window's keys.
func (r *paneReducer) whole(window int64) int64 {
	panes := r.run(window)
	from := blockOf(panes.from, 0)
	r.loaded.dropBefore(from)
	if r.fresh > mostLoaded {
		r.loaded, r.fresh = blockSet{}, 0
	}
	r.addRun(panes, 0)
	if len(r.sum.keys) > 0 {
		return window + 1
	}
	return r.skipTo(window+1, r.nextBlock(from))
}

// addRun adds up a run of some level's blocks. The sum must be empty.
func (r *paneReducer) addRun(whole run, level int) {
	inner := r.inner(whole, level)
	if inner.from == inner.to {
		r.addBlocks(whole, level)
		return
	}
	c := &r.cores[level+1]
	if c.run != inner {
		c.run = inner
		r.addRun(inner, level+1)
		r.sum.drainTo(&c.block)
	}
	r.addBlocks(run{whole.from, inner.from}, level)
	r.sum.add(&c.block)
	r.addBlocks(run{inner.to, whole.to}, level)
}

func (r *paneReducer) addBlocks(blocks run, level int) {
	for pane := blocks.from; pane < blocks.to; pane += panesIn(level) {
		bucket := blockOf(pane, level)
		r.sum.add(r.load(bucket))
		r.sum.add(r.added.find(bucket))
	}
}

// touched is an assembly that adds up only the keys to which the batch added rows.
func (r *paneReducer) touched(window int64) int64 {
	next := r.skipTo(window, r.nextAdded(r.from(window)))
	if next > window {
		return next
	}
	for bucket := range r.of(window) {
		r.sum.include(r.added.find(bucket))
	}
	for bucket := range r.of(window) {
		r.lookUp(&r.old, bucket, r.sum.keys)
		r.sum.add(&r.old)
		r.sum.add(r.added.find(bucket))
	}
	return window + 1
}

func (r *paneReducer) firstDue() int64 { return r.due }

func (r *paneReducer) finish() outcome { return outcome{alarm: Never} }
