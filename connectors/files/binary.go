package files

import (
	"bytes"
	"errors"
)

// binaryFormats are the formats that a JSON, CSV or text table may be pointed at by mistake. Parts of such a file could be misread as rows.
var binaryFormats = []struct {
	offset int
	magic  string
	err    error
}{
	{0, "Obj\x01", errors.New("it is an Avro container file; write USING avro")},
	{0, "PAR1\x15", errors.New("it is a Parquet file; write USING parquet")},
	{257, "ustar\x00", errTar},
	{257, "ustar  \x00", errTar},
}

var errTar = errors.New("it is a tar archive; unpack it")

// checkIsText fails if the start of a file, once it is decompressed, is that of a binary format.
func checkIsText(head []byte) error {
	for _, format := range binaryFormats {
		if len(head) > format.offset && bytes.HasPrefix(head[format.offset:], []byte(format.magic)) {
			return format.err
		}
	}
	return nil
}
