package changes

import (
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

// RowField is the field of an event that holds the table's row.
const RowField = "after"

// A Format makes a reader of some columns of records.
type Format func(columns record.Schema) Records

// Records decodes records into columns. It is not safe for concurrent use.
type Records interface {
	// Decode is [record.Decoder]'s Decode, with an error for a failure that is not a single record's. A record that gets neither a row
	// nor a rejection is a JSON null.
	Decode(raw *record.Raw) (*record.Batch, error)
	// Fields returns the names of all the fields of an event that Decode has accepted.
	Fields(value []byte) []string
}

// JSON returns the format of Kafka Connect's JSON. It uses warnings to warn once about a column that no event has.
func (t Table) JSON(inferred *record.InferredRead, warnings *json.Decoders) Format {
	return func(columns record.Schema) Records {
		return jsonRecords{json.NewConnectDecoder(columns, json.ConnectOptions{Notation: t.Notation, Row: RowField, Inferred: inferred}), warnings}
	}
}

type jsonRecords struct {
	*json.ConnectDecoder
	warnings *json.Decoders
}

func (r jsonRecords) Decode(raw *record.Raw) (*record.Batch, error) {
	defer r.WarnOfUnseen(r.warnings)
	return r.ConnectDecoder.Decode(raw), nil
}

// Keys reads the keys of the messages that hold a run of records.
type Keys interface {
	// AppendKey appends the key of message i to into, which has a vector for each column of [Decoder.Key] and is the same at every call.
	// Its error is either [Fatal] or says why the key is malformed. After an error, the caller must truncate the vectors.
	AppendKey(into []*record.Vector, i int) error
	// Same reports whether messages i and j have the same key.
	Same(i, j int) bool
	// Micros returns the time of message i, or 0 if it has none.
	Micros(i int) int64
}

// Fatal marks an error that stops the read, as opposed to one that rejects a record.
type Fatal struct{ Err error }

func (f Fatal) Error() string { return f.Err.Error() }
