package exec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// keyed describes a node that has state.
type keyed struct {
	syntax.Pos
	node plan.Node
	demand
	view string // the view that it is written in, or ""
	// descriptor has only the inputs filled in. The version, the kind and the retention come from the operator.
	descriptor ledger.Descriptor
}

// A store is the state of one operator, which all the nodes that compute the same share.
type store struct {
	ledger.Identity
	computation string // its query and the sink's options
	// contents is equal for two states that store the same values in the same layout, and is empty if that is not known.
	contents string
	flow     *flow
}

// stateful returns the function that declares an operator. It is called once all the stages are known, since they complete its identity.
func stateful[In any](d *declarer, k keyed, in func() *engine.Flow[In], op operators.Operator[In, *record.Batch], behind time.Duration, view engine.View) func() *flow {
	if behind != 0 {
		op = lagging[In]{op, behind}
	}
	traits, err := op.Traits()
	if err != nil {
		syntax.Failf(k.Pos, "%w", err)
	}
	s := d.storeOf(k, traits)
	s.View = cmp.Or(s.View, k.view)
	s.Outputs = slices.Compact(slices.Sorted(slices.Values(append(s.Outputs, k.sink))))
	return func() *flow {
		if s.flow == nil {
			s.flow = engine.Stateful(in(), s.Identity, op, view)
		}
		return s.flow
	}
}

// storeOf returns the store of an earlier node that computes the same, or else a new one.
func (d *declarer) storeOf(k keyed, traits operators.Traits) *store {
	query := plan.Fingerprint(k.node)
	identity := ledger.Identity{Descriptor: k.descriptor, Query: digestOf(query), UnionParts: plan.PartsOf(k.node)}.Of(traits)
	computation := fmt.Sprint(k.mode, k.lateness, traits.Closed != nil, cmp.Or(k.descriptor.Plan, query))
	for _, s := range d.stores {
		if s.computation == computation && s.Equal(identity.Descriptor) {
			return s
		}
	}
	s := &store{Identity: identity, computation: computation}
	s.Filters = digestOf(plan.RowsOf(k.node))
	if inputs := plan.Inputs(k.node); len(inputs) == 1 && !plan.Any(inputs[0], reshapes) {
		s.contents = fmt.Sprint(k.mode, k.lateness, traits.Layout)
	}
	d.stores = append(d.stores, s)
	return s
}

// reshapes reports whether a node does more than filter rows and compute columns.
func reshapes(n plan.Node) bool {
	return !is[*plan.Filter](n) && !is[*plan.Project](n) && !is[*plan.Watermark](n) && !is[*plan.Scan](n)
}

// breakTies tells apart states that have the same descriptor, output, view and filters. If such states also have the same contents, they are
// just numbered. Otherwise each is identified by its whole plan, so that any edit of that plan loses the state.
func (d *declarer) breakTies() {
	var byPlan []*store
	for i, s := range d.stores {
		for _, earlier := range d.stores[:i] {
			tied := s.Equal(earlier.Descriptor) && s.SharesOutput(earlier.Identity) && s.View == earlier.View && s.Filters == earlier.Filters
			switch {
			case !tied:
			case s.contents != "" && s.contents == earlier.contents:
				s.Copy = max(s.Copy, earlier.Copy+1)
			default:
				byPlan = append(byPlan, s, earlier)
			}
		}
	}
	for _, s := range byPlan {
		s.Plan = ledger.Digest(s.computation)
	}
}

// inputOf describes n as the input of an operator with these keys, which it does not sort.
func inputOf(n plan.Node, keys ...string) ledger.OperatorInput {
	return ledger.OperatorInput{Sources: plan.TablesOf(n, true), Keys: keys}
}

// describe returns the descriptor of an operator with these inputs.
func describe(inputs ...ledger.OperatorInput) ledger.Descriptor {
	return ledger.Descriptor{Inputs: inputs}
}

// digestOf returns a short hash of a text, for a checkpoint to store.
func digestOf(text string) string { return fmt.Sprintf("%08x", uint32(xxh3.HashString(text))) }

func tablesText(n plan.Node) string { return strings.Join(plan.TablesOf(n, true), " and ") }

// uniquely renames each column that repeats an earlier name, as x_2, x_3 and so on.
func uniquely(s record.Schema) record.Schema {
	for i, f := range s {
		for n := 2; s[:i].Index(s[i].Name) >= 0; n++ {
			s[i].Name = fmt.Sprint(f.Name, "_", n)
		}
	}
	return s
}
