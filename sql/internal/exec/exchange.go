package exec

import (
	"fmt"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/spill"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/sql/internal/expr"
)

// fewBytes is so little data that one task is best for it.
const fewBytes = 256 << 10

// allowanceOf returns how many bytes an operator may hold. However large the budget is, they stay within the limits of a vector and of a table of keys.
func allowanceOf(t *rdd.Task) int { return min(t.Allowance(), 512<<20) }

// partitionsFor returns how many partitions a shuffle of this many bytes needs for each partition to fit in a task's
// memory. It is an estimate: an operator spills if its partition is too large after all.
func (q *Query) partitionsFor(bytes float64) int {
	const mostPartitions, mostBytes = 512, 32 << 20 // a table of that size is not much slower than a small one
	needed := min(math.Ceil(bytes/float64(min(q.allowance/2+1, mostBytes))), mostPartitions)
	return q.partitions * max(1, (int(needed)+q.partitions-1)/q.partitions)
}

// coalesce has each task take several of the partitions of a large shuffle, one after another.
func (q *Query) coalesce(r *Rows) *Rows {
	if r.Partitions() <= q.partitions {
		return r
	}
	return rdd.Coalesce(r, q.partitions)
}

// A placer gives the partition of each row of a batch. It may leave out rows that it rejects.
type placer func(b *record.Batch) (*record.Batch, []int32, error)

func byHash(by []expr.Expr, columns []*expr.Column, place func(hash uint64) int) placer {
	k := newKeyer(by, columns, expr.Env{})
	var places []int32
	return func(b *record.Batch) (*record.Batch, []int32, error) {
		b, encoded, err := k.keys(b)
		if err != nil {
			return nil, nil, err
		}
		places = places[:0]
		for row := range b.Len {
			places = append(places, int32(place(shuffle.Hash(encoded.Bytes(row)))))
		}
		return b, places, nil
	}
}

// exchange shuffles rows so that equal keys share a partition. With no key, all rows go to one partition and keep their order.
func exchange(in *Rows, columns []*expr.Column, by []expr.Expr, partitions int) *Rows {
	if len(by) == 0 {
		partitions = 1
	}
	if partitions == 1 && in.Partitions() == 1 {
		return in
	}
	return shuffleRows(in, fmt.Sprint("Exchange by ", by), columns, partitions, func() placer {
		// Use the middle bits of the hash, since the next operator's hash table uses the highest and the lowest.
		return byHash(by, columns, func(hash uint64) int { return int(uint64(uint16(hash>>32)) * uint64(partitions) >> 16) })
	})
}

// shuffleRows moves each row to the partition that a placer chooses. Rows from one input partition stay in order.
func shuffleRows(in *Rows, name string, columns []*expr.Column, partitions int, newPlacer func() placer) *Rows {
	frames := rdd.ShuffleEach(in, name, partitions, func(t *rdd.Task, in partition, out *shuffle.Output) error {
		s := newScatter(t, columns, newPlacer(), out)
		defer s.flush()
		return in.Each(s.add)
	})
	return rdd.Transform(frames, "decode", func(_ *rdd.Task, in rdd.Partition[[]byte], emit rdd.Emit[*record.Batch]) error {
		return in.Each(decoder(columns, pushTo(emit)))
	})
}

// scatter encodes rows as frames for many partitions. It holds them back until each partition has enough for a frame of a useful size.
type scatter struct {
	out   *shuffle.Output
	place placer

	held     *record.Batch
	places   []int32
	maxBytes int

	rows, ends []int32
	frame      *record.Batch
	encoded    []byte
}

func newScatter(t *rdd.Task, columns []*expr.Column, place placer, out *shuffle.Output) *scatter {
	schema := expr.Schema(columns)
	return &scatter{out: out, place: place, held: record.NewBatch(schema), frame: record.NewBatch(schema), maxBytes: min(t.Allowance()/2, 8<<20)}
}

func (s *scatter) add(b *record.Batch) error {
	b, places, err := s.place(b)
	if err != nil {
		return err
	}
	enough := record.BatchRows / 4 * s.out.Partitions()
	if s.held.Len == 0 && b.Len >= enough {
		s.write(b, places)
		return nil
	}
	s.places = append(s.places, places...)
	err = appendRange(s.held, b, 0, b.Len)
	if s.held.Len >= 2*enough || s.held.Size() >= s.maxBytes {
		s.flush()
	}
	return err
}

func (s *scatter) flush() {
	s.write(s.held, s.places)
	s.held.Reset()
	s.places = s.places[:0]
}

func (s *scatter) write(b *record.Batch, places []int32) {
	// This is a counting sort. Partition p is counted in ends[p+1], so the prefix sums put
	// its start in ends[p], and placing its rows moves that to its end.
	s.rows, s.ends = slices.Grow(s.rows[:0], b.Len)[:b.Len], append(s.ends[:0], make([]int32, s.out.Partitions()+1)...)
	for _, p := range places {
		s.ends[p+1]++
	}
	for p := range s.out.Partitions() {
		s.ends[p+1] += s.ends[p]
	}
	for row, p := range places {
		s.rows[s.ends[p]] = int32(row)
		s.ends[p]++
	}
	values, start := &record.Batch{Len: b.Len, Columns: b.Columns}, int32(0)
	for p, end := range s.ends[:s.out.Partitions()] {
		for rows := range slices.Chunk(s.rows[start:end], record.BatchRows) {
			s.frame.Take(values, rows)
			s.encoded = record.AppendBatch(s.encoded[:0], s.frame)
			s.out.Add(p, s.encoded)
		}
		start = end
	}
}

// buckets holds rows that a task has spilled to disk, split by the hash of their keys.
type buckets struct {
	*scatter
	t       *rdd.Task
	columns []*expr.Column
}

func newBuckets(t *rdd.Task, columns []*expr.Column, by []expr.Expr, splits int) *buckets {
	place := byHash(by, columns, func(hash uint64) int { return spill.Bucket(hash, splits) })
	return &buckets{newScatter(t, columns, place, spill.NewBuckets(&t.Memory().Scratch)), t, columns}
}

// seal writes the remaining rows, and frees the buffers. No row can be added afterwards.
func (b *buckets) seal() error {
	b.flush()
	b.scatter = &scatter{out: b.out}
	return b.out.Seal()
}

func (b *buckets) part(i int) partition {
	return func(emit rdd.Emit[*record.Batch]) error {
		decode := decoder(b.columns, untilCancelled(b.t, pushTo(emit)))
		for frame, err := range b.out.Frames(i) {
			if err == nil {
				err = decode(frame)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (b *buckets) free() { b.out.Free() }
