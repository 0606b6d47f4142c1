package operators

import (
	"iter"

	"github.com/streamd/streamd/windows"
)

// blocks numbers the partial totals from which overlapping windows are put together. The blocks of level 0 are the panes, and a block of a
// higher level is the sum of four blocks of the level below. So a window of 3,600 panes is the sum of about 15 blocks. Each block is a
// bucket of the state. The buckets are in the order of the blocks' starts, in which they expire.
type blocks struct {
	windows.Overlapping
	top int // the highest level
}

const (
	levelBits = 4
	levelMask = 1<<levelBits - 1
)

func panesIn(level int) int64 { return 1 << (2 * level) }

// blockOf returns the bucket of the block, at a level, that contains a pane.
func blockOf(pane int64, level int) int64 { return pane&^(panesIn(level)-1)<<levelBits | int64(level) }

func newBlocks(w windows.Overlapping) blocks {
	b := blocks{Overlapping: w}
	for b.top < levelMask && 3*panesIn(b.top+1) <= w.MostPanes() {
		b.top++
	}
	return b
}

// A run is the panes numbered from from up to, and not including, to.
type run struct{ from, to int64 }

func (b blocks) run(window int64) run {
	from, to := b.Panes(window)
	return run{from, to}
}

// inner returns the part of a run that whole blocks of the next higher level cover. If they cover none
// of it, inner returns an empty run at r's end.
func (b blocks) inner(r run, level int) run {
	mask := panesIn(level+1) - 1
	if in := (run{(r.from + mask) &^ mask, r.to &^ mask}); level < b.top && in.from < in.to {
		return in
	}
	return run{r.to, r.to}
}

// of returns the fewest blocks that make up a window.
func (b blocks) of(window int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for r := b.run(window); r.from < r.to; {
			level := b.top
			for r.from%panesIn(level) != 0 || r.from+panesIn(level) > r.to {
				level--
			}
			if !yield(blockOf(r.from, level)) {
				return
			}
			r.from += panesIn(level)
		}
	}
}

// from returns the first bucket that a window, or any later one, can need.
func (b blocks) from(window int64) int64 {
	pane, _ := b.Panes(window)
	return blockOf(pane, 0)
}
