package main

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/bench/results"
)

const (
	smallBatch = 10 // records
	// smallDensity gives the workload totals 20 keys. Batches of 10 records then write 8 rows each on average, while batches of 12 write only
	// 7.7 rows for each 10 records. So the count of rows shows whether an engine kept to the limit on a batch.
	smallDensity      = 100
	leastRowsOfABatch = 7.8
)

// smallBatches measures a run of near-empty batches, back to back, and gives the time of one.
func (b *bench) smallBatches(ctx context.Context, t trial) ([]results.Row, error) {
	t.spec.Density = smallDensity
	samples, err := b.sample(ctx, t, smallBatch)
	if err != nil {
		return nil, err
	}
	row, batches := b.row(t, samples), float64(t.spec.Records)/smallBatch
	if float64(row.Written) < leastRowsOfABatch*batches {
		return nil, fmt.Errorf("%d rows are too few for %.0f batches", row.Written, batches)
	}
	if t.engine.onJVM() && !b.cold {
		err = b.discount(ctx, t, 0, &row)
	}
	row.Seconds, row.CPUSeconds = row.Seconds/batches, row.CPUSeconds/batches
	return []results.Row{row}, err
}
