package record

import "fmt"

// MaxRecordBytes is the size of the largest record that any format reads.
const MaxRecordBytes = 16 << 20

// ErrTooLarge is why a record beyond MaxRecordBytes is malformed.
var ErrTooLarge = fmt.Errorf("the record is larger than %d MiB", MaxRecordBytes>>20)

// FieldError says which field of a record is wrong.
type FieldError struct {
	Field string // with dots between the names of nested fields
	Err   error
}

func (e *FieldError) Error() string { return fmt.Sprintf("field %s: %v", e.Field, e.Err) }
func (e *FieldError) Unwrap() error { return e.Err }

// A Decoder turns raw records into rows. It is not safe for concurrent use.
type Decoder interface {
	// Decode returns a row for each good record, with its Origin set, and rejects
	// the others as Malformed. The batch is valid until the next call.
	Decode(raw *Raw) *Batch
}

// An Encoder turns rows into records. It is not safe for concurrent use.
type Encoder interface {
	// Append appends one row of b to dst, with no line ending.
	Append(dst []byte, b *Batch, row int) []byte
}

// Begin empties b, for a Decoder to fill from raw.
func (b *Batch) Begin(raw *Raw) {
	b.Reset()
	b.Origin.Raw = raw
}

// EndRow adds the row whose values were appended to the columns, from record i.
func (b *Batch) EndRow(i int) {
	b.Origin.Index = append(b.Origin.Index, int32(i))
	b.Len++
}

// DropRow rejects record i as Malformed, and takes back what was appended from it.
func (b *Batch) DropRow(i int, err error) {
	b.Origin.Raw.Reject(i, Malformed, err)
	for _, c := range b.Columns {
		c.Truncate(b.Len)
	}
}
