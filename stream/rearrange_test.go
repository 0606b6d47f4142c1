package stream_test

import (
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

func TestRearrangingOperatorsThatHoldRowsNeedsConsent(t *testing.T) {
	type events = stream.Stream[event]
	type program func(first, second, untimed events) events
	process := func(s events, inOrder bool) events {
		return stream.Process(s, "process", stream.Processor[event, string, bool, event]{
			Key: keyOf, InOrder: inOrder, OnValue: func(t *stream.Turn[string, bool, event], e event) { t.Emit(e) },
		})
	}
	join := func(left, right events) events {
		joiner := stream.NewJoiner(keyOf, keyOf, -time.Minute, time.Minute)
		return stream.Map(stream.JoinStreams(left, right, "join", joiner), func(j stream.Joined[event, event]) event { return j.Left })
	}
	plain := func(s, _, _ events) events { return s }
	held := func(s, _, _ events) events { return process(s, true) }
	for refusal, edit := range map[string][2]program{
		"":            {plain, func(s, _, _ events) events { return stream.Distinct(s, "once", keyOf) }},
		"never gets":  {held, plain},
		"read before": {plain, held},
		"changed places": {
			func(s, _, _ events) events { return process(stream.Distinct(s, "once", keyOf), true) },
			func(s, _, _ events) events { return stream.Distinct(process(s, true), "once", keyOf) },
		},
		"timers never fire": {func(s, _, _ events) events { return process(s, false) }, func(_, _, s events) events { return process(s, false) }},
		"changed sides":     {func(l, r, _ events) events { return join(l, r) }, func(l, r, _ events) events { return join(r, l) }},
	} {
		t.Run(refusal, func(t *testing.T) {
			r, other, version := newRig(t, 1, 0), streamtest.NewTopic(1), 0
			r.declare = func(p *stream.Pipeline, _ string) {
				second := stream.FromTimed(p, "second", other.Source(), func(e event) time.Time { return e.Time }, 0)
				stream.To(edit[version](r.events(p), second, stream.From[event](p, "untimed", r.topic.Source())), "out", r.sink)
			}
			r.feed(at(100, "a", 1), at(200, "b", 1))
			if version, r.text = 1, "edited"; refusal != "" {
				r.fails(refusal, "--accept-changes")
				r.options.AcceptChanges = true
				r.feed()
				r.options.AcceptChanges = false
			}
			r.run(engine.Drained)
		})
	}
}
