package parquet_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	reference "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// writeColumn returns a file of one column, whose row i is the text that value gives, or null for "null".
func writeColumn(t *testing.T, typ record.Type, rows int, value func(i int) string) (*reference.File, *parquet.Writer, *record.Vector) {
	t.Helper()
	var file bytes.Buffer
	schema := record.Schema{{Name: "x", Type: typ}}
	w, b, all := parquet.NewWriter(&file, schema, ""), record.NewBatch(schema), record.NewVector(typ)
	for i := range rows {
		if text := value(i); text == "null" {
			b.Columns[0].AppendNull()
		} else if err := b.Columns[0].AppendParsed([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if b.Len++; b.Len == 1000 || i == rows-1 {
			all.AppendRange(b.Columns[0], 0, b.Len)
			if err := w.Write(b); err != nil {
				t.Fatal(err)
			}
			b.Reset()
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	opened, err := reference.OpenFile(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	return opened, w, all
}

func valueAt(v *record.Vector, row int) reference.Value {
	switch {
	case v.IsNull(row):
		return reference.NullValue()
	case v.Type.Kind == record.Boolean:
		return reference.BooleanValue(v.Ints[row] != 0)
	case v.Type.Kind == record.Int:
		return reference.Int32Value(int32(v.Ints[row]))
	case v.Layout == record.InInts:
		return reference.Int64Value(v.Ints[row])
	case v.Layout == record.InFloats:
		return reference.DoubleValue(v.Floats[row])
	case v.Layout == record.InWide:
		b, _ := v.Wide[row].BigEndian()
		return reference.FixedLenByteArrayValue(b[:])
	}
	return reference.ByteArrayValue(v.Bytes(row))
}

// checkChunk has parquet-go seek to each page by the offset index, and compares the page and its statistics with the rows from first on.
func checkChunk(t *testing.T, chunk *reference.FileColumnChunk, want *record.Vector, first int) {
	t.Helper()
	bounds, boundsErr := chunk.ColumnIndex()
	offsets, offsetsErr := chunk.OffsetIndex()
	if err := errors.Join(boundsErr, offsetsErr); err != nil {
		t.Fatal(err)
	}
	pages, compare := chunk.Pages(), chunk.Type().Compare
	defer pages.Close()
	var extremes []reference.Value
	var nulls, count int64
	for i := offsets.NumPages() - 1; i >= 0; i-- {
		seekErr := pages.SeekToRow(offsets.FirstRowIndex(i))
		page, err := pages.ReadPage()
		if err = errors.Join(seekErr, err); err != nil {
			t.Fatal(err)
		}
		values := make([]reference.Value, page.NumValues())
		if _, err := page.Values().ReadValues(values); err != nil && !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		for j, got := range values {
			if row := first + int(offsets.FirstRowIndex(i)) + j; !reference.Equal(got, valueAt(want, row)) {
				t.Fatalf("row %d is %v, want %v", row, got, valueAt(want, row))
			}
		}
		least, greatest, hasValues := page.Bounds()
		if bounds.NullCount(i) != page.NumNulls() || bounds.NullPage(i) == hasValues ||
			hasValues && (compare(bounds.MinValue(i), least) > 0 || compare(bounds.MaxValue(i), greatest) < 0) {
			t.Errorf("page %d has %d nulls and %v to %v, but its index says %d and %v to %v", i, page.NumNulls(), least, greatest, bounds.NullCount(i), bounds.MinValue(i), bounds.MaxValue(i))
		}
		if nulls, count = nulls+page.NumNulls(), count+page.NumValues(); hasValues {
			extremes = append(extremes, least.Clone(), greatest.Clone())
		}
	}
	least, greatest, hasBounds := chunk.Bounds()
	if chunk.NullCount() != nulls || chunk.NumValues() != count || hasBounds != (extremes != nil) ||
		hasBounds && (compare(least, slices.MinFunc(extremes, compare)) != 0 || compare(greatest, slices.MaxFunc(extremes, compare)) != 0) {
		t.Errorf("a chunk says that it has %d nulls in %d, and %v to %v", chunk.NullCount(), chunk.NumValues(), least, greatest)
	}
}

func TestPagesAndTheirStatistics(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	text, number := record.Type{Kind: record.String}, record.Type{Kind: record.BigInt}
	among := func(n int) func(int) string { return func(int) string { return fmt.Sprint(r.IntN(n) - n/2) } }
	long := func(n int) string { return fmt.Sprintf("%0200d", n) }
	plain, codes := format.Plain, format.RLEDictionary
	for _, c := range []struct {
		name      string
		typ       record.Type
		rows      int
		value     func(int) string
		encodings []format.Encoding // of the first row group's data pages, in order
	}{
		{"few strings", text, 100_000, func(int) string { return []string{"", "a", "a\x00", "abcdefgh", "abcdefghi", "null"}[r.IntN(6)] }, []format.Encoding{codes}},
		{"unique strings", text, 100_000, func(i int) string { return fmt.Sprint("row ", i) }, []format.Encoding{plain}},
		{"strings that repeat only after several pages", text, 50_000, func(int) string { return long(r.IntN(20_000)) }, []format.Encoding{codes}},
		{"strings that end before they repeat enough", text, 30_000, among(200_000), []format.Encoding{plain}},
		{"strings that stop repeating", text, 60_000, func(i int) string { return long(max(i, 5000)) }, []format.Encoding{codes, plain}},
		{"few numbers in two row groups", number, 1_100_000, among(100), []format.Encoding{codes}},
		{"numbers that stop repeating", number, 300_000, func(i int) string { return fmt.Sprint(max(i, 40_000)) }, []format.Encoding{codes, plain}},
		{"many integers", record.Type{Kind: record.Int}, 70_000, among(math.MaxInt32), []format.Encoding{plain}},
		{"few doubles", record.Type{Kind: record.Double}, 70_000, among(10), []format.Encoding{codes}},
		{"wide decimals", record.DecimalOf(30, 2), 40_000, among(10), []format.Encoding{plain}},
		{"booleans", record.Type{Kind: record.Boolean}, 70_001, func(int) string { return []string{"true", "false", "null"}[r.IntN(3)] }, []format.Encoding{plain}},
		{"only nulls", text, 70_000, func(int) string { return "null" }, []format.Encoding{plain}},
		{"pages of nulls among codes", text, 200_000, func(i int) string { return []string{"null", "word"}[i/70_000%2] }, []format.Encoding{codes}},
	} {
		t.Run(c.name, func(t *testing.T) {
			file, w, want := writeColumn(t, c.typ, c.rows, c.value)
			first := 0
			for _, group := range file.RowGroups() {
				checkChunk(t, group.ColumnChunks()[0].(*reference.FileColumnChunk), want, first)
				first += int(group.NumRows())
			}
			var encodings []format.Encoding
			for _, pages := range file.Metadata().RowGroups[0].Columns[0].MetaData.EncodingStats {
				if pages.PageType == format.DataPage {
					encodings = append(encodings, pages.Encoding)
				}
			}
			if first != c.rows || !slices.Equal(encodings, c.encodings) {
				t.Errorf("it has %d rows in %v, want %d in %v", first, encodings, c.rows, c.encodings)
			}
			for row, within := 0, w.Summary(0).Range; row < c.rows; row++ {
				if !want.IsNull(row) && (record.Compare(want, row, within, 0) < 0 || record.Compare(want, row, within, 1) > 0) {
					t.Fatalf("row %d is outside the file's range", row)
				}
			}
		})
	}
}

func TestBoundsOfFloats(t *testing.T) {
	double := record.Type{Kind: record.Double}
	file, _, _ := writeColumn(t, double, 2, func(int) string { return "0" })
	if least, greatest, _ := file.RowGroups()[0].ColumnChunks()[0].(*reference.FileColumnChunk).Bounds(); !math.Signbit(least.Double()) || math.Signbit(greatest.Double()) {
		t.Errorf("zeros lie from %v to %v, want -0 to 0", least, greatest)
	}
	file, w, _ := writeColumn(t, double, 70_000, func(i int) string { return map[bool]string{true: "NaN", false: "1"}[i == 40_000] })
	chunk := file.Metadata().RowGroups[0].Columns[0]
	if s := w.Summary(0); s.NaNs != 1 || s.Range != nil || chunk.MetaData.Statistics.MaxValue != nil || chunk.ColumnIndexOffset != 0 {
		t.Errorf("a column with a NaN has the summary %v and the statistics %v", s, chunk.MetaData.Statistics)
	}
}
