package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

var wordColumns = record.Schema{{Name: "word", Type: record.Type{Kind: record.String}}}

func wordBatch(words [][]byte) *record.Batch {
	b := record.NewBatch(wordColumns)
	for _, word := range words {
		b.Columns[0].AppendBytes(word)
	}
	b.Len = len(words)
	return b
}

// wordSource has one record in each split, which is the split's range. Its position counts the splits.
type wordSource struct {
	connector.Source
	position int
}

func (*wordSource) Properties() connector.SourceProperties { return connector.SourceProperties{} }

func (s *wordSource) Position() (json.RawMessage, error) { return json.Marshal(s.position) }

func (s *wordSource) Open(_ context.Context, position json.RawMessage) error {
	if position == nil {
		return nil
	}
	return json.Unmarshal(position, &s.position)
}

func (s *wordSource) Advance(splits []connector.Split) error {
	s.position += len(splits)
	return nil
}

func (*wordSource) Read(_ context.Context, split connector.Split, _ record.Schema, emit func(*record.Batch) error) error {
	words := [][]byte{split.Range}
	b := wordBatch(words)
	b.Origin = record.Origin{Raw: &record.Raw{Values: words}, Index: []int32{0}}
	return emit(b)
}

// wordSink notes each commit, as the batch's number and its words.
type wordSink struct {
	connector.Sink
	opened   connector.Resume
	commits  []string
	failures []error // for the next commits
}

func (*wordSink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{}
}

func (s *wordSink) Open(_ context.Context, _ connector.Output, from connector.Resume) error {
	s.opened = from
	return nil
}

func (*wordSink) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	return &wordWriter{}, nil
}

func (s *wordSink) Commit(_ context.Context, batch int64, receipts [][]byte) (err error) {
	if len(s.failures) > 0 {
		err, s.failures = s.failures[0], s.failures[1:]
		return err
	}
	s.commits = append(s.commits, fmt.Sprintf("%d %s", batch, receipts))
	return nil
}

type wordWriter struct{ words []byte }

func (w *wordWriter) Finish() ([]byte, error) { return w.words, nil }
func (*wordWriter) Abort()                    {}

func (w *wordWriter) Write(b *record.Batch) error {
	for row := range b.Len {
		w.words = record.AppendText(w.words, b.Columns[0], row)
	}
	return nil
}

type wordEncoder struct{ words *record.Vector }

func (e *wordEncoder) Append(dst []byte, row int) []byte { return record.AppendText(dst, e.words, row) }

func (e *wordEncoder) Load(b *record.Batch) (operators.Rows, error) {
	e.words = b.Columns[0]
	return operators.Rows{Keys: e.words, Origin: b.Origin}, nil
}

// fixture has what the parts of the loop share, for a pipeline in one partition that writes each word once.
// A test makes from it the one part that it runs.
type fixture struct {
	*testing.T
	source *wordSource
	sink   *wordSink
	now    time.Time

	options  *Options
	folder   *folder
	graph    *driverGraph
	progress *ledger.Progress
	sources  *sourceSet
	sinks    *sinkSet
}

// newFixture claims a checkpoint folder for a pipeline whose operator has the given name.
func newFixture(t *testing.T, store storage.Store, name string) *fixture {
	f := &fixture{T: t, source: &wordSource{}, sink: &wordSink{}, now: time.Unix(1000, 0), progress: &ledger.Progress{}}
	var err error
	f.options, err = Options{Checkpoint: store, Now: func() time.Time { return f.now }, Log: slog.New(slog.DiscardHandler)}.withDefaults()
	f.must(err)
	p, err := declare(rdd.Local(), Program{Declare: func(p *Pipeline, _ string) error {
		words := Read(p, Input[*record.Batch]{Name: "in", Source: f.source, Columns: wordColumns, Convert: func(_ *Batch, _ Admit, next func(*record.Batch) error) func(*record.Batch) error {
			return next
		}})
		Write(Stateful(words, ByName(name), &operators.Deduplication[*record.Batch]{
			NewEncoder: func() operators.Encoder[*record.Batch] { return &wordEncoder{} },
			NewDecoder: func() operators.Decoder[*record.Batch] {
				return func(rows [][]byte, _ []int64) (*record.Batch, error) { return wordBatch(rows), nil }
			},
		}, View{}), "out", wordColumns, f.sink)
		return nil
	}}, "", f.options)
	f.must(err)
	p.home = state.NewHome(p.rc.Memory())
	t.Cleanup(func() {
		p.home.Close()
		f.must(p.rc.Close())
	})
	f.folder, err = claimFolder(t.Context(), f.options.Checkpoint)
	f.must(err)
	f.graph, f.sources = newDriverGraph(p), &sourceSet{all: p.sources}
	f.sinks = newSinkSet(p, f.folder, f.progress, nil)
	return f
}

// started returns a fixture on a new folder, as recovery would leave it.
func started(t *testing.T) *fixture {
	f := newFixture(t, storage.Dir(t.TempDir()), "once")
	c := ledger.NewCheckpoint()
	f.must(f.graph.identify(c))
	c.State = map[string]ledger.State{f.graph.operators[0].id: {}}
	f.folder.Checkpoint, *f.progress = c, c.Clone()
	f.graph.step(t.Context(), step{Start: &start{Partitions: 1}})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// plan returns that of a batch which reads one word. The word is a number, since a split's range is JSON.
func (f *fixture) plan(batch int64, word string) *ledger.Plan {
	return &ledger.Plan{
		Format: storage.Format, Batch: batch, Time: f.now.UnixMicro(), Partitions: 1, Program: f.graph.program.digest,
		Splits: map[string][]connector.Split{"in": {{Range: json.RawMessage(word)}}}, Tasks: map[string][]int{"in": {0}},
		Marks: map[string]operators.Marks{f.graph.operators[0].id: {Before: operators.Start, After: operators.Start}},
	}
}
