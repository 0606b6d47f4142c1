package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

// Pipeline is a program's sources, operators and sinks. Every process declares
// the same one, from one goroutine. A mistake in it is reported before it runs.
type Pipeline struct {
	rc      *rdd.Context
	options *Options

	sources   []namedSource
	readers   []*reader
	lookups   []*lookup
	operators []*operator
	outputs   []*output
	err       error
}

type namedSource struct {
	name string
	Source
}

// Context returns the context for [rdd.Outside], through which the declaration
// of a pipeline takes anything that may differ between processes.
func (p *Pipeline) Context() *rdd.Context { return p.rc }

// Var returns a setting from --set or else the driver's environment, if either has it.
func (p *Pipeline) Var(name string) (value string, set bool) {
	found, err := rdd.Outside(p.rc, func() (*string, error) {
		if value, set := p.options.Vars(name); set {
			return &value, nil
		}
		return nil, nil
	})
	if p.fail(err); found == nil {
		return "", false
	}
	return *found, true
}

func (p *Pipeline) fail(err error) { p.err = errors.Join(p.err, err) }

func (p *Pipeline) check() error {
	if p.err == nil && len(p.outputs) == 0 {
		return errors.New("the pipeline writes to no sink")
	}
	return p.err
}

// dropUnused forgets the sources and operators that lead to no sink.
func (p *Pipeline) dropUnused() {
	var used ancestry
	for _, o := range p.outputs {
		used = used.with(o.flow.ancestry)
	}
	p.operators = slices.DeleteFunc(p.operators, func(op *operator) bool { return !slices.Contains(used.operators, op) })
	p.readers = slices.DeleteFunc(p.readers, func(r *reader) bool { return !slices.Contains(used.readers, r) })
	p.sources = slices.DeleteFunc(p.sources, func(s namedSource) bool {
		return !slices.ContainsFunc(p.readers, func(r *reader) bool { return r.source == s.name })
	})
}

func (p *Pipeline) hasSource(name string) bool { return slices.Contains(p.sourceNames(), name) }

// addSource shares a source among all readers of one name.
func (p *Pipeline) addSource(name string, source Source) Source {
	if at := slices.IndexFunc(p.sources, func(s namedSource) bool { return s.name == name }); at >= 0 {
		return p.sources[at].Source
	}
	p.sources = append(p.sources, namedSource{name, source})
	return source
}

func (p *Pipeline) close() {
	// All that matters has been committed, or will be written again.
	for _, s := range p.sources {
		_ = s.Close()
	}
	for _, o := range p.outputs {
		_ = o.sink.Close()
	}
}

// Flow is a stream of chunks of type C: for each batch, an RDD of them.
type Flow[C any] struct {
	pipeline *Pipeline
	ancestry
	build func(*Batch) *rdd.RDD[C]
}

// ancestry is what a flow descends from.
type ancestry struct {
	readers   []*reader
	operators []*operator
}

func (a ancestry) with(b ancestry) ancestry {
	return ancestry{slices.Concat(a.readers, b.readers), slices.Concat(a.operators, b.operators)}
}

// Pipeline returns the pipeline that f belongs to.
func (f *Flow[C]) Pipeline() *Pipeline { return f.pipeline }

// at returns the flow's RDD in a batch, the same for each of its consumers.
func (f *Flow[C]) at(b *Batch) *rdd.RDD[C] {
	if built, ok := b.flows[f]; ok {
		return built.(*rdd.RDD[C])
	}
	r := f.build(b)
	b.flows[f] = r
	return r
}

// Derive returns the flow whose RDD in each batch is f of in's. Every process
// calls f, which builds RDDs and runs no action.
func Derive[A, B any](in *Flow[A], f func(*Batch, *rdd.RDD[A]) *rdd.RDD[B]) *Flow[B] {
	return &Flow[B]{in.pipeline, in.ancestry, func(b *Batch) *rdd.RDD[B] { return f(b, in.at(b)) }}
}

// Concat returns the flow with the chunks of all the given ones.
func Concat[C any](first *Flow[C], rest ...*Flow[C]) *Flow[C] {
	all := &Flow[C]{first.pipeline, first.ancestry, func(b *Batch) *rdd.RDD[C] {
		r := first.at(b)
		others := make([]*rdd.RDD[C], len(rest))
		for i, f := range rest {
			others[i] = f.at(b)
		}
		return rdd.Union(r, others...)
	}}
	for _, f := range rest {
		all.ancestry = all.with(f.ancestry)
	}
	return all
}

// Scan reads all of a source at once, as batches of the given columns. A
// malformed record is an error.
func Scan(ctx context.Context, rc *rdd.Context, name string, source Source, columns record.Schema) (*rdd.RDD[*record.Batch], error) {
	splits, err := rdd.Outside(rc, func() ([]Split, error) {
		if err := source.Open(ctx, nil); err != nil {
			return nil, err
		}
		offer, err := source.Offer(ctx, Want{Tasks: rc.Driver().Slots()})
		return offer.Splits, err
	})
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return rdd.New(rc, "scan "+name, len(splits), func(t *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		return source.Read(t.Context(), splits[p], columns, func(b *record.Batch) error {
			if raw := b.Origin.Raw; raw != nil && len(raw.Rejections) > 0 {
				return fmt.Errorf("%s: %w", raw.Locate(raw.Rejections[0].Index), raw.Rejections[0].Err)
			}
			// With no origin, whatever fails on a row further on is an error too.
			return emit.One(&record.Batch{Len: b.Len, Columns: b.Columns})
		})
	}), nil
}
