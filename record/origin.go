package record

import "bytes"

// Reason says why a record was not used.
type Reason string

// The reasons.
const (
	Malformed Reason = "malformed" // it does not parse, a value does not fit, or it has no event time
	Late      Reason = "late"      // every window that it belongs to has closed
	Future    Reason = "future"    // its event time is too far past the clock
	Failed    Reason = "failed"    // an expression failed on it
	Refused   Reason = "refused"   // the sink rejected it for good
)

// Reasons lists them all.
var Reasons = []Reason{Malformed, Late, Future, Failed, Refused}

// Raw is a run of records as their source holds them. Decoders and operators
// note here the ones that they cannot use, and whoever reads the source decides
// what that means: a stream keeps them, and a batch query fails.
type Raw struct {
	// Values holds the bytes of each record.
	Values [][]byte
	// Locate says where record i is, such as "clicks[3]@1041" or "a.jsonl:17".
	// No two records of a source have the same answer.
	Locate func(i int) string
	// Spell is set by a source whose records have no bytes of their own, such as
	// Parquet. Values then holds a nil for each, and Spell makes up its text.
	Spell func(i int) []byte
	// Context, unless it is nil, returns what else the source needs to decode these records again, such as
	// the header of their file. It is stored with the rejected records.
	Context func() []byte

	Rejections []Rejection
	// Used, unless it is nil, counts for each record how many of its rows have reached state or a sink, up to [ManyRows].
	// The count includes rows that the operator then found late, or that the sink refused.
	Used []uint8
	// Withheld has, by their index, the records that an earlier attempt has rejected. Their rows must not be written.
	Withheld map[int32]Rejection
}

// ManyRows is where the counts in Raw.Used stop.
const ManyRows = 255

// Record returns a copy of record i, to keep with its rejection.
func (r *Raw) Record(i int) []byte {
	if r.Spell != nil {
		return r.Spell(i)
	}
	return bytes.Clone(r.Values[i])
}

// Rejection is a record that was not used.
type Rejection struct {
	Index  int // in Raw.Values
	Reason Reason
	Err    error
}

// Reject notes that record i was not used.
func (r *Raw) Reject(i int, reason Reason, err error) {
	r.Rejections = append(r.Rejections, Rejection{i, reason, err})
}

// Origin ties rows to the records that they came from. Rows that come from no
// one record, such as an aggregate's, have the zero Origin.
type Origin struct {
	Raw   *Raw
	Index []int32 // for each row, its record in Raw.Values
}

// Known reports whether the rows can be traced to their records.
func (o Origin) Known() bool { return o.Raw != nil }

// Reject notes that a row's record was not used. The origin must be known.
func (o Origin) Reject(row int, reason Reason, err error) {
	o.Raw.Reject(int(o.Index[row]), reason, err)
}

// RejectOrFail rejects a row's record. If the origin is not known, nothing could be kept in the row's place, so it returns err.
func (o Origin) RejectOrFail(row int, reason Reason, err error) error {
	if !o.Known() {
		return err
	}
	o.Reject(row, reason, err)
	return nil
}

// IsWithheld reports whether a row's record is in Raw.Withheld.
func (o Origin) IsWithheld(row int) bool {
	if !o.Known() {
		return false
	}
	_, withheld := o.Raw.Withheld[o.Index[row]]
	return withheld
}

// RejectWithheld rejects the record of a withheld row, for the same reason as the earlier attempt did.
func (o Origin) RejectWithheld(row int) {
	o.Raw.Rejections = append(o.Raw.Rejections, o.Raw.Withheld[o.Index[row]])
	if o.Raw.Used != nil {
		o.Raw.Used[o.Index[row]] = 0
	}
}

// MarkUsed notes that the rows have reached state or a sink.
func (o Origin) MarkUsed() {
	if o.Known() && o.Raw.Used != nil {
		used := o.Raw.Used
		for _, i := range o.Index {
			if used[i] < ManyRows {
				used[i]++
			}
		}
	}
}

// Take makes o the origin of the given rows of src.
func (o *Origin) Take(src Origin, rows []int32) {
	o.Raw, o.Index = src.Raw, o.Index[:0]
	if src.Known() {
		o.Index = Gather(o.Index, src.Index, rows)
	}
}
