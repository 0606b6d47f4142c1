package record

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
