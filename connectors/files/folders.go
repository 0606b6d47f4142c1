package files

import (
	"fmt"
	"iter"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/record"
)

// In Hive's partitioned layout, which Spark and DuckDB also use, a folder named column=value holds the rows with that value. The
// files in it leave the column out.
const (
	nullFolder    = "__HIVE_DEFAULT_PARTITION__"
	longestFolder = 255
)

// appendEscaped percent-encodes text, so that it cannot add or leave a folder.
func appendEscaped(dst, text []byte) []byte {
	for _, c := range text {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' || c >= 0x80 {
			dst = append(dst, c)
		} else {
			dst = fmt.Appendf(dst, "%%%02X", c)
		}
	}
	return dst
}

// folderValues yields the columns that a file's folders name, with a nil value for a null.
func folderValues(file string) iter.Seq2[string, []byte] {
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	return func(yield func(string, []byte) bool) {
		for folder := range strings.SplitSeq(path.Dir(file), "/") {
			name, text, ok := strings.Cut(folder, "=")
			var value []byte
			if text != nullFolder {
				value = []byte(unescape(text))
			}
			if ok && !changes.IsColumn(unescape(name)) && !yield(unescape(name), value) {
				return
			}
		}
	}
}

// stored returns the columns that are stored in the file itself, and not in its folders' names.
func stored(file string, columns record.Schema) record.Schema {
	for name := range folderValues(file) {
		if i := columns.Index(name); i >= 0 {
			columns = slices.Delete(slices.Clone(columns), i, i+1)
		}
	}
	return columns
}

func (c SourceConfig) withoutFileName(columns record.Schema) record.Schema {
	if i := columns.Index(c.FileNameColumn); i >= 0 && c.FileNameColumn != "" {
		return slices.Delete(slices.Clone(columns), i, i+1)
	}
	return columns
}

// valuesInPath returns a vector of one row for each column that a file's name or folders give, and nil for the others.
func (c SourceConfig) valuesInPath(file string, columns record.Schema) ([]*record.Vector, error) {
	values := make([]*record.Vector, len(columns))
	if i := columns.Index(c.FileNameColumn); i >= 0 && c.FileNameColumn != "" {
		values[i] = record.NewVector(columns[i].Type)
		if err := values[i].AppendField([]byte(file), c.Notation); err != nil {
			return nil, fmt.Errorf("its name: %w", &record.FieldError{Field: c.FileNameColumn, Err: err})
		}
	}
	for name, text := range folderValues(file) {
		if i := columns.Index(name); i >= 0 {
			values[i] = record.NewVector(columns[i].Type)
			if text == nil || len(text) == 0 && values[i].Layout != record.InBytes {
				values[i].AppendNull()
			} else if err := values[i].AppendField(text, c.Notation); err != nil {
				return nil, fmt.Errorf("the name of its folder: %w", &record.FieldError{Field: name, Err: err})
			}
		}
	}
	return values, nil
}

// withPath wraps emit. The result takes batches of a file's stored columns, and adds the columns from its name and its folders' names.
func (c SourceConfig) withPath(file string, columns record.Schema, emit func(*record.Batch) error) (func(*record.Batch) error, error) {
	values, err := c.valuesInPath(file, columns)
	if !slices.ContainsFunc(values, func(v *record.Vector) bool { return v != nil }) {
		return emit, err
	}
	whole := record.NewBatch(columns)
	return func(b *record.Batch) error {
		rest := b.Columns
		for i, value := range values {
			if value == nil {
				whole.Columns[i], rest = rest[0], rest[1:]
			} else if v := whole.Columns[i]; v.Len() != b.Len {
				v.Reset()
				v.AppendRows(value, make([]int32, b.Len))
			}
		}
		whole.Len, whole.Origin = b.Len, b.Origin
		return emit(whole)
	}, nil
}
