package parquet

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
)

// Codecs lists the ways to compress a file, the default first.
var Codecs = []string{"snappy", "zstd", "gzip", "none"}

var codecs = map[string]compress.Codec{
	"":       quickSnappy{&parquet.Snappy},
	"snappy": quickSnappy{&parquet.Snappy},
	"zstd":   &parquet.Zstd,
	"gzip":   &parquet.Gzip,
	"none":   &parquet.Uncompressed,
}

// quickSnappy compresses at Snappy's usual level. The codec of parquet-go uses a slower one.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

// A row group is held in memory until it is complete. It ends when it reaches either of these limits.
const (
	groupRows  = 1 << 20
	groupBytes = 32 << 20
)

const magic = "PAR1"

// Writer writes one file. Every column may be null, and an interval is written as text.
//
// It makes the pages itself, from vectors. parquet-go's writer takes values one at a time, which costs three times the CPU.
type Writer struct {
	out     io.Writer
	written int64
	err     error // the first, after which nothing is written

	columns []*column
	chunks  []*chunkWriter // one for each leaf
	rows    int            // in the row group
	footer  format.FileMetaData
	indexes []pageIndexes // of each chunk that has been written
}

// An ID is the field id of a column, with those of its parts in the order of its type's fields.
type ID struct {
	Number int
	Parts  []ID
	// Ascending says that a BIGINT rises in small steps, so that it is stored with delta encoding. Not
	// every reader of data files supports that encoding.
	Ascending bool
}

// NewWriter starts a file with one of Codecs. If ids are given, there is one for each column.
// The batches may have narrower numbers than the schema does.
func NewWriter(out io.Writer, schema record.Schema, codec string, ids ...ID) *Writer {
	w := &Writer{out: out}
	root, node := w.compile(record.StructOf(schema), ID{Parts: ids}, 0, 0)
	w.columns = root.children

	// The footer starts as that of a file with no rows.
	empty := parquet.NewGenericWriter[any](io.Discard, parquet.NewSchema("schema", node), parquet.WriteBufferSize(0))
	w.fail(empty.Close())
	if w.err != nil {
		return w
	}
	w.footer = *empty.File().Metadata()
	encoder := &pageEncoder{codec: codecs[codec]}
	for i, path := range empty.Schema().Columns() {
		w.chunks[i].path, w.chunks[i].encoder = path, encoder
	}
	return w
}

func (w *Writer) fail(err error) { w.err = cmp.Or(w.err, err) }

// Write adds rows.
func (w *Writer) Write(b *record.Batch) error {
	if w.err != nil {
		return w.err
	}
	for i, c := range w.columns {
		c.addRows(b.Columns[i], b.Len)
	}
	held := 0
	for _, c := range w.chunks {
		w.fail(c.endRows(b.Len))
		held += c.memory()
	}
	w.rows += b.Len
	if w.rows >= groupRows || held >= groupBytes {
		w.endGroup()
	}
	return w.err
}

func (w *Writer) put(p []byte) {
	if w.err == nil && len(p) > 0 {
		_, w.err = w.out.Write(p)
		w.written += int64(len(p))
	}
}

func (w *Writer) endGroup() {
	if w.written == 0 {
		w.put([]byte(magic))
	}
	if w.rows == 0 || w.err != nil {
		return
	}
	group := format.RowGroup{NumRows: int64(w.rows), FileOffset: w.written, Ordinal: int16(len(w.footer.RowGroups))}
	for _, c := range w.chunks {
		described, indexes, err := c.end(w.written, w.put)
		w.fail(err)
		group.Columns, w.indexes = append(group.Columns, format.ColumnChunk{MetaData: described}), append(w.indexes, indexes)
		group.TotalByteSize += described.TotalUncompressedSize
		group.TotalCompressedSize += described.TotalCompressedSize
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += group.NumRows
	w.rows = 0
}

// Size returns about how large the file would be if it were closed now.
func (w *Writer) Size() int64 {
	size := w.written
	for _, c := range w.chunks {
		size += int64(c.size())
	}
	return size
}

// Groups returns where each row group of a closed file starts.
func (w *Writer) Groups() (offsets []int64) {
	for _, g := range w.footer.RowGroups {
		offsets = append(offsets, g.FileOffset)
	}
	return offsets
}

// Summary describes a column of a closed file. The column must not be nested.
func (w *Writer) Summary(column int) Summary { return w.columns[column].chunk.inFile }

// Close writes the rest of the file: the last row group, the column indexes, the offset indexes and the footer.
func (w *Writer) Close() error {
	w.endGroup()
	var tail []byte
	add := func(structure any) (offset int64, length int32) {
		encoded, err := thrift.Marshal(new(thrift.CompactProtocol), structure)
		w.fail(err)
		offset, tail = w.written+int64(len(tail)), append(tail, encoded...)
		return offset, int32(len(encoded))
	}
	chunk := func(i int) *format.ColumnChunk { return &w.footer.RowGroups[i/len(w.chunks)].Columns[i%len(w.chunks)] }
	for i, indexes := range w.indexes {
		if indexes.bounds != nil {
			chunk(i).ColumnIndexOffset, chunk(i).ColumnIndexLength = add(indexes.bounds)
		}
	}
	for i, indexes := range w.indexes {
		chunk(i).OffsetIndexOffset, chunk(i).OffsetIndexLength = add(&indexes.offsets)
	}
	_, length := add(&w.footer)
	w.put(slices.Concat(binary.LittleEndian.AppendUint32(tail, uint32(length)), []byte(magic)))
	return w.err
}
