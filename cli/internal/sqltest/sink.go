package sqltest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// sink keeps rows as JSON. A deletion is spelt as the word "delete" and the row's key.
type sink struct {
	columns record.Schema
	key     []int // nil if rows are not replaced

	mu      sync.Mutex
	written []edit
	taken   int
}

type edit struct{ key, row string } // the row is empty for a deletion

const deleted = "delete "

func (ts *tables) sink(spec table.Spec) (connector.Sink, error) {
	name := strings.ToLower(spec.Name)
	if s := ts.sinks[name]; s != nil {
		return s, nil
	}
	s := &sink{columns: spec.Columns}
	if spec.Options["envelope"] == "" {
		for _, column := range strings.FieldsFunc(spec.Options["key"], func(r rune) bool { return r == ',' || r == ' ' }) {
			s.key = append(s.key, s.columns.Index(column))
			if s.columns.Index(column) < 0 {
				return nil, &table.OptionError{Name: "key", Problem: "names " + column + ", which is not a column" + suggest.Hint(column, s.columns.Names())}
			}
		}
		if messageKey := s.columns.Index("_key"); s.key == nil && messageKey >= 0 {
			s.key = []int{messageKey}
		}
	}
	ts.sinks[name] = s
	return s, nil
}

// takeWritten returns what has been written since it was last called.
func (s *sink) takeWritten() (lines []string) {
	for _, e := range s.written[s.taken:] {
		if e.row == "" {
			e.row = deleted + e.key
		}
		lines = append(lines, e.row)
	}
	s.taken = len(s.written)
	return lines
}

// contents returns all the rows or, if there is a key, the last for each.
func (s *sink) contents() (rows []string) {
	latest := map[string]string{}
	for _, e := range s.written {
		switch {
		case s.key == nil:
			rows = append(rows, e.row)
		case e.row == "":
			delete(latest, e.key)
		default:
			latest[e.key] = e.row
		}
	}
	return slices.AppendSeq(rows, maps.Values(latest))
}

func (s *sink) keyColumns() (columns record.Schema) {
	for _, at := range s.key {
		columns = append(columns, s.columns[at])
	}
	return columns
}

// normal spells an expected line as the sink would. A line that does not fit the columns is left as it is, and so matches nothing.
func (s *sink) normal(line string) string {
	row, isDeletion := strings.CutPrefix(line, deleted)
	columns, prefix := s.columns, ""
	if isDeletion {
		columns, prefix = s.keyColumns(), deleted
	}
	b := json.NewDecoder(columns).Decode(&record.Raw{Values: [][]byte{[]byte(row)}})
	if b.Len != 1 {
		return line
	}
	decoded := json.NewEncoder(columns).Append(nil, b, 0)
	if !saysTheSame(record.StructOf(columns), []byte(row), decoded) {
		return line
	}
	return prefix + string(decoded)
}

// Properties implements connector.Sink. Whether two INSERTs may share a key depends on the real sink, so it is not checked here.
func (s *sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{Upserts: s.key != nil, Key: s.key, KeepsReplaced: true}
}

func (*sink) Open(context.Context, connector.Output, connector.Resume) error { return nil }
func (*sink) Commit(context.Context, int64, [][]byte) error                  { return nil }
func (*sink) Flush(context.Context) error                                    { return nil }
func (*sink) Close() error                                                   { return nil }

func (s *sink) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	return &writer{sink: s}, nil
}

type writer struct {
	*sink
	edits []edit
}

func (w *writer) Write(b *record.Batch) error  { return w.add(b, false) }
func (w *writer) Delete(b *record.Batch) error { return w.add(b, true) }

func (w *writer) add(b *record.Batch, deletes bool) error {
	keys := &record.Batch{Len: b.Len}
	for _, at := range w.key {
		keys.Columns = append(keys.Columns, b.Columns[at])
	}
	rowEncoder, keyEncoder := json.NewEncoder(w.columns), json.NewEncoder(w.keyColumns())
	for row := range b.Len {
		e := edit{key: string(keyEncoder.Append(nil, keys, row))}
		if !deletes {
			e.row = string(rowEncoder.Append(nil, b, row))
		}
		w.edits = append(w.edits, e)
	}
	return nil
}

func (w *writer) Finish() ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = append(w.written, w.edits...)
	return nil, nil
}

func (*writer) Abort() {}
