package engine

import (
	"slices"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
)

// Flow is a stream of chunks of type C: for each batch, an RDD of them.
type Flow[C any] struct {
	pipeline *Pipeline
	ancestry
	build func(*Batch) *rdd.RDD[C]

	// These describe the flow when a replayed batch is inspected.
	site    string // the line of the program that declared it
	columns record.Schema
}

func newFlow[C any](p *Pipeline, a ancestry, build func(*Batch) *rdd.RDD[C]) *Flow[C] {
	return &Flow[C]{pipeline: p, ancestry: a, build: build, site: programSite()}
}

// Values is a chunk of a program's own values. Like a *record.Batch, its rows can be shown
// in a replay, and rejected one by one after an operator.
type Values interface {
	Len() int
	Text(row int) string
	SetOrigin(record.Origin)
}

// Named says which columns a flow of batches has, so that a replay can print it.
func Named(f *Flow[*record.Batch], columns record.Schema) *Flow[*record.Batch] {
	f.columns = columns
	return f
}

// ancestry is what a flow descends from.
type ancestry struct {
	clocks    []lagged    // all the readers before the flow, whose watermarks bound its event times
	direct    []*reader   // the readers that reach it without passing an operator, once for each path
	operators []*operator // all the stateful operators before it
	holders   []*operator // the operators that its event times have passed through
	lookups   []*lookup   // the lookup tables that are known to affect its rows
	reshaped  bool        // a program's own RDDs may have moved its rows to other partitions
	netted    bool        // its rows are each batch's net changes to a result
	forgets   bool        // the last operator on some path does not hold all of its result
}

// lagged is a reader as a later flow sees it. The operators in between may have delayed its rows by up to lag.
type lagged struct {
	*reader
	lag     time.Duration
	byClock bool // the times of its rows have since been taken from the clock
}

func (a ancestry) with(b ancestry) ancestry {
	return ancestry{
		slices.Concat(a.clocks, b.clocks), slices.Concat(a.direct, b.direct), slices.Concat(a.operators, b.operators),
		slices.Concat(a.holders, b.holders), slices.Concat(a.lookups, b.lookups),
		a.reshaped || b.reshaped, a.netted || b.netted, a.forgets || b.forgets,
	}
}

// onClock returns the ancestry of the same rows, once the clock has replaced their event times.
func (a ancestry) onClock() ancestry {
	a.clocks, a.holders = slices.Clone(a.clocks), nil
	for i, c := range a.clocks {
		a.clocks[i] = lagged{reader: c.reader, byClock: true}
	}
	return a
}

// eventClocks returns the readers whose event times the flow's rows still have.
func (a ancestry) eventClocks() []lagged {
	return slices.DeleteFunc(slices.Clone(a.clocks), func(c lagged) bool { return c.byClock })
}

// sourceNames has the name of each reader's source.
func (a ancestry) sourceNames() (names []string) {
	for _, c := range a.clocks {
		names = append(names, c.source.name)
	}
	return names
}

// Pipeline returns the pipeline that f belongs to.
func (f *Flow[C]) Pipeline() *Pipeline { return f.pipeline }

// Sources returns the names of the sources that f comes from, sorted.
func (f *Flow[C]) Sources() []string {
	return slices.Compact(slices.Sorted(slices.Values(f.sourceNames())))
}

// FollowsState reports whether a stateful operator comes before f. The rows of a batch are then not in the order in which they were read.
func (f *Flow[C]) FollowsState() bool { return len(f.operators) > 0 }

// Revises reports whether a row of f may correct an earlier one.
func (f *Flow[C]) Revises() bool {
	return slices.ContainsFunc(f.operators, func(op *operator) bool { return op.Revises })
}

type flowKey struct {
	flow      any // a *Flow[C]
	refilling bool
}

// at returns the flow's RDD in a batch, the same for each of its consumers.
func (f *Flow[C]) at(b *Batch) *rdd.RDD[C] {
	key := flowKey{f, b.refilling}
	if built, ok := b.flows[key]; ok {
		return built.(*rdd.RDD[C])
	}
	r := f.build(b)
	b.flows[key] = r
	if b.tapped && !b.refilling {
		b.taps = append(b.taps, tapOf(f, r))
	}
	return r
}

// Derive returns a flow whose RDD in each batch is f applied to the RDD of in. Every process calls f, which may build RDDs but
// must not run actions.
func Derive[A, B any](in *Flow[A], f func(*Batch, *rdd.RDD[A]) *rdd.RDD[B]) *Flow[B] {
	out := newFlow[B](in.pipeline, in.ancestry, nil)
	out.build = func(b *Batch) *rdd.RDD[B] {
		r := f(b, in.at(b))
		return measure(b, r, r.Node().Name+out.site, RoleStateless)
	}
	return out
}

// Concat returns the flow with the chunks of all the given ones.
func Concat[C any](first *Flow[C], rest ...*Flow[C]) *Flow[C] {
	all := newFlow(first.pipeline, first.ancestry, func(b *Batch) *rdd.RDD[C] {
		r := first.at(b)
		others := make([]*rdd.RDD[C], len(rest))
		for i, f := range rest {
			others[i] = f.at(b)
		}
		return rdd.Union(r, others...)
	})
	for _, f := range rest {
		all.ancestry = all.with(f.ancestry)
	}
	return all
}

// Both returns the input of a join: the chunks of two flows, each marked with its side.
func Both[L, R any](left *Flow[L], right *Flow[R]) *Flow[operators.Either[L, R]] {
	type either = operators.Either[L, R]
	return Concat(
		Derive(left, func(_ *Batch, r *rdd.RDD[L]) *rdd.RDD[either] {
			return rdd.Map(r, func(chunk L) either { return either{Left: chunk} })
		}),
		Derive(right, func(_ *Batch, r *rdd.RDD[R]) *rdd.RDD[either] {
			return rdd.Map(r, func(chunk R) either { return either{Right: chunk, IsRight: true} })
		}))
}
