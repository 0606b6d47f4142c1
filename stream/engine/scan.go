package engine

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Scan reads all of a source at once, as batches of the given columns. A
// malformed record is an error.
func Scan(ctx context.Context, rc *rdd.Context, name string, source connector.Source, columns record.Schema) (*rdd.RDD[*record.Batch], error) {
	splits, err := rdd.Outside(rc, func() ([]connector.Split, error) {
		if err := source.Open(ctx, nil); err != nil {
			return nil, err
		}
		offer, err := source.Offer(ctx, connector.Want{Tasks: rc.Driver().Slots()})
		return offer.Splits, err
	})
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return rdd.New(rc, "scan "+name, len(splits), func(t *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		return source.Read(t.Context(), splits[p], columns, func(b *record.Batch) error {
			if raw := b.Origin.Raw; raw != nil && len(raw.Rejections) > 0 {
				return fmt.Errorf("%s: %w", raw.Locate(raw.Rejections[0].Index), raw.Rejections[0].Err)
			}
			// The rows have no origin, so a later operator that fails on one gives an error instead of rejecting it.
			return emit.One(&record.Batch{Len: b.Len, Columns: b.Columns})
		})
	}), nil
}
