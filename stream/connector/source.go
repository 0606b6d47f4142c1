package connector

import (
	"context"
	"encoding/json"

	"github.com/streamd/streamd/record"
)

// A Source is input that can be cut into splits and read again.
//
// Every process builds the same Source, so building one does no I/O. The driver
// calls Open, Offer, Advance and Position from one goroutine. Read runs in
// tasks, concurrently, on any process, with or without Open.
//
// A batch query reads a source too: it opens it afresh and reads one offer
// without a limit.
type Source interface {
	// Properties says what else the source does. It does no I/O, and may come before Open.
	Properties() SourceProperties

	// Open continues from a position that Position returned. Given nil, it decides where a new pipeline starts. It fails soon
	// if the input is missing or unreachable.
	Open(ctx context.Context, position json.RawMessage) error

	// Position returns all that Open needs to continue after the last Advance.
	// It is stored, so it holds no secrets.
	Position() (json.RawMessage, error)

	// Offer proposes the next splits and leaves the position alone. It waits for
	// input that has become unreachable, until ctx ends.
	Offer(ctx context.Context, want Want) (Offer, error)

	// Advance moves the position past splits that were offered, perhaps by an
	// earlier run: recovery calls it with the splits in the log.
	Advance(splits []Split) error

	// Read decodes the given columns of a split's records and passes them to emit
	// in order, about record.BatchRows records at a time. Each batch has an Origin,
	// whose Raw holds every record of the run, with the malformed ones rejected;
	// a batch may thus be empty. Every read of the same columns of a split gives the same records, cut
	// into the same batches, or an error. It waits like Offer.
	Read(ctx context.Context, split Split, columns record.Schema, emit func(*record.Batch) error) error

	// Close releases the source's connections.
	Close() error
}

// A Coder is a Source that holds strings as codes into a dictionary. After AllowCodes it emits them as coded vectors, so a
// filter need only look at the dictionary. Like [GroupReader], this is an interface and not a property, because a wrapper that
// has its own Read must not inherit it.
type Coder interface {
	AllowCodes()
}

// A Skipper is a Source that can avoid reading rows which a batch query does not want. Like [Coder], it is not a property.
type Skipper interface {
	// Skip is called before Open, in every process. The predicate refers to the table's columns by position. The source must
	// still give every row that satisfies the predicate, and may give any others.
	Skip(table record.Schema, wanted record.Predicate)
}

// A GroupReader is a Source that reads many small splits faster together than one by one, as with
// one request for all of them.
type GroupReader interface {
	// Group is given the splits of one task. The task calls read for each of them, in this order and from one
	// goroutine, and then done. It may stop early. Each split gives what [Source.Read] gives.
	Group(splits []Split) (read ReadFunc, done func())
}

// ReadFunc reads a split, as [Source.Read] does.
type ReadFunc func(ctx context.Context, split Split, columns record.Schema, emit func(*record.Batch) error) error

// Want bounds an offer.
type Want struct {
	// Records is roughly the most to offer in all, shared among the partitions
	// that have any. Zero means no limit.
	Records int64
	// Tasks is how many splits can be read at once. A source cuts large ranges to
	// keep that many busy.
	Tasks int
	// Hold names the partitions to offer nothing from, because they are far ahead
	// of the others in event time.
	Hold map[string]bool
	// Known limits the offer to the input that earlier offers already saw.
	Known bool
}

// Offer is the input of one batch.
type Offer struct {
	Splits []Split
	// Partitions lists every partition of the source, offered from or not.
	Partitions []Partition
}

// Partition is a part of a source whose records come in roughly the order of
// their event times. The watermark is the least over all partitions.
type Partition struct {
	Name string
	// Backlog says that records beyond the offered ones can be read now.
	Backlog bool
	// Lag is about how many such records there are.
	Lag int64
	// Retained is how many bytes of its log the server keeps for this pipeline, if the source is a [Subscriber].
	Retained int64
	// Blocked says that there may be records that cannot be read yet, as behind an
	// open transaction or an unreachable leader. The partition is then not idle.
	Blocked bool
	// Unreachable says that it is Blocked because its server does not answer.
	Unreachable bool
	// Unordered says that the backlog may be older than what was offered, so the
	// watermark waits until the backlog is gone.
	Unordered bool
}

// Split is a range of one partition. It is stored in the log. A task reads one split, or several small ones in order.
type Split struct {
	Partition string          `json:"partition"`
	Range     json.RawMessage `json:"range"` // in the source's own terms
	// Records is about how many the range holds, or 0 if the source cannot tell. It balances the tasks, and is not stored.
	Records int64 `json:"-"`
}
