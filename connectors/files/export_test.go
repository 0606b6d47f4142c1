package files

import (
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream"
)

// SinkOn returns a sink whose hidden files go through the given stores.
func SinkOn(c SinkConfig, newStore func(folder string) storage.Store) stream.Sink {
	s := JSONSink(c).(*sink)
	s.newStore = newStore
	return s
}
