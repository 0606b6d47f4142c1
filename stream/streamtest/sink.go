package streamtest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/json"
	"github.com/streamd/streamd/stream"
)

// Sink collects rows as JSON. Like a Kafka sink it publishes each partition as its
// task finishes, with a marker. The zero value is empty.
type Sink struct {
	// Keyed has it pass for a sink that replaces rows by key. It still keeps them all.
	Keyed bool

	mu      sync.Mutex
	rows    []string
	taken   int              // by Take
	markers map[marker]int64 // the last batch published
}

type marker struct {
	output    string
	partition int
}

// Rows returns what has been published, in that order.
func (s *Sink) Rows() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rows)
}

// Upserts implements stream.Upserter.
func (s *Sink) Upserts() bool { return s.Keyed }

// Open implements stream.Sink.
func (s *Sink) Open(_ context.Context, _ stream.Output, from stream.Resume) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, batch := range s.markers {
		if batch > from.Planned {
			return fmt.Errorf("it has batch %d, and the log ends at batch %d", batch, from.Planned)
		}
	}
	return nil
}

// Begin implements stream.Sink.
func (s *Sink) Begin(_ context.Context, out stream.Output, batch int64, partition int) (stream.Writer, error) {
	return &writer{sink: s, marker: marker{out.Name, partition}, batch: batch, encoder: json.NewEncoder(out.Schema)}, nil
}

// Commit implements stream.Sink.
func (*Sink) Commit(context.Context, int64, [][]byte) error { return nil }

// Flush implements stream.Sink.
func (*Sink) Flush(context.Context) error { return nil }

// Close implements stream.Sink.
func (*Sink) Close() error { return nil }

type writer struct {
	sink    *Sink
	marker  marker
	batch   int64
	encoder record.Encoder
	rows    []string
}

func (w *writer) Write(b *record.Batch) error {
	for row := range b.Len {
		w.rows = append(w.rows, string(w.encoder.Append(nil, b, row)))
	}
	return nil
}

func (w *writer) Finish() ([]byte, error) {
	s := w.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.markers == nil {
		s.markers = map[marker]int64{}
	}
	if len(w.rows) > 0 && s.markers[w.marker] < w.batch {
		s.rows, s.markers[w.marker] = append(s.rows, w.rows...), w.batch
	}
	return nil, nil
}

func (*writer) Abort() {}
