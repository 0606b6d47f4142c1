package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// OwnTable is a table about a pipeline itself, such as streamd.rejected, for a batch query to read.
type OwnTable struct {
	Name    string
	Columns record.Schema
	Source  connector.Source
}

// OwnTables returns the tables that can be read from a checkpoint folder, even while its pipeline runs.
func OwnTables(store storage.Store) []OwnTable {
	return []OwnTable{
		newTable("streamd.rejected", store, rejectedParts, ledger.RejectedRows),
		newTable("streamd.batches", store, batchParts, batchRows),
		newTable("streamd.operators", store, operatorParts, operatorRows),
	}
}

// rejectedParts gives a task the files of several batches, which may share the marks of one retry.
func rejectedParts(ctx context.Context, store storage.Store) (parts [][][]string, err error) {
	const mostParts = 16
	batches, err := ledger.RejectedParts(ctx, store)
	return slices.Collect(slices.Chunk(batches, len(batches)/mostParts+1)), err
}

// batchRow is a row of streamd.batches.
type batchRow struct {
	Batch     int64     `json:"batch"`
	Time      time.Time `json:"time"`
	Seconds   float64   `json:"seconds"`
	Read      int64     `json:"read"`
	Used      int64     `json:"used"`
	Filtered  int64     `json:"filtered"`
	Rejected  int64     `json:"rejected"`
	Unmatched int64     `json:"unmatched"`
	Written   int64     `json:"written"`
}

func batchParts(ctx context.Context, store storage.Store) ([][]ledger.Completion, error) {
	h, err := ledger.ReadHistory(ctx, store)
	if err != nil || h.Checkpoint == nil {
		return nil, err
	}
	done := h.Checkpoint.Recent
	for _, p := range h.Plans {
		if p.Before != nil && p.Before.Batch > h.Checkpoint.Batch {
			done = append(done, *p.Before)
		}
	}
	return [][]ledger.Completion{done}, nil
}

func batchRows(_ context.Context, _ storage.Store, done []ledger.Completion, emit func([]batchRow) error) error {
	rows := make([]batchRow, len(done))
	for i, c := range done {
		rows[i] = batchRow{
			Batch: c.Batch, Time: time.UnixMicro(c.Time), Seconds: float64(c.Took) / 1e6,
			Read: c.Read, Used: c.Used, Filtered: c.Filtered, Rejected: ledger.CountRejected(c.Rejected), Unmatched: c.Unmatched, Written: c.Written,
		}
	}
	return emit(rows)
}

// storedTable is a source whose splits are parts of type P.
type storedTable[P any] struct {
	store  storage.Store
	schema record.Schema
	parts  func(context.Context, storage.Store) ([]P, error)
	read   func(context.Context, P, rdd.Emit[*record.Batch]) error
}

func newTable[P, T any](name string, store storage.Store,
	parts func(context.Context, storage.Store) ([]P, error),
	rows func(context.Context, storage.Store, P, func([]T) error) error,
) OwnTable {
	schema, batches := batchesOf[T]()
	return OwnTable{name, schema, storedTable[P]{store, schema, parts, func(ctx context.Context, part P, emit rdd.Emit[*record.Batch]) error {
		return rows(ctx, store, part, func(rows []T) error { return batches(rows, emit) })
	}}}
}

// batchesOf returns the columns of one of this package's row types, and a function that
// emits such rows.
func batchesOf[T any]() (record.Schema, func([]T, rdd.Emit[*record.Batch]) error) {
	mapping, err := record.MappingOf[T]()
	if err != nil {
		panic(err)
	}
	return mapping.Schema(), func(rows []T, emit rdd.Emit[*record.Batch]) (err error) {
		b := record.NewBatch(mapping.Schema())
		for ; len(rows) > 0 && err == nil; rows = rows[b.Len:] {
			err = mapping.Fill(b, rows[:min(len(rows), record.BatchRows)])
			if err == nil {
				err = emit.One(b)
			}
		}
		return err
	}
}

func (t storedTable[P]) Open(ctx context.Context, _ json.RawMessage) error {
	return ledger.CheckExists(ctx, t.store)
}

func (t storedTable[P]) Offer(ctx context.Context, _ connector.Want) (offer connector.Offer, err error) {
	parts, err := t.parts(ctx, t.store)
	offer.Splits = make([]connector.Split, len(parts))
	for i := 0; i < len(parts) && err == nil; i++ {
		offer.Splits[i].Range, err = json.Marshal(parts[i])
	}
	return offer, err
}

func (t storedTable[P]) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var part P
	if err := json.Unmarshal(split.Range, &part); err != nil {
		return err
	}
	positions := t.schema.Positions(columns)
	return t.read(ctx, part, func(batches []*record.Batch) (err error) {
		for i := 0; i < len(batches) && err == nil; i++ {
			err = emit(&record.Batch{Len: batches[i].Len, Columns: record.Gather(nil, batches[i].Columns, positions)})
		}
		return err
	})
}

var errNotAStream = errors.New("a pipeline's own records cannot be read as a stream")

func (storedTable[P]) Position() (json.RawMessage, error) { return nil, errNotAStream }
func (storedTable[P]) Advance([]connector.Split) error    { return errNotAStream }
func (storedTable[P]) Close() error                       { return nil }

func (storedTable[P]) Properties() connector.SourceProperties { return connector.SourceProperties{} }
