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
// Batches come in order, and one starts only when the one before is committed.
// After a crash only the last planned batch is in doubt and is written again,
// with the same rows in the same partitions. So is a partition whose task was
// lost, perhaps while the lost attempt is still running. The sink must keep a
// marker with the data that lets it publish just one of these attempts. The
// number of partitions differs from batch to batch.
type Sink interface {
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

// ErrSinkAhead is in the error of an Open that finds a batch after from.Planned.
var ErrSinkAhead = errors.New("it is ahead of the log")

// An Upserter is a Sink that may replace each row by the next with the same key.
type Upserter interface {
	Upserts(columns record.Schema) bool
}

// A KeyFinder is an Upserter whose key need not be the columns that its table's option 'key' names.
type KeyFinder interface {
	// KeyColumns returns the positions of the key's columns.
	KeyColumns(columns record.Schema) []int
}

// A Locator is an Upserter that can tell when two sinks write to one table, and so could replace each other's rows.
type Locator interface {
	// Location is the same for two such sinks. It may hold a secret.
	Location() string
}

// A Log is an Upserter that keeps the rows which are replaced too, so its readers see both.
type Log interface {
	KeepsReplaced()
}

// An Undoer is an Upserter that can take back what an edited program wrote, for a rewind. Rows are
// otherwise only overwritten, which leaves the keys that the next program does not write.
type Undoer interface {
	// Edited comes before each Commit. It lists the batches after which the program
	// changed, as far back as a rewind can go.
	Edited(after []int64)
	// Undo takes back what was written since the first edit that came after a batch in the range from
	// up to to, a number that no batch has. It comes before the first Commit after a rewind, and may come again.
	Undo(ctx context.Context, from, to int64) error
	// Settle comes once a run has caught up with its input. It removes the rows that an Undo, perhaps
	// of an earlier run, found to be new and that have not been written since.
	Settle(ctx context.Context) error
}

// A CommitPublisher is a Sink that may show nothing before Commit. A batch INSERT then need not
// compute its whole result first.
type CommitPublisher interface {
	PublishesAtCommit() bool
}

// A BackgroundWriter is a Sink that goes on working between commits, as one that publishes on a timer does.
type BackgroundWriter interface {
	// Poll waits for the work at hand, and fails if any has failed. The driver calls it when there is no batch to run.
	Poll(ctx context.Context) error
}

// A Positioner is a Sink whose server may lose what it has acknowledged, as in a failover. Its
// position after each Commit is logged, and comes back in [Resume] for Open to compare.
type Positioner interface {
	Position() string
}

// Upserts reports whether a sink replaces rows by key.
func Upserts(s Sink, columns record.Schema) bool {
	u, ok := s.(Upserter)
	return ok && u.Upserts(columns)
}

// A SinkChecker is a Sink that can say, without changing anything, what would keep
// it from working.
type SinkChecker interface {
	Check(ctx context.Context, out Output) error
}

// Output says who writes to a sink, and what.
type Output struct {
	Pipeline string // identity, created with the checkpoint: 16 hex digits
	Name     string // tells apart the outputs of one pipeline
	Epoch    int64  // grows with each start of a driver
	Schema   record.Schema
	Deletes  bool // the output may call [Deleter.Delete], so a check should include that
}

// Resume is what the log knows when a sink is opened.
type Resume struct {
	Done    int64 // batches up to this one were committed; 0 if none
	Planned int64 // the last batch in the log: Done, or Done+1 if that is in doubt
	Share   bool  // the user lets this pipeline write beside another's output
	// Position is what a [Positioner] said after batch Done, or empty.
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

// A Deleter is a Writer that can remove rows by key. The Writers of an [Upserter] should be Deleters,
// so that a row which leaves a query's result leaves the sink too.
type Deleter interface {
	// Delete removes the rows that have the keys of the given ones, which were written by an earlier batch
	// and have the output's schema. It is no error if the sink lacks them. No batch both writes and
	// deletes one key. Deletions are published with the attempt's other rows.
	Delete(b *record.Batch) error
}

// Retry marks an error of a task as passing, so that the task is run again from
// its start. Any other error stops the pipeline.
func Retry(err error) error { return retryable{err} }

// IsRetry reports whether an error was marked with [Retry].
func IsRetry(err error) bool {
	_, marked := errors.AsType[retryable](err)
	return marked
}

type retryable struct{ error }

func (retryable) Retryable() bool { return true }
func (r retryable) Unwrap() error { return r.error }
