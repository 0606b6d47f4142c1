package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// Review is what can be known of a program without running it.
type Review struct {
	// Plan is the text that the program gave to Pipeline.Explain, or else a drawing of the RDDs of its first batch.
	Plan string
	// Batch is the checkpoint's last batch. Pending is the number of later batches in the log, which the program that planned
	// them must finish first.
	Batch, Pending int64
	Effects        []ledger.Effect
	// Refusal is why Run would not start, unless Options.AcceptChanges is set.
	Refusal error
	// Unreachable is what is wrong with the sources and sinks, if they were tried.
	Unreachable error
}

// Explain adds to the plan that [Check] gives.
func (p *Pipeline) Explain(plan string) { p.explained += plan }

// Check declares a program, and compares it with its checkpoint. With connect, it also tries each source, table and sink. It
// changes nothing, so the pipeline may be running. With Options.Rebuild it says what a rebuild would do, and always connects.
func Check(ctx context.Context, program Program, o Options, connect bool) (Review, error) {
	var review Review
	options, err := o.withDefaults()
	if err != nil {
		return review, err
	}
	rebuilds := (&rebuilder{program: program, options: options}).driver()
	if options.Rebuild != NoRebuild {
		r, err := rebuilds.Review(ctx)
		if err != nil {
			return review, err
		} else if r != nil {
			return Review{Plan: r.Plan, Batch: r.Batch, Effects: r.Effects, Refusal: r.Refusal}, nil
		}
	}
	p, err := declare(rdd.Local(), program, program.Text, options)
	if err != nil {
		return review, err
	}
	defer p.close()
	h, err := ledger.ReadHistory(ctx, options.Checkpoint)
	if err != nil {
		return review, err
	}
	if h.Checkpoint == nil {
		h.Checkpoint = ledger.NewCheckpoint()
	}
	review.Batch, review.Pending = h.Checkpoint.Batch, int64(len(h.Plans))
	h.Checkpoint.Batch += review.Pending
	if err := p.identify(h.Checkpoint); err != nil {
		return review, err
	}
	effects := p.compare(h.Checkpoint)
	review.Effects, review.Refusal = slices.Concat(effects, p.warnings), p.refusalOf(effects, h.Checkpoint)

	g := &graph{Pipeline: p}
	g.restore(start{Partitions: p.rc.Partitions()})
	g.build(ctx, run{Plan: &ledger.Plan{Batch: 1, Marks: map[string]operators.Marks{}}, Shown: true})
	review.Plan = cmp.Or(p.explained, g.batches[0].lineage())
	if connect {
		rebuilds.ReviewRewind(ctx, p.outline, h)
		review.Unreachable = p.connect(ctx, h.Checkpoint, review.Pending > 0)
	}
	return review, nil
}

func (p *Pipeline) connect(ctx context.Context, c *ledger.Checkpoint, pending bool) (all error) {
	try := func(what, name string, err error) {
		if err != nil {
			all = errors.Join(all, fmt.Errorf("%s %s: %w", what, name, err))
		}
	}
	for _, s := range p.sources {
		try("source", s.name, trySource(ctx, s.Source, c.Positions[s.name]))
	}
	for _, table := range p.lookups {
		_, err := table.read(ctx)
		try("lookup table", table.name, err)
	}
	for _, o := range p.sinks() {
		try("sink", o.name, p.trySink(ctx, o, c, pending))
	}
	return all
}

// trySink checks that a sink works, and that its markers agree with a log that ends at the checkpoint's batch.
func (p *Pipeline) trySink(ctx context.Context, o *output, c *ledger.Checkpoint, pending bool) error {
	var err error
	sink := o.properties
	if sink.Check != nil {
		err = sink.Check(ctx, rebuild.OfNextDriver(o.describe(identity{}), c))
	}
	if err != nil || sink.CheckResume == nil {
		return err
	}
	resume := func(ctx context.Context, o *output, from connector.Resume) error {
		return sink.CheckResume(ctx, rebuild.OfNextDriver(o.describe(identity{}), c), from)
	}
	_, err = resultCheck{p, c, pending, resume}.isUnfilled(ctx, o)
	if err != nil {
		return err
	}
	err = resume(ctx, o, connector.Resume{Done: c.Batch, Planned: c.Batch, Share: p.options.ShareSink})
	if err == nil {
		return nil
	}
	// The sink may be ahead only because a running pipeline has written more batches since the log was read.
	now, readErr := ledger.ReadHistory(ctx, p.options.Checkpoint)
	if readErr == nil && now.Checkpoint != nil && now.Planned() > c.Batch {
		return nil
	}
	return err
}

// trySource opens the source and asks for an offer, as a run does. That finds a stored position that belongs to another
// connector, and a source that cannot be a stream.
func trySource(ctx context.Context, source connector.Source, position json.RawMessage) error {
	var err error
	if check := source.Properties().Check; check != nil {
		err = check(ctx)
	}
	if err == nil {
		err = source.Open(ctx, position)
	}
	if err == nil {
		_, err = source.Offer(ctx, connector.Want{Records: 1, Tasks: 1, Known: true})
	}
	return err
}
