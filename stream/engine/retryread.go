package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// overRetried returns an RDD with one partition if the batch retries records of a source. One task takes them all, so they keep their order.
func overRetried[T any](b *Batch, source string, compute func(*rdd.Task, rdd.Emit[T]) error) *rdd.RDD[T] {
	partitions := 0
	if slices.Contains(b.plan.Retry.Sources, source) {
		partitions = 1
	}
	return rdd.New(b.rc, "retry "+source, partitions, func(t *rdd.Task, _ int, emit rdd.Emit[T]) error { return compute(t, emit) })
}

// retryInput reads the retry's input once for all of a process's tasks, which must not change it.
func (b *Batch) retryInput(ctx context.Context) (ledger.RetryInput, error) {
	if in := b.retried.Load(); in != nil {
		return *in, nil
	}
	in, err := b.plan.Retry.Read(ctx, b.store)
	if err == nil {
		b.retried.Store(&in)
	}
	return in, err
}

// readRetried decodes those of a retry's records that the task's route is to get.
func (r *readTask) readRetried() error {
	ctx, source := r.task.Context(), r.reader.source
	in, err := r.batch.retryInput(ctx)
	if err != nil {
		return err
	}
	r.begin(0)
	router, own := newRouter(r.batch.routes, in), r.routes()
	var records []connector.Rejected
	var all int64
	for i := range in.Records {
		k := &in.Records[i]
		if k.Source != source.name {
			continue
		}
		all++
		if sets.Overlap(router.route(k, in.Routes).feed, own) {
			records, r.rejects.retried = append(records, rejectedOf(k, in.RecordSet)), append(r.rejects.retried, k.Key())
		}
	}
	if len(records) > 0 {
		if err := r.decodeRetried(ctx, records); err != nil {
			return err
		}
	}
	// Every route reports the same number of records. Retried records do not count towards the source's streak of unusable
	// records.
	r.rejects.Read, r.rejects.Streak = all, 0
	return r.end()
}

func (r *readTask) decodeRetried(ctx context.Context, records []connector.Rejected) error {
	source := r.reader.source
	retrier := source.Properties().Retrier
	if retrier == nil {
		return fmt.Errorf("the source %s can no longer decode the records that the batch retries", source.name)
	}
	errMiscounted := fmt.Errorf("the source %s did not give each of the retried records once", source.name)
	err := retrier.Decode(ctx, records, r.reader.columns, func(decoded *record.Batch) error {
		raw, rest := decoded.Origin.Raw, records[r.rejects.Read:]
		if len(raw.Values) > len(rest) {
			return errMiscounted
		}
		raw.Locate = func(i int) string { return rest[i].Position }
		return r.take(decoded, nil)
	})
	if err == nil && r.rejects.Read != int64(len(records)) {
		return errMiscounted
	}
	return err
}

// rejectedOf returns a record as its source knows it.
func rejectedOf(k *ledger.KeptRecord, set *ledger.RecordSet) connector.Rejected {
	r := connector.Rejected{Position: k.Position, Bytes: k.Bytes, Context: set.Contexts[k.Context], Recalled: k.Recalled}
	if k.Original != nil {
		r.Bytes = k.Original
	}
	return r
}

// markRetried stores what became of each record, once the sinks have a retry's batch.
func (e *executor) markRetried(ctx context.Context, b *Batch) error {
	in, err := b.retryInput(ctx)
	if err != nil {
		return err
	}
	router := newRouter(b.routes, in)
	marks := ledger.Marks{Batch: b.plan.Batch, Request: in.Request.ID, Routes: in.Routes, Records: map[string]ledger.Mark{}}
	for _, table := range b.routes {
		marks.Routes[table.digest] = table.stored
	}
	for i := range in.Records {
		k := &in.Records[i]
		decided := router.route(k, in.Routes)
		marks.Records[k.Key()] = ledger.Mark{Misses: decided.remaining(k), Refusal: decided.refusal}
	}
	return e.folder.MarkRetried(ctx, in, marks)
}
