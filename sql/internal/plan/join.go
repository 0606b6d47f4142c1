package plan

import "github.com/streamd/streamd/sql/internal/expr"

// Keys is a join's condition, split into what a hash table can answer and the rest.
type Keys struct {
	Pairs []KeyPair
	Rest  []expr.Expr
}

// KeyPair is an equality between the two sides of a join.
type KeyPair struct {
	Left, Right expr.Expr
	NullsMatch  bool
}

// JoinKeys splits the condition of n.
func JoinKeys(n *Join) Keys {
	var k Keys
	left, right := n.Left.Columns(), n.Right.Columns()
	for _, e := range expr.Conjuncts(n.Condition) {
		if pair, ok := pairOf(e, left, right); ok {
			k.Pairs = append(k.Pairs, pair)
		} else if !expr.Equal(e, expr.True) {
			k.Rest = append(k.Rest, e)
		}
	}
	return k
}

// pairOf reports whether e equates something of the left columns with something of the right.
func pairOf(e expr.Expr, left, right []*expr.Column) (KeyPair, bool) {
	c, ok := e.(*expr.Call)
	if !ok || c.Name != "=" && c.Name != "<=>" || expr.IsVolatile(c) {
		return KeyPair{}, false
	}
	a, b := c.Args[0], c.Args[1]
	if !expr.Within(a, left) {
		a, b = b, a
	}
	return KeyPair{a, b, c.Name == "<=>"}, expr.Within(a, left) && expr.Within(b, right) && !expr.Within(a, nil) && !expr.Within(b, nil)
}
