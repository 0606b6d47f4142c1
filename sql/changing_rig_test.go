package sql_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	jsonformat "github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

// A step is the JSON records that each table gets in one batch. They may have the columns of connector.Change.
type step map[string][]string

// stepper runs a pipeline over changing tables, one step to a batch. The connector "steps" is its sources, and "rows" its sinks.
type stepper struct {
	*testing.T
	script  string
	build   string // stands for the executable
	steps   []step
	static  map[string][]string // the records of the tables that are read without STREAM
	cluster rddtest.Cluster
	options engine.Options
	now     time.Time
	sinks   map[string]*mirror
	wrap    func(connector.Sink) connector.Sink
}

func newStepper(t *testing.T, script string) *stepper {
	s := &stepper{T: t, script: script, static: map[string][]string{}, cluster: rddtest.Cluster{Partitions: 2}, now: hour, sinks: map[string]*mirror{}}
	for _, name := range []string{"keyed", "events", "whole", "added"} {
		s.sinks[name] = &mirror{Sink: streamtest.Sink{Keyed: name == "keyed"}, rows: map[string]int{}, byKey: map[string]string{}}
	}
	s.wrap = func(sink connector.Sink) connector.Sink { return sink }
	s.options = engine.Options{
		Checkpoint: storage.Dir(t.TempDir()), Until: engine.CaughtUp, Now: func() time.Time { return s.now }, Log: slog.New(slog.DiscardHandler),
	}
	return s
}

func (s *stepper) config() sql.Config {
	source := func(spec table.Spec) (connector.Source, error) {
		if rows, ok := s.static[spec.Name]; ok {
			return &stepSource{table: spec.Name, steps: []step{{spec.Name: rows}}}, nil
		}
		if !spec.Stream {
			all := step{}
			for _, step := range s.steps {
				all[spec.Name] = append(all[spec.Name], step[spec.Name]...)
			}
			return &stepSource{table: spec.Name, steps: []step{all}}, nil
		}
		return &stepSource{table: spec.Name, steps: s.steps}, nil
	}
	sink := func(spec table.Spec) (connector.Sink, error) { return s.wrap(&s.sinks[spec.Name].Sink), nil }
	return sql.Config{Connectors: []table.Connector{
		{Name: "steps", Options: []string{"envelope"}, Source: source},
		{Name: "rows", Options: []string{"envelope", "key"}, Sink: sink},
	}}
}

// try adds steps, and runs the pipeline from its checkpoint until it has read them.
func (s *stepper) try(steps ...step) error {
	s.steps = append(s.steps, steps...)
	program := engine.Program{Text: s.script, Build: s.build, Declare: func(p *stream.Pipeline, text string) error {
		return sql.Compile(p, s.config(), "pipeline.sql", text)
	}}
	cluster := rddtest.Cluster{Partitions: s.cluster.Partitions, Workers: s.cluster.Workers}
	return cluster.Run(s.Context(), func(ctx context.Context, rc *rdd.Context) error { return engine.Run(ctx, rc, program, s.options) })
}

func (s *stepper) run(steps ...step) {
	s.Helper()
	if err := s.try(steps...); err != nil {
		s.Fatal(err)
	}
}

// expect runs one step, and checks all that a sink is given.
func (s *stepper) expect(next step, sink string, want ...string) {
	s.Helper()
	s.run(next)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(s.sinks[sink].take()))); diff != "" {
		s.Errorf("%s after %v (-want +got):\n%s", sink, next, diff)
	}
}

func (s *stepper) rejected() (messages []string) {
	s.Helper()
	rejections, err := ledger.LatestRejections(s.Context(), s.options.Checkpoint, 100)
	if err != nil {
		s.Fatal(err)
	}
	for _, r := range rejections {
		messages = append(messages, r.Message)
	}
	return messages
}

// stepSource offers one step at a time, in two splits.
type stepSource struct {
	table string
	steps []step
	next  int
}

type stepRange struct{ Step, From, To int }

func (*stepSource) Properties() connector.SourceProperties { return connector.SourceProperties{} }
func (*stepSource) Close() error                           { return nil }
func (s *stepSource) Position() (json.RawMessage, error)   { return json.Marshal(s.next) }

func (s *stepSource) Open(_ context.Context, position json.RawMessage) error {
	if position == nil {
		return nil
	}
	return json.Unmarshal(position, &s.next)
}

func (s *stepSource) Offer(context.Context, connector.Want) (offer connector.Offer, err error) {
	offer.Partitions = []connector.Partition{{Name: "all", Backlog: s.next+1 < len(s.steps)}}
	if s.next < len(s.steps) {
		n := len(s.steps[s.next][s.table])
		for _, r := range []stepRange{{s.next, 0, n / 2}, {s.next, n / 2, n}} {
			encoded, _ := json.Marshal(r)
			offer.Splits = append(offer.Splits, connector.Split{Partition: "all", Range: encoded})
		}
	}
	return offer, nil
}

func (s *stepSource) Advance(splits []connector.Split) error {
	s.next += len(splits) / 2
	return nil
}

func (s *stepSource) Read(_ context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var r stepRange
	err := json.Unmarshal(split.Range, &r)
	for records := range slices.Chunk(s.steps[r.Step][s.table][r.From:r.To], record.BatchRows) {
		raw := &record.Raw{Locate: func(i int) string { return fmt.Sprint(s.table, r, i) }}
		for _, text := range records {
			raw.Values = append(raw.Values, []byte(text))
		}
		if err == nil {
			err = emit(jsonformat.NewDecoder(columns).Decode(raw))
		}
	}
	return err
}

// mirror applies what a sink is given to a table.
type mirror struct {
	streamtest.Sink
	taken int
	rows  map[string]int
	byKey map[string]string
}

func (m *mirror) take() []string {
	rows := m.Rows()[m.taken:]
	m.taken += len(rows)
	return rows
}

func (m *mirror) contents() (rows []string) {
	for row, copies := range m.rows {
		rows = append(rows, slices.Repeat([]string{row}, copies)...)
	}
	return slices.Sorted(slices.Values(slices.AppendSeq(rows, maps.Values(m.byKey))))
}

// applyEvents applies one batch's envelopes. It fails unless they are its net changes.
func (m *mirror) applyEvents() error {
	removed, added := map[string]int{}, map[string]int{}
	for _, text := range m.take() {
		var e struct {
			Op            string
			Before, After json.RawMessage
		}
		err := json.Unmarshal([]byte(text), &e)
		isNull := func(row json.RawMessage) bool { return row == nil || string(row) == "null" }
		if err != nil || isNull(e.Before) != (e.Op == "c") || isNull(e.After) != (e.Op == "d") {
			return fmt.Errorf("a bad event: %s", text)
		}
		if e.Op != "c" {
			removed[string(e.Before)]++
		}
		if e.Op != "d" {
			added[string(e.After)]++
		}
	}
	for row, copies := range removed {
		if added[row] > 0 || m.rows[row] < copies {
			return fmt.Errorf("%s was removed, but it was not there or was added again", row)
		}
		m.rows[row] -= copies
	}
	for row, copies := range added {
		m.rows[row] += copies
	}
	return nil
}

// applyUpserts applies one batch to a table whose key is its first column. It fails if a write changes nothing.
func (m *mirror) applyUpserts() error {
	touched := map[string]bool{}
	for _, text := range m.take() {
		row, deleted := strings.CutPrefix(text, "-")
		key, _, _ := strings.Cut(row, ",")
		if touched[key] || deleted != (m.byKey[key] == row) {
			return fmt.Errorf("%s was written over %q", text, m.byKey[key])
		}
		touched[key], m.byKey[key] = true, row
		if deleted {
			delete(m.byKey, key)
		}
	}
	return nil
}
