package stream_test

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

// distinctJob has one deduplication with each of the names, on a checkpoint that has read one record.
func distinctJob(t *testing.T) (run func(names ...string) error, store storage.Store) {
	topic, sink, store := streamtest.NewTopic(1), &streamtest.Sink{}, storage.Dir(t.TempDir())
	topic.Append(0, `{"N":1}`)
	type number struct{ N int64 }
	return func(names ...string) error {
		return engine.Run(t.Context(), rdd.Local(), engine.Program{Declare: func(p *stream.Pipeline, _ string) error {
			s := stream.From[number](p, "in", topic.Source())
			for _, name := range names {
				s = stream.Distinct(s, name, func(n number) int64 { return n.N })
			}
			stream.To(s, "out", sink)
			return nil
		}}, engine.Options{Checkpoint: store, Until: engine.CaughtUp})
	}, store
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

// A new name is how a Go job says that an operator's functions mean something else.
func TestARenamedOperatorDoesNotTakeTheEarlierState(t *testing.T) {
	run, _ := distinctJob(t)
	if err := run("first"); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, run("second"), `the state "first" has become "second", which starts empty`)
	wantRefusal(t, run("first", "first"), "first: another operator has the same name")
}

func TestADescriptorOfALaterVersionIsRefused(t *testing.T) {
	run, store := distinctJob(t)
	if err := run("first"); err != nil {
		t.Fatal(err)
	}
	h, err := ledger.ReadHistory(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	for id, op := range h.Checkpoint.Operators {
		op.Version++
		h.Checkpoint.Operators[id] = op
	}
	later, err := ledger.Claim(t.Context(), store)
	if err == nil {
		_, err = later.Save(t.Context(), h.Checkpoint)
	}
	if err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, run("first"), `the state "first" was stored by a later release`)
}
