package engine

import (
	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
)

// A plan has a split for each task, and every worker gets every plan. So that this does not cost
// the square of the cluster's size, workers learn only how many splits there are, and each task
// is given its own.

// forWorkers returns the step without the parts of a plan that grow with the cluster.
func (s step) forWorkers() step {
	if s.Run == nil {
		return s
	}
	r, p := *s.Run, *s.Run.Plan
	r.Plan, r.Splits = &p, map[string]int{}
	for source, splits := range p.Splits {
		r.Splits[source] = len(splits)
	}
	p.Splits, p.Before = nil, nil
	return step{Run: &r}
}

type numberedSplit struct {
	connector.Split
	number int
}

var givenSplits = codec.Must[connector.Split]()

// overSplits returns an RDD with a partition for each of a source's splits in the batch.
func overSplits[T any](b *Batch, verb, source string, compute func(*rdd.Task, numberedSplit, rdd.Emit[T]) error, parents ...rdd.Parent) *rdd.RDD[T] {
	planned := b.plan.Splits[source]
	r := rdd.New(b.rc, verb+" "+source, max(len(planned), b.splits[source]), func(t *rdd.Task, number int, emit rdd.Emit[T]) error {
		given, err := t.Given()
		if err != nil {
			return err
		}
		split, err := givenSplits.Decode(given)
		if err != nil {
			return err
		}
		return compute(t, numberedSplit{split, number}, emit)
	}, parents...)
	r.Node().Give = func(number int) []byte { return givenSplits.Encode(planned[number]) }
	return r
}
