package optimize

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// avoidCrossJoins finds keys for the inner joins that have none: in the branches of an OR, or by joining the tables in another
// order. It must run after pushFilters, and pushes the filters down again in the joins that it changes.
func avoidCrossJoins(root plan.Node) plan.Node {
	if namesStateByJoins(root) {
		return root
	}
	var visit func(n plan.Node) plan.Node
	visit = func(n plan.Node) plan.Node {
		var tree joinTree
		tree.add(n)
		if !tree.keyless {
			return plan.MapInputs(n, visit)
		}
		tree.inputs = mapped(tree.inputs, visit)
		return plan.Pick(push(tree.connected(), tree.conditions), n.Columns())
	}
	return visit(root)
}

// namesStateByJoins reports whether a streaming plan may have lookup joins or time-bounded joins. The meanings in its
// checkpoint then depend on the joins that each column passed, so the joins must not be reordered.
func namesStateByJoins(root plan.Node) bool {
	scans := plan.Scans(root)
	if !plan.IsStream(root) || slices.ContainsFunc(scans, func(s *plan.Scan) bool { return s.Stream && s.Changes != nil }) {
		return false
	}
	return plan.Any(root, func(n plan.Node) bool {
		_, timed := n.(*plan.Watermark)
		return timed || !plan.IsStream(n)
	})
}

// joinTree is some inner joins on top of each other.
type joinTree struct {
	first      *plan.Join
	inputs     []plan.Node
	conditions []expr.Expr // in the order in which they are tested
	keyless    bool        // one of the joins has no equality
}

func (t *joinTree) add(n plan.Node) {
	j, ok := n.(*plan.Join)
	if !ok || j.Kind != syntax.Inner || expr.IsRandom(j.Condition) {
		t.inputs = append(t.inputs, n)
		return
	}
	t.first, t.keyless = j, t.keyless || len(plan.JoinKeys(j).Pairs) == 0
	t.add(j.Left)
	t.add(j.Right)
	for _, e := range expr.Conjuncts(j.Condition) {
		t.conditions = append(append(t.conditions, commonConjuncts(e)...), e)
	}
}

// connected joins the inputs in their written order, but postpones each input until an equality ties it to those already joined.
func (t *joinTree) connected() plan.Node {
	joined, rest := t.inputs[0], slices.Clone(t.inputs[1:])
	with := func(right plan.Node, on expr.Expr) *plan.Join {
		return &plan.Join{Pos: t.first.Pos, View: t.first.View, Kind: syntax.Inner, Left: joined, Right: right, Condition: on}
	}
	all := function.And(t.conditions...)
	for len(rest) > 0 {
		next := max(0, slices.IndexFunc(rest, func(n plan.Node) bool { return len(plan.JoinKeys(with(n, all)).Pairs) > 0 }))
		// An equality that may fail is not pushed down, but as a key it is computed for every row in any case.
		var keys []expr.Expr
		for _, e := range t.conditions {
			if len(plan.JoinKeys(with(rest[next], e)).Pairs) > 0 {
				keys = append(keys, e)
			}
		}
		t.conditions = slices.DeleteFunc(t.conditions, func(e expr.Expr) bool { return slices.Contains(keys, e) })
		joined, rest = with(rest[next], function.And(keys...)), slices.Delete(rest, next, next+1)
	}
	return joined
}

// commonConjuncts returns the conditions that every branch of an OR has, if they cannot fail.
func commonConjuncts(e expr.Expr) []expr.Expr {
	c, ok := e.(*expr.Call)
	if !ok || c.Name != "or" {
		return nil
	}
	implied := func(branch expr.Expr) []expr.Expr {
		return slices.Concat(expr.Conjuncts(branch), commonConjuncts(branch))
	}
	common := slices.DeleteFunc(implied(c.Args[0]), expr.CanFail)
	for _, branch := range c.Args[1:] {
		has := implied(branch)
		common = slices.DeleteFunc(common, func(part expr.Expr) bool {
			return !slices.ContainsFunc(has, func(other expr.Expr) bool { return expr.Equal(part, other) })
		})
	}
	return common
}
