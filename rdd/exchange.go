package rdd

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// scatter encodes rows into the frames of many partitions.
type scatter[T any] struct {
	rows    codec.Rows[T]
	out     *shuffle.Output
	pending [][]byte
	size    int // the bytes at which a frame is full
}

func newScatter[T any](t *Task, rows codec.Rows[T], out *shuffle.Output) *scatter[T] {
	const leastFrame = 1 << 10
	size := min(frameBytes, max(leastFrame, t.Allowance()/4/max(1, out.Partitions())))
	return &scatter[T]{rows, out, make([][]byte, out.Partitions()), size}
}

func (s *scatter[T]) add(partition int, row *T) {
	frame := s.rows.Append(s.pending[partition], row)
	if len(frame) >= s.size {
		s.out.Add(partition, frame)
		frame = frame[:0]
	}
	s.pending[partition] = frame
}

func (s *scatter[T]) finish() {
	for partition, frame := range s.pending {
		if len(frame) > 0 {
			s.out.Add(partition, frame)
		}
	}
	s.pending = nil
}

// exchange is [Shuffle] for typed rows. Watched lists the user's functions and values that write uses; see Context.watch.
func exchange[T, U any](r *RDD[T], name string, partitions int, write func(t *Task, in Partition[T], to *scatter[U]) error, watched ...any) *RDD[U] {
	rows, err := codec.RowsOf[U]()
	if partitions == 0 {
		err = errors.New("it needs at least one partition")
	}
	written := mapSide(r, name, partitions, func(t *Task, in Partition[T], out *shuffle.Output) error {
		to := newScatter(t, rows, out)
		defer to.finish()
		return write(t, in, to)
	})
	r.ctx.watch(written, watched...)
	if err != nil {
		err = fmt.Errorf("%s: %w", written, err)
	}
	return New(r.ctx, "shuffle", partitions, func(t *Task, p int, emit Emit[U]) error {
		return t.ReadShuffle(written, p, decoder(t, rows, emit))
	}, Parent{scheduler.Dependency{Parent: written}, cmp.Or(r.err, err)})
}

// placer returns a function that adds rows to the partitions of their keys.
func placer[K comparable, V any](k keyer[K], p Partitioner[K], to *scatter[Pair[K, V]]) Emit[Pair[K, V]] {
	partitions := p.Partitions()
	if _, ok := p.(byHash[K]); ok {
		return func(chunk []Pair[K, V]) error {
			for i := range chunk {
				to.add(scale(k.hash(&chunk[i].Key), partitions), &chunk[i])
			}
			return nil
		}
	}
	return func(chunk []Pair[K, V]) error {
		for i := range chunk {
			partition := p.Partition(chunk[i].Key)
			if partition < 0 || partition >= partitions {
				return fmt.Errorf("the partitioner %T put the key %v in partition %d of %d", p, chunk[i].Key, partition, partitions)
			}
			to.add(partition, &chunk[i])
		}
		return nil
	}
}

// PartitionBy moves each row to the partition that p gives its key. It returns r if the
// rows are there already.
func PartitionBy[K comparable, V any](r *RDD[Pair[K, V]], p Partitioner[K]) *RDD[Pair[K, V]] {
	return partitionBy(r, "partitionBy", partitionerFor(r.ctx, []Partitioner[K]{p}))
}

func partitionBy[K comparable, V any](r *RDD[Pair[K, V]], name string, p Partitioner[K]) *RDD[Pair[K, V]] {
	if samePartitioner(r.partitioner, p) {
		return r
	}
	k := keyerFor(r)
	return exchange(r, name, p.Partitions(), func(_ *Task, in Partition[Pair[K, V]], to *scatter[Pair[K, V]]) error {
		return in(placer(k, p, to))
	}, p).partitionedBy(p)
}

// Repartition deals the rows out evenly over so many partitions.
func Repartition[T any](r *RDD[T], partitions int) *RDD[T] {
	partitions = cmp.Or(partitions, r.ctx.partitions)
	return exchange(r, "repartition", partitions, func(t *Task, in Partition[T], to *scatter[T]) error {
		next := share(partitions, t.Partition(), r.Partitions())
		return in(func(chunk []T) error {
			for i := range chunk {
				to.add(next, &chunk[i])
				next = (next + 1) % partitions
			}
			return nil
		})
	})
}
