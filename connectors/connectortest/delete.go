package connectortest

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// change is what an attempt writes and deletes.
type change struct{ written, deleted []int64 }

func batchOf(ns []int64) *record.Batch {
	b := record.NewBatch(Schema)
	b.Len, b.Columns[0].Ints = len(ns), ns
	return b
}

// begin gives an attempt its change. It skips the test if the sink cannot delete.
func (p process) begin(batch int64, partition int, c change) *attempt {
	p.Helper()
	w, err := p.sink.Begin(p.Context(), p.out, batch, partition)
	p.must(err)
	a := &attempt{Writer: w}
	p.Cleanup(a.Abort)
	deleter, ok := w.(connector.Deleter)
	if !ok || !p.sink.Properties(Schema).Upserts {
		p.Skip("the sink does not delete")
	}
	if c.written != nil {
		p.must(w.Write(batchOf(c.written)))
	}
	if c.deleted != nil {
		p.must(deleter.Delete(batchOf(c.deleted)))
	}
	return a
}

// apply commits a batch with a partition for each change, which a worker writes.
func (p process) apply(batch int64, changes ...change) {
	p.Helper()
	worker := p.worker()
	var receipts [][]byte
	for partition, c := range changes {
		receipt, err := worker.begin(batch, partition, c).Finish()
		p.must(err)
		receipts = append(receipts, receipt)
	}
	p.must(p.sink.Commit(p.Context(), batch, receipts))
}

// expectKeys flushes, and checks that a reader sees just these rows.
func (p process) expectKeys(want ...int64) {
	p.Helper()
	p.must(p.sink.Flush(p.Context()))
	got := slices.Sorted(slices.Values(p.Read()))
	if !slices.Equal(got, want) {
		p.Fatalf("the sink holds the rows %v, and not %v", got, want)
	}
}

func deleted(p *pipeline) {
	driver := p.start(0, 0)
	driver.apply(1, change{written: []int64{1, 2, 3}}, change{written: []int64{4, 5}})
	driver.apply(2, change{written: []int64{6}, deleted: []int64{1, 99}}, change{}, change{deleted: []int64{4}})
	driver.expectKeys(2, 3, 5, 6)
	driver.apply(3, change{deleted: []int64{2, 1}})
	driver.expectKeys(3, 5, 6)
	driver.apply(4, change{written: []int64{1}})
	driver.expectKeys(1, 3, 5, 6)
}

func deletedOnce(p *pipeline) {
	driver := p.start(0, 0)
	driver.apply(1, change{written: []int64{1, 2}})
	deletion := change{deleted: []int64{1}}
	driver.begin(2, 0, deletion).Abort()
	driver.expectKeys(1, 2)

	driver.begin(2, 0, deletion) // The driver crashes before the commit, and then after it.
	p.start(1, 2).apply(2, deletion)
	driver = p.start(1, 2)
	lost := p.worker().begin(2, 0, deletion)
	driver.apply(2, deletion)
	driver.expectKeys(2)

	driver.apply(3, change{written: []int64{1}})
	_, _ = lost.Finish() // it may fail, and nobody would hear of it
	driver.expectKeys(1, 2)
}
