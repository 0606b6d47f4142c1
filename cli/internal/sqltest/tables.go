package sqltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// tables stands in for all of a pipeline's sources and sinks. Its maps are by lower-case name.
type tables struct {
	folder   string
	declared map[string]*syntax.CreateTable // from the test's "columns" steps, for tables that would ask a server for their columns
	sources  map[string]*source
	sinks    map[string]*sink
	files    int
}

// A source is two folders of JSON files. One has the rows that were sent, and the other Debezium's events for them.
type source struct {
	folder  string
	changes bool // the pipeline reads the events
}

const rowsFolder, eventsFolder = "rows", "events"

func newTables(folder string) *tables {
	return &tables{folder: folder, declared: map[string]*syntax.CreateTable{}, sources: map[string]*source{}, sinks: map[string]*sink{}}
}

// standIns returns connectors with the same names and options, which reach nothing but these tables.
func (ts *tables) standIns(connectors []table.Connector) (all []table.Connector) {
	for _, c := range connectors {
		standIn := table.Connector{Name: c.Name, Options: c.Options, Infer: ts.columns}
		if c.Source != nil {
			standIn.Source = func(spec table.Spec) (connector.Source, error) { return ts.source(c, spec) }
		}
		if c.Sink != nil {
			standIn.Sink = ts.sink
		}
		if c.PrimaryKey != nil {
			standIn.PrimaryKey = ts.primaryKey
		}
		all = append(all, standIn)
	}
	return all
}

func (ts *tables) columns(_ context.Context, spec table.Spec) (record.Schema, error) {
	declared := ts.declared[strings.ToLower(spec.Name)]
	if declared == nil {
		return nil, fmt.Errorf("a test cannot infer its columns; give them in a line such as \"columns %s (id INT, name STRING)\"", spec.Name)
	}
	return declared.Columns, nil
}

func (ts *tables) primaryKey(_ context.Context, spec table.Spec) (names []string, err error) {
	declared := ts.declared[strings.ToLower(spec.Name)]
	if declared == nil {
		return nil, fmt.Errorf("a test cannot ask for its primary key; give that in a line such as \"columns %s (id INT, PRIMARY KEY (id))\"", spec.Name)
	}
	for _, column := range declared.Key {
		names = append(names, column.Name)
	}
	return names, nil
}

func (ts *tables) source(c table.Connector, spec table.Spec) (connector.Source, error) {
	name := strings.ToLower(spec.Name)
	if ts.sources[name] == nil {
		ts.sources[name] = &source{folder: filepath.Join(ts.folder, strconv.Itoa(len(ts.sources)))}
	}
	s := ts.sources[name]
	standIn := table.Spec{Name: spec.Name, Columns: spec.Columns, Stream: spec.Stream}
	standIn.Options = table.Options{"path": filepath.Join(s.folder, rowsFolder), "ordered": "true"}
	keyed := spec.Key != nil && slices.Contains(c.Options, "envelope")
	if keyed || spec.Options["envelope"] != "" || c.PrimaryKey != nil && spec.Stream {
		s.changes, standIn.Key = true, spec.Key
		standIn.Options["path"], standIn.Options["envelope"] = filepath.Join(s.folder, eventsFolder), "debezium"
	}
	for _, folder := range []string{rowsFolder, eventsFolder} {
		if err := os.MkdirAll(filepath.Join(s.folder, folder), 0o700); err != nil {
			return nil, err
		}
	}
	return files.JSON.Source(standIn)
}

// These start the events that add and delete a row.
const addition, deletion = `{"op":"c","after":`, `{"op":"d","before":`

// rowOfEvent undoes what feed does to a row.
func rowOfEvent(text string) string {
	for _, start := range []string{addition, deletion} {
		if row, isEvent := strings.CutPrefix(text, start); isEvent {
			return strings.TrimSuffix(row, "}")
		}
	}
	return text
}

// feed adds rows to a source, or deletes them.
func (ts *tables) feed(name string, rows []string, deletes bool) error {
	s, err := named(ts.sources, name, "reads")
	if err != nil {
		return err
	}
	start := addition
	if deletes {
		start = deletion
		if !s.changes {
			return fmt.Errorf("%s is not read as a changing table, so its rows cannot be deleted", name)
		}
	}
	var plain, events []byte
	for _, row := range rows {
		plain, events = fmt.Appendln(plain, row), fmt.Appendf(events, "%s%s}\n", start, row)
	}
	ts.files++
	file := fmt.Sprintf("%09d.jsonl", ts.files)
	return errors.Join(writeSettled(filepath.Join(s.folder, rowsFolder, file), plain), writeSettled(filepath.Join(s.folder, eventsFolder, file), events))
}

// writeSettled writes a file with an old modification time. For a new file, the source would wait for the rest of a last row that is cut short.
func writeSettled(path string, rows []byte) error {
	if err := os.WriteFile(path, rows, 0o600); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Now().Add(-24*time.Hour))
}

// named finds a table that the pipeline reads or writes, as the verb says.
func named[T any](all map[string]*T, name, verb string) (*T, error) {
	if t := all[strings.ToLower(name)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("the pipeline %s no table %q%s", verb, name, suggest.Hint(name, slices.Sorted(maps.Keys(all))))
}
