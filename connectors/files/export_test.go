package files

import (
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream"
)

// SinkOn returns a sink of JSON whose files go through the given tree.
func SinkOn(c SinkConfig, tree storage.Tree) stream.Sink {
	s := newSink(jsonFiles, c)
	s.tree = func() (storage.Tree, error) { return tree, nil }
	return s
}
