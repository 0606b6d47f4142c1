package engine

import (
	"context"
	"slices"

	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// Meaning is what a program knows of an output beyond its sink's properties. A rebuild needs it to correct the sink.
type Meaning = rebuild.Meaning

// Describe says what the output that was declared last means.
func (p *Pipeline) Describe(m Meaning) { p.outputs[len(p.outputs)-1].meaning = m }

// newOutline describes the pipeline to package rebuild, once its operators have been paired with the checkpoint's.
func (p *Pipeline) newOutline(c *ledger.Checkpoint) *rebuild.Program {
	outline := &rebuild.Program{
		Text: p.program.text, Digest: p.program.digest, Version: p.program.version, Plan: p.explained,
		HasLookups: len(p.lookups) > 0, FunctionsChanged: p.functionsChanged(c), OpenSources: p.openSources, Close: p.close,
	}
	for _, s := range p.sources {
		outline.Sources = append(outline.Sources, p.outlineSource(s))
	}
	for _, op := range p.operators {
		var clocks []string
		for _, reader := range op.input.eventClocks() {
			if reader.eventTime != nil {
				clocks = append(clocks, reader.clock())
			}
		}
		outline.Operators = append(outline.Operators, rebuild.Operator{
			ID: op.id, Name: op.name, Outputs: outputNames(p.outputsAfter(op)), Clocks: clocks, ByClock: op.ByClock, Closed: op.Closed,
		})
	}
	for _, o := range p.outputs {
		if o.sink == nil {
			outline.Actions = append(outline.Actions, o.name)
			continue
		}
		output := o.outline()
		output.KeepsResult, output.Edited, output.Lookups = o.keepsResult(c), p.isEdited(o, c), p.lookupsOf(o)
		outline.Outputs = append(outline.Outputs, output)
	}
	return outline
}

func (p *Pipeline) outlineSource(s *namedSource) rebuild.Source {
	source := rebuild.Source{Source: s.Source, Name: s.name}
	for _, o := range p.outputs {
		if slices.Contains(o.sourceNames(), s.name) {
			source.Outputs = append(source.Outputs, o.name)
		}
	}
	for _, op := range p.operators {
		if op.Kind != operators.KindTable && slices.ContainsFunc(op.input.direct, func(r *reader) bool { return r.source == s }) {
			source.VersionReader = op.name
			break
		}
	}
	return source
}

// outline describes the output to package rebuild, without the fields that depend on a checkpoint.
func (o *output) outline() *rebuild.Output {
	return &rebuild.Output{
		Output: o.describe(identity{}), Sink: o.properties, Meaning: o.meaning, Sources: o.sourceNames(),
		Redirected: o.redirected, Stateful: len(o.operators) > 0, CanRefill: o.canRefill(),
	}
}

// keepsResult reports whether the last operators before an output go on from a checkpoint's state.
func (o *output) keepsResult(c *ledger.Checkpoint) bool {
	for _, op := range o.operators {
		isLast := !slices.ContainsFunc(o.operators, func(later *operator) bool { return slices.Contains(later.input.operators, op) })
		if stored, ok := c.State[op.id]; isLast && (!ok || !slices.Equal(stored.Layout, op.Layout)) {
			return false
		}
	}
	return true
}

func (p *Pipeline) openSources(ctx context.Context, from *ledger.Checkpoint, until rebuild.Positions) error {
	p.joinSubscribers(from.Pipeline, 0)
	return (&sourceSet{all: p.sources, reached: until}).open(ctx, from)
}
