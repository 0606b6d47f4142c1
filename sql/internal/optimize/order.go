package optimize

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// orderJoins reorders each tree of inner joins over three or more inputs. It is greedy: of the joins that have a key, it always
// makes the one with the smallest estimated result next. Only inputs that no key connects get a cross product.
func orderJoins(n plan.Node, sizes *estimate.Estimator) plan.Node {
	order := func(input plan.Node) plan.Node { return orderJoins(input, sizes) }
	g := &joinGraph{sizes: sizes}
	g.add(n)
	if len(g.parts) < 3 {
		return plan.MapInputs(n, order)
	}
	g.parts = mapped(g.parts, order)
	links := g.spanningLinks()
	for len(g.parts) > 1 {
		g.joinBest(links)
	}
	return plan.Pick(where(g.parts[0], g.conditions), n.Columns())
}

// joinGraph is the inputs of some inner joins, and the conditions that are yet to be applied to them.
type joinGraph struct {
	sizes      *estimate.Estimator
	at         syntax.Pos
	parts      []plan.Node
	conditions []expr.Expr
}

func (g *joinGraph) add(n plan.Node) {
	j, ok := n.(*plan.Join)
	if !ok || !mayMove(j) {
		g.parts = append(g.parts, n)
		return
	}
	g.at = j.Pos
	g.add(j.Left)
	g.add(j.Right)
	g.conditions = append(g.conditions, expr.Conjuncts(j.Condition)...)
}

// mayMove reports whether a join may be reordered. A join whose key can fail may not, since another order would compute the key for other rows.
func mayMove(j *plan.Join) bool {
	mayFail := func(pair plan.KeyPair) bool { return expr.CanFail(pair.Left) || expr.CanFail(pair.Right) }
	return j.Kind == syntax.Inner && !expr.IsRandom(j.Condition) && !slices.ContainsFunc(plan.JoinKeys(j).Pairs, mayFail)
}

// join joins two parts on all the conditions that read only their columns, and returns the
// other conditions. A condition that can fail waits until the end.
func (g *joinGraph) join(left, right plan.Node) (joined *plan.Join, rest []expr.Expr) {
	on, rest := split(g.conditions, slices.Concat(left.Columns(), right.Columns()), false)
	return &plan.Join{Pos: g.at, Kind: syntax.Inner, Left: left, Right: right, Condition: function.And(on...)}, rest
}

// A link is an equality between two inputs.
type link struct {
	columns [2]*expr.Column // one of each
	// The sizes of the two tables that the key comes from.
	smaller, larger float64
}

// spanningLinks returns a spanning tree of the links between the inputs. From each cycle it leaves out the link whose key comes from
// the smallest tables. That link is the likeliest to be many-to-many, as customer.nation = supplier.nation is.
func (g *joinGraph) spanningLinks() (spanning []link) {
	var links []link
	for i, left := range g.parts {
		for _, right := range g.parts[i+1:] {
			joined, _ := g.join(left, right)
			for _, pair := range plan.JoinKeys(joined).Pairs {
				l, r := g.sizes.Domain(left, pair.Left), g.sizes.Domain(right, pair.Right)
				links = append(links, link{[2]*expr.Column{expr.Columns(pair.Left)[0], expr.Columns(pair.Right)[0]}, min(l, r), max(l, r)})
			}
		}
	}
	slices.SortStableFunc(links, func(a, b link) int { return cmp.Or(cmp.Compare(b.smaller, a.smaller), cmp.Compare(b.larger, a.larger)) })
	component := make([]int, len(g.parts))
	for i := range component {
		component[i] = i
	}
	for _, l := range links {
		from, to := component[g.partWith(l.columns[0])], component[g.partWith(l.columns[1])]
		if from == to {
			continue
		}
		spanning = append(spanning, l)
		for i := range component {
			if component[i] == from {
				component[i] = to
			}
		}
	}
	return spanning
}

func (g *joinGraph) partWith(c *expr.Column) int {
	return slices.IndexFunc(g.parts, func(n plan.Node) bool { return slices.Contains(n.Columns(), c) })
}

// candidates returns the pairs of parts that a link connects. If there are none, it returns those with some other key, or else all.
func (g *joinGraph) candidates(links []link) (pairs [][2]int) {
	for _, l := range links {
		a, b := g.partWith(l.columns[0]), g.partWith(l.columns[1])
		if a != b {
			pairs = append(pairs, [2]int{min(a, b), max(a, b)})
		}
	}
	if pairs != nil {
		return pairs
	}
	var all [][2]int
	for b := range g.parts {
		for a := range b {
			all = append(all, [2]int{a, b})
			joined, _ := g.join(g.parts[a], g.parts[b])
			if len(plan.JoinKeys(joined).Pairs) > 0 {
				pairs = append(pairs, [2]int{a, b})
			}
		}
	}
	if pairs != nil {
		return pairs
	}
	return all
}

func (g *joinGraph) joinBest(links []link) {
	var best *plan.Join
	var bestPair [2]int
	var unused []expr.Expr
	for _, pair := range g.candidates(links) {
		joined, rest := g.join(g.parts[pair[0]], g.parts[pair[1]])
		if best == nil || g.sizes.Rows(joined) < g.sizes.Rows(best) {
			best, bestPair, unused = joined, pair, rest
		}
	}
	g.parts[bestPair[0]], g.conditions = best, unused
	g.parts = slices.Delete(g.parts, bestPair[1], bestPair[1]+1)
}
