// Package radix sorts rows by a number, without comparing them.
package radix

import "math/bits"

// Rank stands for a row while it is sorted.
type Rank struct {
	Digit uint64
	Row   int
}

// Sort sorts ranks by their digits, and is stable. It overwrites spare, which must be at least as long. There may be at most 4 billion ranks.
func Sort(ranks, spare []Rank) { sortInto(ranks, spare[:len(ranks)], false) }

// Up to fewRanks are sorted by insertion, and more by up to mostBits of their digits at a time.
const fewRanks, mostBits = 24, 11

// sortInto starts from the highest bit in which the digits differ, and
// leaves the result in ranks or, with move, in spare.
func sortInto(ranks, spare []Rank, move bool) {
	var differing uint64
	for i := 1; i < len(ranks) && len(ranks) > fewRanks; i++ {
		differing |= ranks[i].Digit ^ ranks[0].Digit
	}
	if differing == 0 {
		if !move {
			spare = ranks
		}
		insertionSort(spare, ranks)
		return
	}
	distribute(ranks, spare, move, bits.Len64(differing), min(mostBits, bits.Len(uint(len(ranks)))))
}

// distribute puts the ranks into buckets by the width bits below bit top, and then sorts each bucket.
func distribute(ranks, spare []Rank, move bool, top, width int) {
	var counts [1 << mostBits]uint32
	shift, mask := uint(max(0, top-width))&63, uint64(1<<width-1)&uint64(len(counts)-1)
	for i := range ranks {
		counts[ranks[i].Digit>>shift&mask]++
	}
	var start, largest uint32
	for bucket, count := range counts[:mask+1] {
		counts[bucket], start, largest = start, start+count, max(largest, count)
	}
	for _, r := range ranks {
		at := &counts[r.Digit>>shift&mask]
		spare[*at] = r
		*at++
	}
	if largest <= fewRanks { // each is near its place, so one pass does for all buckets
		if move {
			ranks = spare
		}
		insertionSort(ranks, spare)
		return
	}
	start = 0
	for _, end := range counts[:mask+1] {
		if end > start {
			sortInto(spare[start:end], ranks[start:end], !move)
		}
		start = end
	}
}

// insertionSort sorts from into to, which may be the same slice.
func insertionSort(to, from []Rank) {
	for i, r := range from {
		for ; i > 0 && to[i-1].Digit > r.Digit; i-- {
			to[i] = to[i-1]
		}
		to[i] = r
	}
}
