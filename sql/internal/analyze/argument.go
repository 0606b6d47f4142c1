package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/syntax"
)

// operands returns the operands of e if e is a call of this operator, and otherwise nil.
func operands(e syntax.Expr, operator string) []syntax.Expr {
	if c, ok := e.(*syntax.Call); ok && c.Name == operator {
		return c.Args
	}
	return nil
}

// inPositions returns the arguments of a built-in function with each "name => value" in its place, and defaults in the gaps.
func inPositions(c *syntax.Call) []syntax.Expr {
	if !slices.ContainsFunc(c.Args, isNamed) {
		return c.Args
	}
	names, defaults := function.Parameters(c.Name)
	args := byPosition(c, names)
	for i, arg := range args {
		switch {
		case arg != nil:
		case defaults[i] == "":
			syntax.Failf(c.Pos, "%s needs its argument %s", c.Name, names[i])
		default:
			args[i] = syntax.Fragment{Text: defaults[i]}.Expr()
		}
	}
	return args
}

func isNamed(arg syntax.Expr) bool { return operands(arg, "=>") != nil }

// byPosition puts each "name => value" in the place of its parameter, and leaves nil in the gaps.
func byPosition(c *syntax.Call, names []string) []syntax.Expr {
	first := slices.IndexFunc(c.Args, isNamed)
	if first < 0 {
		return c.Args
	}
	if names == nil {
		syntax.Failf(c.Args[first].Position(), "%s takes no named arguments", c.Name)
	}
	args := slices.Concat(c.Args[:first], make([]syntax.Expr, max(len(names)-first, 0)))
	for _, arg := range c.Args[first:] {
		named := operands(arg, "=>")
		if named == nil {
			syntax.Failf(arg.Position(), "an argument without a name cannot follow one with a name")
		}
		name := named[0].(*syntax.Name).Parts[0]
		i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
		switch {
		case i < 0:
			syntax.Failf(arg.Position(), "%s has no parameter %q%s", c.Name, name, suggest.Hint(name, names))
		case args[i] != nil:
			syntax.Failf(arg.Position(), "%s is given twice", names[i])
		}
		args[i] = named[1]
	}
	return args
}

// lambdaScope holds the parameters of the lambdas around the expression that is being bound, the innermost last.
type lambdaScope struct {
	params []*expr.Column
	hidden int // the number of params that belong to lambdas around an aggregate; the aggregate is computed first, so it cannot use them
}

// outOfReach hides the parameters that are now in scope, until restore is called.
func (s *lambdaScope) outOfReach() (restore func()) {
	before := s.hidden
	s.hidden = len(s.params)
	return func() { s.hidden = before }
}

func (s *lambdaScope) parameter(n *syntax.Name) (expr.Expr, int) {
	for i, p := range slices.Backward(s.params) {
		if !strings.EqualFold(p.Name, n.Parts[0]) {
			continue
		}
		if i < s.hidden {
			syntax.Failf(n.Pos, "%s is a lambda's parameter, which an aggregate or window function cannot take", p.Name)
		}
		return p, 1
	}
	return nil, 0
}

// lambda binds a lambda. parts holds its parameters, and then its body.
func (b *block) lambda(parts []syntax.Expr) expr.Expr {
	last := len(parts) - 1
	l := &function.Lambda{Bind: func(params []*expr.Column) expr.Expr {
		defer func(outer []*expr.Column) { b.lambdas.params = outer }(b.lambdas.params)
		b.lambdas.params = slices.Concat(b.lambdas.params, params)
		defer func(outer map[*syntax.Call]expr.Expr) { b.draws = outer }(b.draws)
		b.draws = map[*syntax.Call]expr.Expr{} // a random call may read the parameters, which are new in each binding
		return b.bind(parts[last])
	}}
	for _, param := range parts[:last] {
		name := param.(*syntax.Name).Parts[0]
		if slices.ContainsFunc(l.Names, func(other string) bool { return strings.EqualFold(name, other) }) {
			syntax.Failf(param.Position(), "this lambda has two parameters named %s", name)
		}
		l.Names = append(l.Names, name)
	}
	return l
}
