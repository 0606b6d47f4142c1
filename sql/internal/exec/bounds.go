package exec

import (
	"math"
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// bound says that right - left, the difference of two event times, is between lower and upper microseconds.
type bound struct {
	left, right  expr.Expr
	lower, upper int64
	conditions   []expr.Expr // the join's conditions that the bound replaces
}

// unbounded is beyond any bound that a join can have, about 73 years.
const unbounded = math.MaxInt64 / 4 / int64(time.Microsecond)

// tightestBound returns the narrowest time bound that a join's conditions put between its two sides, or nil if no bound has two ends.
func tightestBound(conditions []expr.Expr, left, right clocks) (best *bound) {
	var all []*bound
	for _, e := range conditions {
		b := boundOf(e, left, right)
		if b == nil {
			continue
		}
		if at := slices.IndexFunc(all, func(o *bound) bool { return expr.Equal(o.left, b.left) && expr.Equal(o.right, b.right) }); at >= 0 {
			same := all[at]
			same.lower, same.upper, same.conditions = max(same.lower, b.lower), min(same.upper, b.upper), append(same.conditions, e)
		} else {
			all = append(all, b)
		}
	}
	for _, b := range all {
		if max(b.lower, -b.lower, b.upper, -b.upper) < unbounded && (best == nil || b.upper-b.lower < best.upper-best.lower) {
			best = b
		}
	}
	return best
}

// boundOf reads a comparison of two event times, however its terms are arranged.
func boundOf(e expr.Expr, left, right clocks) *bound {
	c, ok := e.(*expr.Call)
	if !ok || !slices.Contains([]string{"=", "<", "<=", ">", ">="}, c.Name) {
		return nil
	}
	var d difference
	if !d.add(c.Args[0], 1) || !d.add(c.Args[1], -1) || d.plus == nil || d.minus == nil {
		return nil
	}
	// Assume for now that plus is the right side's time. The sides are swapped below if it is not.
	b := &bound{left: d.minus, right: d.plus, lower: -unbounded, upper: unbounded, conditions: []expr.Expr{e}}
	strict := int64(0)
	if c.Name == "<" || c.Name == ">" {
		strict = 1
	}
	if c.Name[0] != '<' {
		b.lower = -d.constant + strict
	}
	if c.Name[0] != '>' {
		b.upper = -d.constant - strict
	}
	if _, ok := left.of(b.left); !ok {
		b.left, b.right, b.lower, b.upper = b.right, b.left, -b.upper, -b.lower
	}
	l, inLeft := left.of(b.left)
	r, inRight := right.of(b.right)
	if !inLeft || !inRight || l.window != nil && c.Name != "=" || (l.window == nil) != (r.window == nil) {
		return nil
	}
	return b
}

// difference is plus - minus + constant.
type difference struct {
	plus, minus expr.Expr
	constant    int64
}

func (d *difference) add(e expr.Expr, sign int64) bool {
	switch e := e.(type) {
	case *expr.Literal:
		if e.Type().Kind != record.Interval || e.Value.IsNull(0) || e.Value.Ints[0] >= unbounded || e.Value.Ints[0] <= -unbounded {
			return false
		}
		d.constant += sign * e.Value.Ints[0]
		return true
	case *expr.Call:
		switch e.Name {
		case "+":
			return d.add(e.Args[0], sign) && d.add(e.Args[1], sign)
		case "-":
			return d.add(e.Args[0], sign) && d.add(e.Args[1], -sign)
		}
	}
	term := &d.plus
	if sign < 0 {
		term = &d.minus
	}
	free := *term == nil
	*term = e
	return free
}
