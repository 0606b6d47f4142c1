package stream_test

import (
	"context"
	"errors"
	"testing"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// aheadSink holds a batch that the log lacked when the check read it.
type aheadSink struct {
	*streamtest.Sink
	meanwhile func()
}

func (s *aheadSink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{CheckResume: func(context.Context, connector.Output, connector.Resume) error {
		s.meanwhile()
		return connector.ErrSinkAhead
	}}
}

func TestCheckRefusesASinkThatIsAheadUnlessThePipelineIsRunning(t *testing.T) {
	topic, sink := streamtest.NewTopic(1), &aheadSink{&streamtest.Sink{}, func() {}}
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error {
		stream.To(stream.From[reading](p, "in", topic.Source()), "out", sink)
		return nil
	}}
	h := streamtest.New(t, func(p *stream.Pipeline) error { return program.Declare(p, "") })
	streamtest.Send(h, topic, reading{1})
	review, err := engine.Check(t.Context(), program, h.Options, true)
	if err != nil || !errors.Is(review.Unreachable, connector.ErrSinkAhead) {
		t.Errorf("got %v, %v", review.Unreachable, err)
	}
	sink.meanwhile = func() { streamtest.Send(h, topic, reading{2}) }
	review, err = engine.Check(t.Context(), program, h.Options, true)
	if err != nil || review.Unreachable != nil {
		t.Errorf("while it runs: %v, %v", review.Unreachable, err)
	}
}

func TestAWrappedSinkKeepsItsProperties(t *testing.T) {
	type wrapper struct{ connector.Sink }
	topic, sink := streamtest.NewTopic(1), &aheadSink{&streamtest.Sink{}, func() {}}
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error {
		stream.To(stream.From[reading](p, "in", topic.Source()), "out", wrapper{sink})
		return nil
	}}
	h := streamtest.New(t, func(p *stream.Pipeline) error { return program.Declare(p, "") })
	streamtest.Send(h, topic, reading{1})
	if review, err := engine.Check(t.Context(), program, h.Options, true); err != nil || !errors.Is(review.Unreachable, connector.ErrSinkAhead) {
		t.Errorf("got %v, %v", review.Unreachable, err)
	}
}
