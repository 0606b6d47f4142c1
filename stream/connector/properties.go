package connector

import (
	"context"
	"encoding/json"
	"time"
)

// SourceProperties describes what a source can do beyond the methods of [Source]. Every field is optional. A wrapper that
// embeds a Source keeps its properties.
type SourceProperties struct {
	// Compacted says that the source may lose records after they were read. The driver checks it after Open. Tasks then store
	// the records that they read, until a checkpoint covers them.
	Compacted bool

	// Check says, without changing anything, what would keep the source from working.
	Check func(ctx context.Context) error

	// Size estimates how much a batch query would read, so that the query can order its joins. It is called before Open.
	Size func(ctx context.Context) (Size, error)

	// Committed lets the source publish its position for monitoring tools. The driver calls it after Advance, when a batch is
	// done. It must not delay the next batch.
	Committed func(ctx context.Context, pipeline string)

	// Lag returns roughly how many records each partition now has beyond the position. It must not affect later calls, and must
	// return soon once ctx ends. The driver calls it while a batch takes long, between an Offer and its Advance. The call comes
	// from another goroutine, but never during another of the driver's calls.
	Lag func(ctx context.Context) (map[string]int64, error)

	// Reread checks, after a rewind, that the earlier input still exists. A source needs it only if it would not otherwise
	// notice missing input. It is called after Open with how far the source had been read: up to a position, and then through
	// some splits. Reread or a later Offer must fail if the source cannot give all of that input again.
	Reread func(position json.RawMessage, splits []Split) error

	// Retrace is called before Open in a rebuild. It limits the source to the input before the position reached, and returns
	// the position at which that input begins. Reread is then called with reached.
	Retrace func(reached json.RawMessage) (start json.RawMessage, err error)

	// Retrier is for a source whose rejected records can be retried.
	Retrier Retrier

	// Subscriber is for a source whose server keeps input for the pipeline, and sends it only once.
	Subscriber Subscriber
}

// Size is about how much a source holds.
type Size struct {
	Records float64
	Bytes   float64 // without compression
}

// SinkProperties describes what a sink can do beyond the methods of [Sink]. The zero value describes a sink that appends. A
// wrapper that embeds a Sink keeps its properties.
type SinkProperties struct {
	// Upserts says that a row replaces the one before it with the same key.
	Upserts bool
	// Key has the positions of the key's columns. If it is nil, they are those that the table's option 'key' names.
	Key []int
	// Location is the same for two sinks that write to one table, and so could replace each other's rows.
	// It may hold a secret. It is empty if the sink cannot tell.
	Location string
	// KeepsReplaced says that the sink also keeps the rows that were replaced, as a Kafka topic does, so its readers see both.
	KeepsReplaced bool
	// PublishesAtCommit says that nothing shows before Commit. A batch INSERT then need not compute its whole result first.
	PublishesAtCommit bool
	// Withholds says that Write itself leaves out the rows for which [record.Origin.IsWithheld] is true, because the sink needs
	// to know their places. Other sinks are not given those rows.
	Withholds bool

	// Check says, without changing anything, what would keep the sink from working.
	Check func(ctx context.Context, out Output) error

	// CheckResume returns the error that Open would return if the sink holds another pipeline's output, holds a batch after
	// from.Planned, or is behind from.Position. It changes nothing and fences off no driver, so the pipeline may be running.
	CheckResume func(ctx context.Context, out Output, from Resume) error

	// Poll is for a sink that works between commits, such as one that publishes on a timer. It waits for the work in progress,
	// and fails if any work has failed. The driver calls it when there is no batch to run.
	Poll func(ctx context.Context) error

	// Upkeep is for a sink that maintains its table in the background, for example by compacting it. While that maintenance
	// keeps failing, Upkeep returns since when and why, and the pipeline's status shows it. It must not block.
	Upkeep func() (since time.Time, err error)

	// Position is for a sink whose server may lose acknowledged writes, as in a failover. The driver logs its result after each
	// Commit, and passes that back in [Resume] for Open to compare.
	Position func() string

	// Undoer is optional, and only for a sink that upserts.
	Undoer Undoer
}

// An Undoer takes back the rows that an edited program wrote, after a rewind. Without one, rows are only overwritten, so the
// keys that the next program does not write stay in the sink.
type Undoer interface {
	// Edited is called before each Commit. It lists the batches after which the program changed, as far back as a rewind can
	// go.
	Edited(after []int64)
	// Undo finds the first edit that came after a batch in the range [from, to), and takes back all that was written since that
	// edit. No batch has the number to. Undo is called before the first Commit after a rewind, and may be called again.
	Undo(ctx context.Context, from, to int64) error
	// Settle is called once a run has caught up with its input. It deletes the rows that the undone batches had inserted,
	// unless they have been written again since. The Undo may have been in an earlier run.
	Settle(ctx context.Context) error
}
