package rdd

import (
	"unsafe"

	"github.com/streamd/streamd/internal/codec"
)

// keySet numbers the keys of the bags that share it, and counts the bytes of all their values.
type keySet[K comparable] struct {
	table[K, struct{}]
	valueBytes int
}

// bag holds the values of one input of a grouping or a join, by the numbers of their keys. If they do
// not fit in memory, it spills them all to overflow.
type bag[K comparable, V any] struct {
	keys     *keySet[K]
	ids      []int32
	values   []V
	starts   []int32 // where each key's values start, after group; nil if value i is the only value of key i
	overflow buckets[K, V]
}

func newBag[K comparable, V any](t *Task, keys *keySet[K], rows codec.Rows[Pair[K, V]], splits int) *bag[K, V] {
	k := keys.keyer
	k.a, k.b = nil, nil
	return &bag[K, V]{keys: keys, overflow: buckets[K, V]{keyer: k, t: t, rows: rows, splits: splits}}
}

// load adds a partition's rows, and spills once the bags of the key set hold more than the given bytes.
func (b *bag[K, V]) load(in Partition[Pair[K, V]], bytes int) error {
	return inSteps(in, func(rows []Pair[K, V]) {
		if b.overflow.used() {
			_ = b.overflow.add(rows) // seal reports a failure
			return
		}
		b.ids, b.values = doubled(b.ids, number(&b.keys.table, rows, true)...), withRoom(b.values, len(rows))
		for i := range rows {
			b.values = append(b.values, rows[i].Value)
		}
		// Grouping takes a copy of the values.
		b.keys.valueBytes += weigh(b.overflow.rows, rows) + len(rows)*int(unsafe.Sizeof(rows[0].Value)+4)
	}, func() error {
		if !b.overflow.used() && len(b.keys.entries) > 1 && b.keys.weight()+b.keys.valueBytes > bytes {
			b.spill()
		}
		return nil
	})
}

// spill moves the bag's rows to its buckets on disk. All later rows go there too.
func (b *bag[K, V]) spill() {
	var row [1]Pair[K, V]
	_ = b.overflow.add(nil) // seal reports a failure
	for i, id := range b.ids {
		row[0] = Pair[K, V]{b.keys.entries[id].Key, b.values[i]}
		_ = b.overflow.add(row[:])
	}
	b.ids, b.values = nil, nil
}

// group puts the values of each key together, in the order in which they came.
func (b *bag[K, V]) group() {
	keys, inOrder := len(b.keys.entries), true
	for i, id := range b.ids {
		inOrder = inOrder && int(id) == i
	}
	if inOrder && len(b.ids) == keys {
		return
	}
	// This is a counting sort. Key i is counted in starts[i+2], so that placing the values leaves key i's start in starts[i].
	b.starts = make([]int32, keys+2)
	for _, id := range b.ids {
		b.starts[id+2]++
	}
	for i := 2; i < len(b.starts); i++ {
		b.starts[i] += b.starts[i-1]
	}
	grouped := make([]V, len(b.values))
	for i, id := range b.ids {
		grouped[b.starts[id+1]] = b.values[i]
		b.starts[id+1]++
	}
	b.ids, b.values = nil, grouped
}

// of returns the values of a key, once they are grouped.
func (b *bag[K, V]) of(id int32) []V {
	start, end := id, id+1
	if b.starts != nil {
		start, end = b.starts[id], b.starts[id+1]
	}
	if start == end {
		return nil
	}
	return b.values[start:end:end]
}
