package postgres

import (
	"encoding/binary"
	"errors"

	"github.com/golang/snappy"

	"github.com/streamd/streamd/record"
)

// A block holds the records of one table, compressed with snappy:
//
//	block   = count name... record...      each name is a cell, and so is each column of a row
//	record  = 'P' row | 'M' time row | 'R' time row | 'U' time row row | 'T' time
//	cell    = 0 for null | 1 for unchanged | length+2 text
//
// A time is the commit's, in microseconds, as eight little-endian bytes. Other numbers are uvarints. The text is that of [spelling].
const (
	recordPut      = 'P'
	recordUpdate   = 'M' // puts a row whose key has an old row
	recordRemove   = 'R'
	recordReplace  = 'U' // removes one row and puts another
	recordTruncate = 'T'
)

const cellNull, cellUnchanged, cellText = 0, 1, 2

// rowsIn returns how many rows a record of this kind has.
func rowsIn(kind byte) int {
	switch kind {
	case recordTruncate:
		return 0
	case recordReplace:
		return 2
	}
	return 1
}

// A cell is one column of one row.
type cell struct {
	text      []byte // nil if it is null or unchanged
	unchanged bool
}

func (c cell) append(dst []byte) []byte {
	switch {
	case c.unchanged:
		return append(dst, cellUnchanged)
	case c.text == nil:
		return append(dst, cellNull)
	}
	return append(binary.AppendUvarint(dst, uint64(len(c.text))+cellText), c.text...)
}

var errBadBlock = errors.New("a block of stored changes ends too early")

// takeRow decodes the first cells of data into row, and returns the rest of data.
func takeRow(row []cell, data []byte) ([]byte, error) {
	for i := range row {
		tag, n := binary.Uvarint(data)
		if n <= 0 || tag >= cellText && tag-cellText > uint64(len(data)-n) {
			return nil, errBadBlock
		}
		row[i], data = cell{unchanged: tag == cellUnchanged}, data[n:]
		if tag >= cellText {
			row[i].text, data = data[:tag-cellText], data[tag-cellText:]
		}
	}
	return data, nil
}

// recordHead is what comes before a record's rows.
type recordHead struct {
	kind      byte
	committed int64 // the commit's time in microseconds; a put has none
}

func (h recordHead) append(dst []byte) []byte {
	if h.kind == recordPut {
		return append(dst, h.kind)
	}
	return binary.LittleEndian.AppendUint64(append(dst, h.kind), uint64(h.committed))
}

// takeRecord decodes the first record of data, and returns its head, the cells of its rows, and the rest of data. The cells are
// stored in room, which must be as long as two rows.
func takeRecord(room []cell, data []byte) (head recordHead, cells []cell, rest []byte, err error) {
	if len(data) == 0 || data[0] != recordPut && len(data) < 1+8 {
		return head, nil, nil, errBadBlock
	}
	head.kind, rest = data[0], data[1:]
	if head.kind != recordPut {
		head.committed, rest = int64(binary.LittleEndian.Uint64(rest)), rest[8:]
	}
	cells = room[:len(room)/2*rowsIn(head.kind)]
	rest, err = takeRow(cells, rest)
	return head, cells, rest, err
}

func encodeBlock(fields record.Schema, records []byte) []byte {
	block := binary.AppendUvarint(nil, uint64(len(fields)))
	for _, f := range fields {
		block = cell{text: []byte(f.Name)}.append(block)
	}
	return snappy.Encode(nil, append(block, records...))
}

func decodeBlock(compressed []byte) (names []string, records []byte, err error) {
	block, err := snappy.Decode(nil, compressed)
	if err != nil {
		return nil, nil, err
	}
	count, n := binary.Uvarint(block)
	if n <= 0 || count > uint64(len(block)) {
		return nil, nil, errBadBlock
	}
	header := make([]cell, count)
	records, err = takeRow(header, block[n:])
	for _, c := range header {
		names = append(names, string(c.text))
	}
	return names, records, err
}
