package parquet_test

import (
	"bytes"
	"testing"

	reference "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// Files that streamd writes, and DuckDB's, are tested with the connector. This one has older forms.
func TestBareRepeatedFieldsAndJulianTimes(t *testing.T) {
	type inner struct{ Tags []string }
	type row struct {
		Items []inner
		At    deprecated.Int96
	}
	const rows = 3000
	var file bytes.Buffer
	written := make([]row, rows)
	for i := range written {
		written[i] = row{[]inner{{[]string{"a", "b"}}, {}}[:i%3], deprecated.Int96{1_500_000_000, 0, 2440587}}
	}
	if err := reference.Write(&file, written, reference.PageBufferSize(256), reference.MaxRowsPerRowGroup(2000)); err != nil {
		t.Fatal(err)
	}
	f, err := parquet.Open(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	reader, encoder, n := f.NewReader("f", f.Columns(), record.Converter{}), json.NewEncoder(f.Columns()), 0
	for group := 0; group < len(f.Groups) && err == nil; group++ {
		err = reader.Read(group, func(b *record.Batch) error {
			for i := range b.Len {
				want := `{"Items":[` + []string{"", `{"Tags":["a","b"]}`, `{"Tags":["a","b"]},{"Tags":[]}`}[n%3] + `],"At":"1969-12-31T00:00:01.5Z"}`
				if got := encoder.Append(nil, b, i); string(got) != want || string(b.Origin.Raw.Record(i)) != want {
					t.Fatalf("%s is %s, want %s", b.Origin.Raw.Locate(i), got, want)
				}
				n++
			}
			return nil
		})
	}
	if err != nil || n != rows {
		t.Errorf("read %d rows: %v", n, err)
	}
}
