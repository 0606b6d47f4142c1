package aggregate

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Histogram gives at most the given number of bins, as an array of their centres and heights. Whenever
// there is one too many, it merges the two nearest (Ben-Haim and Tom-Tov, 2010).
func Histogram(bins int) Accumulator { return &histogram{most: bins} }

type histogram struct {
	cells[binned]
	most int
}

type binned struct {
	bins []sample // in order
	seed uint64
}

// draw returns the next value of java.util.Random, which Spark uses to choose among pairs of bins that are equally near.
func (b *binned) draw() float64 {
	const multiplier, firstSeed = 0x5deece66d, 31183
	b.seed = cmp.Or(b.seed, firstSeed^multiplier)
	next := func(bits int) uint64 {
		b.seed = (b.seed*multiplier + 11) & (1<<48 - 1)
		return b.seed >> (48 - bits)
	}
	return float64(next(26)<<27+next(27)) / (1 << 53)
}

// nearest returns the first of the two bins that are nearest each other.
func (b *binned) nearest() (at int) {
	least, ties := b.bins[1].value-b.bins[0].value, 1.0
	for i := 1; i < len(b.bins)-1; i++ {
		switch gap := b.bins[i+1].value - b.bins[i].value; {
		case gap < least:
			at, least, ties = i, gap, 1
		case gap == least:
			ties++
			if b.draw() <= 1/ties {
				at = i
			}
		}
	}
	return at
}

func (h *histogram) add(slot int32, s sample) {
	c := &h.at[slot]
	bins := c.bins
	at, found := slices.BinarySearchFunc(bins, s, func(a, b sample) int { return record.CompareFloats(a.value, b.value) })
	if found {
		bins[at].weight += s.weight
		return
	}
	c.bins = slices.Insert(bins, at, s)
	if len(c.bins) > h.most {
		nearest := c.nearest()
		a, b := c.bins[nearest], c.bins[nearest+1]
		total := float64(a.weight + b.weight)
		c.bins = slices.Replace(c.bins, nearest, nearest+2, sample{a.value*(float64(a.weight)/total) + b.value/total*float64(b.weight), a.weight + b.weight})
	}
}

func (h *histogram) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			h.add(slot, sample{floatAt(args[0], i), 1})
		}
	}
	return nil
}

func (h *histogram) Append(dst []byte, slot int32) []byte { return appendSamples(dst, h.at[slot].bins) }

func (h *histogram) Merge(slots []int32, partials wire.List) error {
	return mergeSamples(slots, partials, h.add)
}

func (h *histogram) Result(out *record.Vector, slot int32) error {
	if len(h.at[slot].bins) == 0 {
		out.AppendNull()
		return nil
	}
	bins := out.Children[0]
	for _, s := range h.at[slot].bins {
		appendFromFloat(bins.Children[0], s.value)
		appendFromFloat(bins.Children[1], float64(s.weight))
	}
	bins.EndStructs(len(h.at[slot].bins))
	out.EndList()
	return nil
}
