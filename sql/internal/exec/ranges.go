package exec

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
)

// sort sorts the rows of a batch query in parallel. A first pass samples the sort keys and cuts them into ranges of about equal size, and
// each range becomes a partition. If the first pass finds few rows, it keeps them all, and one task sorts them.
func (q *Query) sort(ctx context.Context, n *plan.Sort, in *Rows) (*Rows, error) {
	if n.Top <= maxTopRows || q.isFew(n.Input, in) {
		return q.apply(n, in), nil
	}
	columns, o := n.Columns(), newOrdering(n.Order, n.Columns())
	var bounds [][]byte
	if !q.describe {
		samples, err := rdd.NewAction(in, "sample", sampleTask(o, in.Partitions())).Run(ctx)
		if err != nil {
			return nil, err
		}
		frames, isAll, size := [][]byte(nil), true, 0
		for _, s := range samples {
			frames, isAll, size = append(frames, s.All), isAll && s.Bytes == len(s.All), size+s.Bytes+sortBytesPerRow*s.Rows
		}
		if isAll {
			return q.apply(n, rdd.Coalesce(q.fromFrames(columns, frames), 1)), nil
		}
		bounds = cut(samples, q.partitionsFor(float64(size)))
	}
	ranges := shuffleRows(in, "Exchange by range", columns, len(bounds)+1, func() placer { return byRange(o, bounds) })
	return q.coalesce(q.transform(ranges, plan.Describe(n), sortTask(n.Order, columns))), nil
}

// A sample describes the rows of one partition.
type sample struct {
	Rows, Bytes int
	// Keys has a prefix of the sort key of one row in each Every rows.
	Keys  [][]byte
	Every int
	// All is the rows, encoded, if they are few. Bytes is then its length.
	All []byte
}

func sampleTask(o ordering, partitions int) func(*rdd.Task, partition) (sample, error) {
	const allKeys, allBytes, keyBytes = 1 << 16, 1 << 20, 64
	maxKeys, maxBytes := max(allKeys/max(partitions, 1), 64), allBytes/max(partitions, 1)
	return func(_ *rdd.Task, in partition) (s sample, err error) {
		var key []byte
		s.Every = 1
		err = in.Each(func(b *record.Batch) error {
			for row := len(s.Keys)*s.Every - s.Rows; row < b.Len; row = len(s.Keys)*s.Every - s.Rows {
				key = o.appendKey(key[:0], b, row)
				s.Keys = append(s.Keys, bytes.Clone(key[:min(len(key), keyBytes)]))
				if len(s.Keys) == 2*maxKeys {
					s.thin()
				}
			}
			s.Rows += b.Len
			if size := b.Size(); s.Bytes+size > maxBytes {
				s.All, s.Bytes = nil, s.Bytes+size
			} else {
				s.All = record.AppendBatch(s.All, b)
				s.Bytes = len(s.All)
			}
			return nil
		})
		return s, err
	}
}

// thin drops every second key.
func (s *sample) thin() {
	for i := range len(s.Keys) / 2 {
		s.Keys[i] = s.Keys[2*i]
	}
	s.Keys, s.Every = s.Keys[:len(s.Keys)/2], 2*s.Every
}

// cut returns the keys at which the ranges after the first start. There are fewer if many rows tie.
func cut(samples []sample, ranges int) (bounds [][]byte) {
	type weighed struct {
		key  []byte
		rows int
	}
	var all []weighed
	total := 0
	for _, s := range samples {
		for _, key := range s.Keys {
			all, total = append(all, weighed{key, s.Every}), total+s.Every
		}
	}
	slices.SortFunc(all, func(a, b weighed) int { return bytes.Compare(a.key, b.key) })
	passed := 0
	for _, w := range all {
		if passed*ranges >= (len(bounds)+1)*total {
			bounds = append(bounds, w.key)
		}
		passed += w.rows
	}
	return slices.CompactFunc(bounds, bytes.Equal)
}

func byRange(o ordering, bounds [][]byte) placer {
	var key []byte
	var places []int32
	return func(b *record.Batch) (*record.Batch, []int32, error) {
		places = places[:0]
		for row := range b.Len {
			key = o.appendKey(key[:0], b, row)
			places = append(places, int32(sort.Search(len(bounds), func(i int) bool { return bytes.Compare(key, bounds[i]) < 0 })))
		}
		return b, places, nil
	}
}
