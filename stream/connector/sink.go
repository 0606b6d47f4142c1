package connector

import (
	"context"
	"errors"

	"github.com/streamd/streamd/record"
)

// A Sink publishes each partition of each batch exactly once.
//
// Every process builds the same Sink, so building one does no I/O. The driver
// calls Open, Commit and Flush from one goroutine. Begin runs in tasks,
// concurrently, on any process, with or without Open.
//
// Batches come in order, and a batch starts only when the previous one is committed. After a crash only the last planned batch
// is in doubt, and it is written again with the same rows in the same partitions. A partition whose task was lost is also
// written again, perhaps while the lost attempt is still running. The sink must store a marker with the data, so that it
// publishes only one of these attempts. The number of partitions differs from batch to batch.
type Sink interface {
	// Properties says what else the sink does for rows with these columns. It does no I/O, and may come before Open.
	Properties(columns record.Schema) SinkProperties

	// Open checks the sink against the log and fences off earlier drivers. It fails
	// soon if the sink is missing or unreachable, holds a batch after
	// from.Planned ([ErrSinkAhead]), or holds another pipeline's output and from.Share
	// is not set. After ErrSinkAhead it may be called again.
	Open(ctx context.Context, out Output, from Resume) error

	// Begin starts an attempt to write one partition of a batch. Numbering starts
	// at 1. It and the Writer wait for a sink that has become unreachable, until
	// ctx ends, or return an error marked with [Retry].
	Begin(ctx context.Context, out Output, batch int64, partition int) (Writer, error)

	// Commit follows once every partition of the batch has been written, with the
	// receipt of one attempt at each. When it returns the batch is durable. After
	// an error marked with [Retry], the partitions are written again.
	Commit(ctx context.Context, batch int64, receipts [][]byte) error

	// Flush makes all that is committed visible. Every clean exit calls it.
	Flush(ctx context.Context) error

	// Close releases the sink's connections.
	Close() error
}

// ErrSinkAhead is wrapped by the error of an Open that finds a batch after from.Planned.
var ErrSinkAhead = errors.New("it is ahead of the log")

// ErrSinkBehind is wrapped by the error of an Open that finds less than from.Position says was committed.
var ErrSinkBehind = errors.New("it has lost rows that were committed")

// ErrSinkTaken is wrapped by the error of an Open that finds another pipeline's output.
var ErrSinkTaken = errors.New("it holds the output of another pipeline")

// Output says who writes to a sink, and what.
type Output struct {
	Pipeline string // identity, created with the checkpoint: 16 hex digits
	Name     string // tells apart the outputs of one pipeline
	Epoch    int64  // grows with each start of a driver
	Schema   record.Schema
	Deletes  bool // the output may call [Deleter.Delete], so a check should include that
	// OnlyChanges says that a row is written only when it changes. If the sink treated two different keys as equal, it would
	// lose a row for good.
	OnlyChanges bool
}

// Resume is what the log knows when a sink is opened.
type Resume struct {
	Done    int64 // batches up to this one were committed; 0 if none
	Planned int64 // the last batch in the log: Done, or Done+1 if that is in doubt
	Share   bool  // the user lets this pipeline write beside another's output
	// Position is what [SinkProperties].Position said after batch Done, or empty.
	Position string
}

// A Writer is one attempt at one partition of a batch.
type Writer interface {
	// Write takes the next rows. It rejects a row that the sink will never accept as
	// record.Refused if the origin is known, and fails otherwise.
	Write(b *record.Batch) error

	// Finish ends the attempt. A sink either publishes the partition now, or makes
	// it durable and returns a receipt for Commit to publish. An attempt with no
	// rows should cost nothing and leave no marker.
	Finish() (receipt []byte, err error)

	// Abort ends the attempt, if Finish did not succeed, and publishes nothing.
	Abort()
}

// A Deleter is a Writer that can remove rows by key. The Writers of a sink that upserts should be Deleters,
// so that a row which leaves a query's result leaves the sink too. Otherwise the pipeline stops at such a row.
type Deleter interface {
	// Delete removes the rows that have the keys of the given ones, which were written by an earlier batch
	// and have the output's schema. It is no error if the sink lacks them. No batch both writes and
	// deletes one key, unless the write was rejected. Deletions are published with the attempt's other rows.
	Delete(b *record.Batch) error
}

// Retry marks an error of a task as transient, so that the task is run again from its start. Any other error stops the
// pipeline.
func Retry(err error) error { return retryable{err} }

// IsRetry reports whether an error was marked with [Retry].
func IsRetry(err error) bool {
	_, marked := errors.AsType[retryable](err)
	return marked
}

type retryable struct{ error }

func (retryable) Retryable() bool { return true }
func (r retryable) Unwrap() error { return r.error }
