package engine

import (
	"context"
	"errors"
	"iter"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

// Fetch gives every process the batches of r, encoded and in order. A partition is cut short once it has more than limit bytes.
func Fetch(ctx context.Context, r *rdd.RDD[*record.Batch], limit int) iter.Seq2[[]byte, error] {
	return rdd.Fetch(ctx, r, "collect", func(in rdd.Partition[*record.Batch], add func(frame []byte)) error {
		var encoded []byte
		full, size := errors.New("past the limit"), 0
		err := in.Each(func(b *record.Batch) error {
			encoded = record.AppendBatch(encoded[:0], b)
			add(encoded)
			size += len(encoded)
			if size > limit {
				return full
			}
			return nil
		})
		if errors.Is(err, full) {
			return nil
		}
		return err
	})
}

// Collect returns all of r as encoded batches. It stops early once it has more than limit bytes.
func Collect(ctx context.Context, r *rdd.RDD[*record.Batch], limit int) (encoded []byte, err error) {
	for part, err := range Fetch(ctx, r, limit) {
		encoded = append(encoded, part...)
		if err != nil || len(encoded) > limit {
			return encoded, err
		}
	}
	return encoded, nil
}
