package streamtest_test

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

type beat struct {
	Host string `json:"host"`
}

// silences reports each host that has sent nothing for a minute.
func silences(p *stream.Pipeline, beats connector.Source, alerts connector.Sink) {
	type turn = stream.Turn[string, time.Time, beat]
	stream.To(stream.Process(stream.From[beat](p, "beats", beats), "silences", stream.Processor[beat, string, time.Time, beat]{
		Key: func(b beat) string { return b.Host },
		OnValue: func(t *turn, _ beat) {
			t.Cancel(t.State)
			t.State = t.Now().Add(time.Minute)
			t.SetAlarm(t.State)
		},
		OnTimer: func(t *turn, _ stream.Timer) {
			t.Emit(beat{t.Key})
			t.Clear()
		},
	}), "alerts", alerts)
}

func TestBatchesInRowsOutOnAManualClock(t *testing.T) {
	beats, alerts := streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		silences(p, beats.Source(), alerts)
		return nil
	})
	h.Workers = 2
	streamtest.Send(h, beats, beat{"a"}, beat{"b"})
	h.Advance(30 * time.Second)
	beats.Append(0, "noise")
	streamtest.Send(h, beats, beat{"b"})
	for _, want := range [][]beat{{{"a"}}, {{"b"}}, {}} {
		if h.Advance(30 * time.Second); !slices.Equal(streamtest.Take[beat](h, alerts), want) {
			t.Errorf("want %v next; all rows are %v", want, alerts.Rows())
		}
	}
	if rejected := h.Rejected(10); len(rejected) != 1 || rejected[0].Record != "noise" {
		t.Errorf("rejected %v", rejected)
	}
}

func TestWorkersFindAJobThatDeclaresDifferently(t *testing.T) {
	beats := streamtest.NewTopic(1)
	beats.Append(0, "{}")
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		stream.To(stream.From[beat](p, "beats", beats.Source()), rand.Text(), &streamtest.Sink{})
		return nil
	})
	h.Workers = 1
	if err := h.Try(engine.CaughtUp); err == nil || !strings.Contains(err.Error(), "differs from the driver's") {
		t.Errorf("got %v", err)
	}
}
