package rdd

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// Lookup returns the values of a key. If r has a partitioner, it computes one partition.
func Lookup[K comparable, V any](ctx context.Context, r *RDD[Pair[K, V]], key K) ([]V, error) {
	var partitions []int
	unused := keyerFor(r)
	if p := PartitionerOf(r); p != nil && r.err == nil {
		partitions = []int{p.Partition(key)}
	}
	return compute(ctx, r, "lookup", partitions, func(_ *Task, in Partition[Pair[K, V]]) (values []V, err error) {
		k := unused
		err = in(func(chunk []Pair[K, V]) error {
			for i := range chunk {
				if k.equal(&chunk[i].Key, &key) {
					values = append(values, chunk[i].Value)
				}
			}
			return nil
		})
		return values, err
	}, concat, key)
}

// Index lets the tasks of other RDDs look up keys. A process keeps each partition that it has read for as
// long as the index is reachable, and that memory does not count toward its budget.
type Index[K comparable, V any] struct {
	node        *scheduler.Node
	partitioner Partitioner[K]
	keyer       keyer[K]
	rows        codec.Rows[Pair[K, V]]
	parts       []indexPart[K, V]
	err         error
}

type indexPart[K comparable, V any] struct {
	loading sync.Mutex
	loaded  atomic.Pointer[bag[K, V]]
}

// NewIndex returns an index of r, and computes nothing yet.
func NewIndex[K comparable, V any](r *RDD[Pair[K, V]]) *Index[K, V] {
	p := partitionerFor(r.ctx, nil, PartitionerOf(r))
	r = partitionBy(r, "partitionBy", p)
	changed := r.CheckCaptured() // Checked here, because the index is in no action's lineage.
	x := &Index[K, V]{partitioner: p, keyer: keyerFor(r), rows: r.encoding(), parts: make([]indexPart[K, V], r.Partitions())}
	x.err, x.node = cmp.Or(r.err, changed), mapSide(r, "index", 1, func(_ *Task, in Partition[Pair[K, V]], out *shuffle.Output) error {
		return encodeAll(x.rows, in, func(frame []byte) error {
			out.Add(0, frame)
			return nil
		})
	})
	return x
}

// Lookup returns the values of a key, which are read-only. If it returns an error, the task must return that error:
// when the key's partition is missing, the scheduler computes it and runs the task again.
func (x *Index[K, V]) Lookup(t *Task, key K) ([]V, error) {
	if x.err != nil {
		return nil, x.err
	}
	k := x.keyer
	hash, partition := k.hash(&key), 0
	if p, ok := x.partitioner.(byHash[K]); ok {
		partition = scale(hash, int(p))
	} else {
		partition = x.partitioner.Partition(key)
	}
	b, err := x.load(t, partition)
	if err != nil {
		return nil, err
	}
	if id, _ := b.keys.find(&k, &key, hash); id != absent {
		return b.of(id), nil
	}
	return nil, nil
}

func (x *Index[K, V]) load(t *Task, partition int) (*bag[K, V], error) {
	part := &x.parts[partition]
	if b := part.loaded.Load(); b != nil {
		return b, nil
	}
	part.loading.Lock()
	defer part.loading.Unlock()
	if b := part.loaded.Load(); b != nil {
		return b, nil
	}
	b := newBag(nil, &keySet[K]{table: table[K, struct{}]{keyer: x.keyer}}, x.rows, 0)
	b.keys.grow(0)
	if err := b.load(func(emit Emit[Pair[K, V]]) error { return t.Consult(x.node, partition, decoder(t, x.rows, emit)) }, math.MaxInt); err != nil {
		return nil, err
	}
	b.group()
	part.loaded.Store(b)
	return b, nil
}
