package optimize

import (
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
)

// dropTimeless leaves out a batch query's rows that have no time, and so no window.
func dropTimeless(n plan.Node) plan.Node {
	if a, ok := n.(*plan.Aggregate); ok && a.Window != nil && !plan.IsStream(a) {
		a.Input = plan.Where(a.Input, function.Must("isnotnull", a.Window.Call.Args[0]))
	}
	return n
}
