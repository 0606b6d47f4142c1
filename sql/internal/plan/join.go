package plan

import "github.com/streamd/streamd/sql/internal/expr"

// Keys is a join's condition, split into the equalities between its sides and the remaining conditions.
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

// pairOf returns e as a KeyPair, if e equates an expression of the left columns with an expression of the right columns.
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
