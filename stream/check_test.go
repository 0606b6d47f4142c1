package stream_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

var errForeignPosition = errors.New("the position is another connector's")

// otherConnector is in order, but cannot go on from any position.
type otherConnector struct{ connector.Source }

func (o otherConnector) Open(ctx context.Context, position json.RawMessage) error {
	if position != nil {
		return errForeignPosition
	}
	return o.Source.Open(ctx, nil)
}

func TestCheckTriesTheStoredPositionOfASource(t *testing.T) {
	topic := streamtest.NewTopic(1)
	source := topic.Source()
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error {
		stream.To(stream.From[reading](p, "in", source), "out", &streamtest.Sink{})
		return nil
	}}
	h := streamtest.New(t, func(p *stream.Pipeline) error { return program.Declare(p, "") })
	streamtest.Send(h, topic, reading{1})
	source = otherConnector{topic.Source()}
	review, err := engine.Check(t.Context(), program, h.Options, true)
	if err != nil || !errors.Is(review.Unreachable, errForeignPosition) {
		t.Errorf("got %v, %v", review.Unreachable, err)
	}
}
