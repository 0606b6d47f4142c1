package iceberg

import (
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// keySet holds the distinct values that rows have in some columns. What its methods return is valid until the next call.
//
// A stateful operator emits its results one key group at a time. If the first rows arrive in that order, the set has a shard for
// each group, so the current shard stays in the processor's cache. Otherwise the set has one shard.
type keySet struct {
	shards []state.Index
	count  int

	// These describe the rows of the current call.
	encoded *record.Vector
	extents []wire.Extent
	hashes  []uint64
	numbers []int32
}

// A keyRun is the consecutive rows [from, to), whose keys all belong to one shard.
type keyRun struct{ shard, from, to int }

// add adds the rows' keys, and returns each key's number within its shard. runs gives the shards.
func (k *keySet) add(columns []*record.Vector, rows int) []int32 {
	k.encode(columns, rows)
	if k.shards == nil && rows > 0 {
		k.makeShards()
	}
	for r := range k.runs() {
		k.count += len(k.shards[r.shard].InternAll(k.keysOf(r)))
	}
	return k.numbers
}

// find returns each row's key number, or -1 if the set lacks the key.
func (k *keySet) find(columns []*record.Vector, rows int) []int32 {
	if k.shards == nil {
		return slices.Repeat([]int32{-1}, rows)
	}
	k.encode(columns, rows)
	for r := range k.runs() {
		k.shards[r.shard].FindAll(k.keysOf(r))
	}
	return k.numbers
}

func (k *keySet) encode(columns []*record.Vector, rows int) {
	if k.encoded == nil {
		k.encoded = record.NewVector(record.Type{Kind: record.Binary})
	}
	keys.Encode(k.encoded, columns, rows)
	k.extents = slices.Grow(k.extents[:0], rows)[:rows]
	k.hashes = slices.Grow(k.hashes[:0], rows)[:rows]
	k.numbers = slices.Grow(k.numbers[:0], rows)[:rows]
	for row := range rows {
		from, to := k.encoded.Span(row)
		k.extents[row], k.hashes[row] = wire.Extent{From: uint32(from), To: uint32(to)}, shuffle.Hash(k.encoded.Data[from:to])
	}
}

func (k *keySet) makeShards() {
	const leastRun = 32
	runs := 1
	for row := 1; row < len(k.hashes); row++ {
		if state.GroupOf(k.hashes[row]) != state.GroupOf(k.hashes[row-1]) {
			runs++
		}
	}
	if runs*leastRun <= len(k.hashes) {
		k.shards = make([]state.Index, state.Groups)
	} else {
		k.shards = make([]state.Index, 1)
	}
}

// runs divides the rows of the last add or find into runs.
func (k *keySet) runs() iter.Seq[keyRun] {
	return func(yield func(keyRun) bool) {
		shardOf := func(row int) int { return state.GroupOf(k.hashes[row]) & (len(k.shards) - 1) }
		for r := (keyRun{}); r.to < len(k.hashes); {
			r.shard, r.from = shardOf(r.to), r.to
			for r.to < len(k.hashes) && shardOf(r.to) == r.shard {
				r.to++
			}
			if !yield(r) {
				return
			}
		}
	}
}

func (k *keySet) keysOf(r keyRun) (hashes []uint64, encoded wire.List, numbers []int32) {
	return k.hashes[r.from:r.to], wire.List{Data: k.encoded.Data, Extents: k.extents[r.from:r.to]}, k.numbers[r.from:r.to]
}

// keyBytes returns the length of all keys together.
func (k *keySet) keyBytes() (bytes int) {
	for i := range k.shards {
		bytes += k.shards[i].KeyBytes()
	}
	return bytes
}

// decode returns up to most of the keys, as columns.
func (k *keySet) decode(columns record.Schema, most int) []*record.Vector {
	b := record.NewBatch(columns)
	for i := range k.shards {
		for number := 0; number < k.shards[i].Len() && b.Len < most; number++ {
			keys.DecodeRow(b.Columns, k.shards[i].Key(int32(number)))
			b.Len++
		}
	}
	return b.Columns
}
