package engine

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

// Fetch gives every process the partitions of r as encoded batches, computing a
// few at a time. A partition is cut short once it has more than limit bytes.
func Fetch(ctx context.Context, r *rdd.RDD[*record.Batch], limit int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		action := rdd.NewAction(r, "collect", func(_ *rdd.Task, in rdd.Partition[*record.Batch]) (encoded []byte, err error) {
			full := errors.New("past the limit")
			err = in.Each(func(b *record.Batch) error {
				encoded = record.AppendBatch(encoded, b)
				if len(encoded) > limit {
					return full
				}
				return nil
			})
			if errors.Is(err, full) {
				err = nil
			}
			return encoded, err
		})
		for wave := range slices.Chunk(r.Node().AllPartitions(), r.Context().Partitions()) {
			parts, err := action.Run(ctx, wave...)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, part := range parts {
				if !yield(part, nil) {
					return
				}
			}
		}
	}
}

// Collect returns all of r as encoded batches. It stops early, with more than limit bytes, if there are so many.
func Collect(ctx context.Context, r *rdd.RDD[*record.Batch], limit int) (encoded []byte, err error) {
	for part, err := range Fetch(ctx, r, limit) {
		encoded = append(encoded, part...)
		if err != nil || len(encoded) > limit {
			return encoded, err
		}
	}
	return encoded, nil
}
