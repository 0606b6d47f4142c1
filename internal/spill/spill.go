// Package spill has the two ways in which an operator works on more rows than its task may hold. Both the RDD
// layer and SQL use them. Rows that are grouped by key are split into buckets, and rows that are sorted go into [Runs].
// Either way they lie in the scratch folder, as the compressed frames of a [shuffle.Output].
package spill

import (
	"math"
	"math/bits"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/shuffle"
)

// FrameBytes is about the size of a frame of encoded rows.
const FrameBytes = 32 << 10

// Keys that do not fit in memory are split by hash into so many buckets, which are
// taken one at a time, and split again if need be. A single key cannot be split.
const (
	BucketCount = 64
	MaxSplits   = 6
)

// NewBuckets returns an empty output on the disk, with a partition for each bucket.
func NewBuckets(scratch *memory.Scratch) *shuffle.Output {
	return shuffle.NewOutput(BucketCount, nil, scratch)
}

// Bucket returns the bucket of a key's hash. Splits is how many times the key's rows have been split before.
func Bucket(hash uint64, splits int) int {
	return int(Mix(hash+uint64(splits)) >> 32 * BucketCount >> 32)
}

// Allowance returns the bytes that a bucket may take before it is split again. After MaxSplits splits
// there is no limit, since more would not help.
func Allowance(bytes, splits int) int {
	if splits >= MaxSplits {
		return math.MaxInt
	}
	return bytes
}

// Mix makes each bit of its result depend on every bit of x.
func Mix(x uint64) uint64 {
	high, low := bits.Mul64(x^0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15)
	high, low = bits.Mul64(high^low, 0xd6e8feb86659fd93)
	return high ^ low
}
