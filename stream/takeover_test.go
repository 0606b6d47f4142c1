package stream_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/streamtest"
)

func TestMendedProgramTakesOverTheBatchThatStopped(t *testing.T) {
	r := newRig(t, 2, 0)
	r.cluster.Workers = 1
	r.declare = func(p *stream.Pipeline, text string) {
		r.write(sums(stream.TryMap(r.events(p), func(e event) (event, error) {
			if text == "wrong" {
				return e, errors.New("wrong")
			}
			return e, nil
		}), "sums", 0))
	}
	r.text = "wrong"
	r.topic.Append(0, at(1, "a", 1))
	r.topic.Append(1, slices.Repeat([]string{at(1, "a", 1)}, 1500)...)
	r.fails("--keep-going")
	r.text = "mended"
	r.feed()
	r.want(sum{0, "a", 1501})
	r.wantRejected() // not even the record of the split that the wrong program finished
}

// halfPublished has a program fail on the key b, but only once its row for the key a is published.
// Any other program multiplies the values by 10.
func halfPublished(t *testing.T, results func(stream.Stream[event]) stream.Stream[sum]) *rig {
	r := newRig(t, 2, 0)
	r.topic.Append(0, at(1, "a", 1))
	r.topic.Append(1, at(1, "b", 2))
	r.text = "wrong"
	published := make(chan struct{})
	sink := afterFinish{r.sink, sync.OnceFunc(func() { close(published) })}
	r.declare = func(p *stream.Pipeline, text string) {
		factor, _ := p.Var("FACTOR")
		p.DependOn(factor)
		wrong := text+r.build+factor == "wrong"
		stream.To(stream.Map(results(r.events(p)), func(row sum) sum {
			if !wrong {
				row.Sum *= 10
			} else if row.Key == "b" {
				<-published
				panic("wrong")
			}
			return row
		}), "out", sink)
	}
	return r
}

// afterFinish calls a function once a partition is published.
type afterFinish struct {
	connector.Sink
	call func()
}

func (s afterFinish) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	w, err := s.Sink.Begin(ctx, out, batch, partition)
	return finishing{w, s.call}, err
}

type finishing struct {
	connector.Writer
	call func()
}

func (w finishing) Finish() ([]byte, error) {
	defer w.call()
	return w.Writer.Finish()
}

func TestEditIsRefusedABatchThatIsHalfPublished(t *testing.T) {
	for name, change := range map[string]func(r *rig, to string){
		"text":   func(r *rig, to string) { r.text = to },
		"binary": func(r *rig, to string) { r.text, r.build = "", to },
		"variable": func(r *rig, to string) {
			r.text, r.options.Vars = "", func(string) (string, bool) { return to, true }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := halfPublished(t, folded(summing(nil)))
			change(r, "wrong")
			r.fails("panic")
			r.want(sum{0, "a", 1})
			change(r, "mended")
			for range 2 { // a refusal changes nothing
				r.fails("batch 1 is unfinished", "sink out", "--accept-changes")
			}
			r.options.AcceptChanges = true
			r.feed()
			r.want(sum{0, "a", 1}, sum{0, "b", 20})
		})
	}
}

func TestEditWithoutStateTakesTheSplitsThatAreNotPublished(t *testing.T) {
	r := halfPublished(t, copyTrial(nil).stream)
	r.fails("panic")
	r.text = "mended"
	r.feed()
	r.want(sum{1, "a", 1}, sum{1, "b", 20})
}

func TestEditIsRefusedAHalfPublishedBatchWhoseRowsItMayMove(t *testing.T) {
	r := halfPublished(t, func(events stream.Stream[event]) stream.Stream[sum] {
		return stream.Transform(copyTrial(nil).stream(events), func(_ context.Context, _ *stream.Batch, rows *rdd.RDD[sum]) (*rdd.RDD[sum], error) {
			return rows, nil
		})
	})
	r.fails("panic")
	r.text = "mended"
	r.fails("batch 1 is unfinished", "sink out")
	r.want(sum{1, "a", 1})
}

func TestSinkUnderANewNameIsRefusedTheBatchInDoubt(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) { stream.To(copyTrial(nil).stream(r.events(p)), r.build, r.sink) }
	r.topic.Append(0, at(1, "a", 1))
	r.build = "before"
	r.crashAfter(1)
	r.build = "after"
	r.fails("batch 1 is unfinished", "after may be before")
	r.build = "before"
	r.feed()
	r.build = "after"
	r.feed(at(2, "a", 2))
	r.want(sum{1, "a", 1}, sum{2, "a", 2})
}

func TestBatchThatWasTakenOverKeepsItsProgramAndItsTable(t *testing.T) {
	r, rates := newRig(t, 1, 0), streamtest.NewTopic(1)
	r.declare = func(p *stream.Pipeline, text string) {
		table := stream.NewTable(p, "rates", rates.Source(), keyOf)
		r.write(sums(stream.Join(r.events(p), table, keyOf, func(e, rate event) event {
			if e.Value *= rate.Value; text == "wrong" {
				panic("wrong")
			}
			return e
		}), "sums", 0))
	}
	rates.Append(0, at(0, "a", 1))
	r.topic.Append(0, at(1, "a", 1))
	r.text = "wrong"
	r.fails("panic")
	rates.Append(0, at(0, "a", 10))
	r.text = "mended"
	r.crashAfter(1)
	rates.Append(0, at(0, "a", 100))
	r.text = "edited again"
	r.feed(at(2, "a", 1))
	r.want(sum{0, "a", 11}, sum{0, "a", 122})
}
