package connector

import (
	"context"

	"github.com/streamd/streamd/record"
)

// Rejected is what was kept of a record that could not be used.
type Rejected struct {
	Position string // as record.Raw.Locate gave it
	Bytes    []byte // as in record.Raw.Values
	Context  []byte // as record.Raw.Context gave it, if at all
	// Recalled is what [Retrier.Recall] has added.
	Recalled []byte
}

// RawOf returns a run of some records, for a decoder.
func RawOf(records []Rejected) *record.Raw {
	raw := &record.Raw{Locate: func(i int) string { return records[i].Position }}
	for _, r := range records {
		raw.Values = append(raw.Values, r.Bytes)
	}
	return raw
}

// A Retrier decodes a source's rejected records again, for a retry.
type Retrier interface {
	// Recall is called first, in the driver and after Open. It fetches whatever else is needed to decode the columns of each
	// record, and stores that in Rejected.Recalled. The result problems is nil, or has an entry for each record that is nil or
	// says why the record cannot be decoded.
	Recall(ctx context.Context, records []Rejected, columns record.Schema) (problems []error, err error)

	// Decode is like [Source.Read], for records with which Recall found no problem. It emits exactly these records, in order.
	// It must not need any input that may no longer exist.
	Decode(ctx context.Context, records []Rejected, columns record.Schema, emit func(*record.Batch) error) error
}
