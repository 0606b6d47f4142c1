package exec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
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
	query, computation string // the second has the sink's options too
	subject, kind      string
	view               string
	rows               string // stands for the filters beneath it
	// contents is the same for two states that hold the same, and empty if that is not known.
	contents string
	parts    []string // of the unions beneath it
	sinks    []string // what it feeds, which breaks a tie

	name string // in the checkpoint, before the kind
	flow *flow
}

// stateful returns the function that declares an operator, once the states have their names.
func stateful[In any](d *declarer, k keyed, in func() *engine.Flow[In], op operators.Operator[In, *record.Batch], behind time.Duration, view engine.View) func() *flow {
	op = lagging[In]{op, behind}
	traits, err := op.Traits()
	if err != nil {
		syntax.Failf(k.Pos, "%w", err)
	}
	query := plan.Fingerprint(k.node)
	computation := fmt.Sprint(k.mode, k.lateness, traits.Closed != nil, query)
	at := slices.IndexFunc(d.stores, func(s *store) bool { return s.computation == computation })
	if at < 0 {
		at, d.stores = len(d.stores), append(d.stores, &store{Pos: k.Pos, query: query, computation: computation, subject: k.subject, kind: traits.Kind, parts: plan.PartsOf(k.node)})
	}
	s := d.stores[at]
	s.rows = "the rows" + plan.RowsOf(k.node)
	if !plan.Any(plan.Inputs(k.node)[0], reshapes) && len(plan.Inputs(k.node)) == 1 {
		s.contents = fmt.Sprint(s.rows, k.mode, k.lateness, traits.Layout)
	}
	if a, ok := k.node.(*plan.Aggregate); ok {
		s.view = cmp.Or(s.view, a.View)
	}
	s.sinks = append(s.sinks, k.sink)
	return func() *flow {
		if s.flow == nil {
			s.flow = engine.Stateful(in(), s.name, op, view)
		}
		return s.flow
	}
}

func (s *store) ties(other *store) bool {
	return s != other && s.subject == other.subject && s.kind == other.kind
}

// rival returns another state that nothing tells from this one, or nil.
func (d *declarer) rival(s *store) *store {
	for _, other := range d.stores {
		if s.ties(other) && slices.ContainsFunc(s.sinks, func(sink string) bool { return slices.Contains(other.sinks, sink) }) {
			return other
		}
	}
	return nil
}

// reshapes reports whether a node does more than filter rows and compute columns.
func reshapes(n plan.Node) bool {
	return !is[*plan.Filter](n) && !is[*plan.Project](n) && !is[*plan.Watermark](n) && !is[*plan.Scan](n)
}

// qualify adds a label to the sinks of each state that has a rival, unless the label is empty.
func (d *declarer) qualify(label func(*store) string) {
	labels := map[*store]string{}
	for _, s := range d.stores {
		if d.rival(s) != nil {
			labels[s] = label(s)
		}
	}
	for s, label := range labels {
		for i := 0; i < len(s.sinks) && label != ""; i++ {
			s.sinks[i] = label + " in " + s.sinks[i]
		}
	}
}

// checkTies tells apart the states that their sinks do not: by their views, then by their filters, and
// last by their order, if they hold the same and so may change places. It refuses any that are left.
func (d *declarer) checkTies() {
	d.qualify(func(s *store) string { return s.view })
	d.qualify(func(s *store) string { return s.rows })
	d.qualify(func(s *store) string {
		earlier := 0
		for i, other := range d.stores {
			if s.ties(other) && s.rows == other.rows && (s.contents == "" || s.contents != other.contents) {
				return ""
			} else if s.ties(other) && s.contents == other.contents && i < slices.Index(d.stores, s) {
				earlier++
			}
		}
		return fmt.Sprint("copy ", earlier+1)
	})
	for _, s := range d.stores {
		if other := d.rival(s); other != nil {
			syntax.Failf(other.Pos, "two operators that feed one sink keep the same rows by the same keys, so their state cannot be told apart; "+
				"write them to different tables, or if they are aggregates name each with WITH or CREATE VIEW")
		}
	}
}

// nameStates names each state by its subject, and where that leaves a tie by a sink too.
// A state keeps the name that it had, so that its look-alikes may come and go.
func (d *declarer) nameStates() {
	had := map[*store]string{}
	for _, s := range d.stores {
		slices.Sort(s.sinks)
		for i := 0; i < len(s.sinks) && had[s] == ""; i++ {
			had[s], _ = d.pipeline.Recall(s.memo(s.sinks[i]))
		}
	}
	for _, s := range d.stores {
		name := cmp.Or(had[s], s.subject)
		// A state whose sinks and query have both changed is another one's.
		computed, taken := d.pipeline.Recall("query of " + name + s.kind)
		replaced := had[s] == "" && taken && computed != digestOf(s.query)
		if replaced && !slices.ContainsFunc(d.stores, func(o *store) bool { return s.ties(o) && had[o] == name }) {
			d.pipeline.Caution(fmt.Sprintf("both the query of %s and its sink are new; if it is the earlier one, rename the sink in an edit of its own to keep the state", s.sinks[0]))
		}
		// Two that were one state both get new names, so that neither loses it in silence.
		if replaced || slices.ContainsFunc(d.stores, func(o *store) bool { return s.ties(o) && (had[o] == had[s] || had[o] == name) }) {
			name = s.subject + " for " + s.sinks[0]
		}
		if before, _ := d.pipeline.Recall("parts of " + name + s.kind); reordered(strings.Split(before, ","), s.parts) {
			name += " with a union in another order"
		}
		s.name = name
		d.pipeline.Remember("parts of "+name+s.kind, strings.Join(s.parts, ","))
		d.pipeline.Remember("query of "+name+s.kind, digestOf(s.query))
		for _, sink := range s.sinks {
			d.pipeline.Remember(s.memo(sink), name)
		}
	}
}

func reordered(before, now []string) bool {
	return !slices.Equal(before, now) && slices.Equal(slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(now)))
}

// digestOf stands for a text in the notes of a checkpoint.
func digestOf(text string) string { return fmt.Sprintf("%08x", uint32(xxh3.HashString(text))) }

func (s *store) memo(sink string) string { return "name of " + s.subject + s.kind + " for " + sink }

func tablesText(n plan.Node) string { return strings.Join(plan.TablesOf(n, true), " and ") }

func keysText(meanings plan.Meanings, keys []expr.Expr) string {
	if len(keys) == 0 {
		return ""
	}
	return " by " + strings.Join(meanings.OfEach(keys), ", ")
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
