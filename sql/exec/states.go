package exec

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/operators"
)

// keyed describes a node that has state.
type keyed struct {
	syntax.Pos
	node plan.Node
	demand
	subject string // its tables, keys and event time
}

// A store is the state of one operator, which all the nodes that compute the same share.
type store struct {
	syntax.Pos
	computation   string
	subject, kind string
	sinks         []string

	name string // in the checkpoint, before the kind
	flow *flow
}

// stateful returns the function that declares an operator, once the states have their names.
func stateful[In any](d *declarer, k keyed, in func() *stream.Flow[In], op operators.Operator[In, *record.Batch], behind time.Duration, view stream.View) func() *flow {
	op = lagging[In]{op, behind}
	traits, err := op.Traits()
	if err != nil {
		syntax.Failf(k.Pos, "%w", err)
	}
	computation := fmt.Sprint(k.mode, k.lateness, traits.Closed != nil, plan.Fingerprint(k.node))
	at := slices.IndexFunc(d.stores, func(s *store) bool { return s.computation == computation })
	if at < 0 {
		at, d.stores = len(d.stores), append(d.stores, &store{Pos: k.Pos, computation: computation, subject: k.subject, kind: traits.Kind})
	}
	s := d.stores[at]
	s.sinks = append(s.sinks, k.sink)
	return func() *flow {
		if s.flow == nil {
			s.flow = stream.Stateful(in(), s.name, op, view)
		}
		return s.flow
	}
}

func (s *store) ties(other *store) bool {
	return s != other && s.subject == other.subject && s.kind == other.kind
}

// checkTies refuses states that not even their sinks tell apart.
func (d *declarer) checkTies() {
	for i, s := range d.stores {
		for _, other := range d.stores[:i] {
			if at := slices.IndexFunc(s.sinks, func(sink string) bool { return slices.Contains(other.sinks, sink) }); at >= 0 && s.ties(other) {
				syntax.Failf(s.Pos, "two operators that feed %s keep the same tables by the same keys, so their state cannot be told apart; "+
					"make them one, as with FILTER (WHERE ...) on each aggregate, or write them to different tables", s.sinks[at])
			}
		}
	}
}

// nameStates names each state by its subject. Where that leaves a tie, it adds a sink's name.
func (d *declarer) nameStates() {
	for _, s := range d.stores {
		if s.name = s.subject; slices.ContainsFunc(d.stores, s.ties) {
			s.name += " for " + slices.Min(s.sinks)
		}
	}
}

// tablesOf names the tables that n reads as streams, or else those that it reads at once.
func tablesOf(n plan.Node, streams bool) (names []string) {
	for _, s := range plan.Scans(n) {
		if s.Stream == streams {
			names = append(names, strings.ToLower(s.Table.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func tablesText(n plan.Node) string { return strings.Join(tablesOf(n, true), " and ") }

func meaningsOf(meanings plan.Meanings, exprs []expr.Expr) (all []string) {
	for _, e := range exprs {
		all = append(all, meanings.Of(e))
	}
	slices.Sort(all)
	return all
}

func keysText(meanings plan.Meanings, keys []expr.Expr) string {
	if len(keys) == 0 {
		return ""
	}
	return " by " + strings.Join(meaningsOf(meanings, keys), ", ")
}

// uniquely numbers the columns that have the name of an earlier one.
func uniquely(s record.Schema) record.Schema {
	for i, f := range s {
		for n := 2; s[:i].Index(s[i].Name) >= 0; n++ {
			s[i].Name = fmt.Sprint(f.Name, "_", n)
		}
	}
	return s
}
