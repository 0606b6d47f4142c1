package exec

import (
	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
)

// definedCalls returns the functions of sql.Define that a plan calls.
func definedCalls(n plan.Node) (called []any) {
	plan.Any(n, func(n plan.Node) bool {
		called = append(called, function.Residents(plan.Reads(n))...)
		return false
	})
	return called
}

// watchDefined makes each worker check, before it computes the rows, that the plan's sql.Define functions capture the same values as on the driver.
func watchDefined(rows *Rows, n plan.Node) {
	w := new(capture.Tracker).Watch(rows.Node(), definedCalls(n)...)
	if w != nil {
		rows.Node().Watch(w)
	}
}
