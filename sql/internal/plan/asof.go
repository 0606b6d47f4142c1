package plan

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/syntax"
)

// AsOf is a left join that gives each left row only its nearest match. Its condition is
// equalities, and one comparison of a left column with a right column, which says what is nearest.
const AsOf syntax.JoinKind = "asof"

// Nearest is the comparison of an [AsOf] join.
type Nearest struct {
	Left, Right *expr.Column
	Forward     bool // the right value is the greater
	Strict      bool // equal values do not match
}

// NearestOf returns the comparison of an [AsOf] join.
func NearestOf(n *Join) Nearest {
	rest := JoinKeys(n).Rest
	c := rest[slices.IndexFunc(rest, IsInequality)].(*expr.Call)
	return Nearest{Left: c.Args[0].(*expr.Column), Right: c.Args[1].(*expr.Column), Forward: c.Name[0] == '<', Strict: len(c.Name) == 1}
}

// IsInequality reports whether e asks which of two values is the greater.
func IsInequality(e expr.Expr) bool {
	c, ok := e.(*expr.Call)
	return ok && slices.Contains([]string{"<", "<=", ">", ">="}, c.Name)
}
