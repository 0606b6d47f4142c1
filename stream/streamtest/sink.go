package streamtest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Sink collects rows as JSON. Like a Kafka sink it publishes each partition as its
// task finishes, with a marker. The zero value is empty.
type Sink struct {
	// Keyed makes the sink claim to replace rows by key. It still keeps every row, and records a deletion as the deleted row
	// with a minus sign in front.
	Keyed bool

	mu      sync.Mutex
	rows    []string
	taken   int              // how many rows Take has returned
	markers map[marker]int64 // the last batch published
	epochs  map[string]int64 // of the last driver to open each pipeline's output
}

type marker struct {
	output    string
	partition int
}

// Rows returns the published rows, in the order in which they were published.
func (s *Sink) Rows() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rows)
}

// Properties implements connector.Sink.
func (s *Sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{Upserts: s.Keyed, CheckResume: s.checkResume}
}

// Open implements connector.Sink.
func (s *Sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	if err := s.checkResume(ctx, out, from); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admit(out)
}

func (s *Sink) checkResume(_ context.Context, out connector.Output, from connector.Resume) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for m, batch := range s.markers {
		if m.output == out.Name && batch > from.Planned {
			return fmt.Errorf("%w: it holds batch %d, and the log ends at batch %d", connector.ErrSinkAhead, batch, from.Planned)
		}
	}
	return nil
}

// admit fails for a driver that a later one has fenced off.
func (s *Sink) admit(out connector.Output) error {
	if s.markers == nil {
		s.markers, s.epochs = map[marker]int64{}, map[string]int64{}
	}
	if s.epochs[out.Pipeline+out.Name] > out.Epoch {
		return ledger.ErrFenced
	}
	s.epochs[out.Pipeline+out.Name] = out.Epoch
	return nil
}

// Begin implements connector.Sink.
func (s *Sink) Begin(_ context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	return &writer{sink: s, out: out, marker: marker{out.Name, partition}, batch: batch, encoder: json.NewEncoder(out.Schema)}, nil
}

// Commit implements connector.Sink.
func (*Sink) Commit(context.Context, int64, [][]byte) error { return nil }

// Flush implements connector.Sink.
func (*Sink) Flush(context.Context) error { return nil }

// Close implements connector.Sink.
func (*Sink) Close() error { return nil }

type writer struct {
	sink    *Sink
	out     connector.Output
	marker  marker
	batch   int64
	encoder record.Encoder
	rows    []string
}

func (w *writer) Write(b *record.Batch) error  { return w.add("", b) }
func (w *writer) Delete(b *record.Batch) error { return w.add("-", b) }

func (w *writer) add(sign string, b *record.Batch) error {
	for row := range b.Len {
		w.rows = append(w.rows, string(w.encoder.Append([]byte(sign), b, row)))
	}
	return nil
}

func (w *writer) Finish() ([]byte, error) {
	s := w.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admit(w.out); err != nil {
		return nil, err
	}
	if len(w.rows) > 0 && s.markers[w.marker] < w.batch {
		s.rows, s.markers[w.marker] = append(s.rows, w.rows...), w.batch
	}
	return nil, nil
}

func (*writer) Abort() {}
