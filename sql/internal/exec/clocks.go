package exec

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// A clock describes a value that advances with the watermark: an event time, or a window.
type clock struct {
	of     *expr.Column  // the event time or the window that it is taken from
	behind time.Duration // how far behind the watermark it may be without being late
	closed bool          // all the rows that have one value come in one batch
	window windows.Kind  // nil if it is a time
	isEnd  bool          // it is window.end, which is a microsecond after window_time(window)
	// spelling is the expression that gives the value, if no column holds it.
	spelling expr.Expr

	// leads has the event times that earlier joins have bounded this one by, each with how much earlier than it this one may be.
	leads map[*expr.Column]time.Duration
	// indirect says that the last join bounded another time, and this one only through leads. Such a clock is used only where the
	// query needs it, so that it never changes which state an operator keeps.
	indirect bool
}

// isPlain reports whether the value is an event time itself, and not a window or a value that is computed from times.
func (c clock) isPlain() bool { return c.of != nil && c.of.T.Kind == record.Timestamp }

// clocks has the columns of a stream that advance with the watermark. A clock with a spelling is stored under a placeholder column.
type clocks map[*expr.Column]clock

// longestDay allows for the zones that change their clocks by two hours.
const longestDay = 26 * time.Hour

// of returns the clock of an expression, if the expression advances with the watermark.
func (all clocks) of(e expr.Expr) (c clock, ok bool) {
	call, ok := e.(*expr.Call)
	if !ok {
		column, _ := e.(*expr.Column)
		c, ok = all[column]
		return c, ok
	}
	for _, c := range all {
		if c.spelling != nil && expr.Equal(c.spelling, call) {
			c.spelling = nil
			return c, true
		}
	}
	switch call.Name {
	case "window_time", ".":
		c, ok = all.of(call.Args[0])
		kind := c.window
		c.window, c.isEnd = nil, call.Name == "." && expr.Title(call) == "end"
		if expr.Title(call) != "start" {
			return c, ok
		}
		switch w := kind.(type) {
		case windows.Tumbling:
			c.behind += w.Size
		case windows.Sliding:
			c.behind += w.Size
		case windows.Days:
			c.behind += longestDay
		default:
			return c, false // a session may have started at any time
		}
		return c, ok
	case "coalesce", "greatest", "least":
		c.of = new(expr.Column)
		for _, arg := range call.Args {
			choice, ok := all.of(arg)
			c.behind, c.indirect = max(c.behind, choice.behind), c.indirect || choice.indirect
			if !ok || choice.window != nil {
				return c, false
			}
		}
		return c, true
	}
	return c, false
}

func (all clocks) addSpelling(e expr.Expr, c clock) {
	if _, isCall := e.(*expr.Call); isCall {
		c.spelling = e
		all[new(expr.Column)] = c
	}
}

// spelledBy rewrites e to read columns, each of which holds one of exprs. It returns nil if e needs any other column.
func spelledBy(e expr.Expr, exprs []expr.Expr, columns []*expr.Column) expr.Expr {
	spelled := expr.MapArgs(e, func(arg expr.Expr) expr.Expr { return expr.InTermsOf(arg, exprs, columns, expr.Equal) })
	if !expr.Within(spelled, columns) {
		return nil
	}
	return spelled
}

// through returns the clocks after a projection, in which each of columns holds one of exprs.
func (all clocks) through(exprs []expr.Expr, columns []*expr.Column) clocks {
	computed := clocks{}
	for i, e := range exprs {
		if c, ok := all.of(e); ok {
			computed[columns[i]] = c
		}
	}
	for _, c := range all {
		if c.spelling != nil {
			computed.addSpelling(spelledBy(c.spelling, exprs, columns), c)
		}
	}
	return computed
}

// clocksOfUnion returns the clocks that every part has in the same place. None is closed, since each part may close a window in another batch.
func clocksOfUnion(parts []stage, columns []*expr.Column) clocks {
	var each []clocks
	for _, s := range parts {
		each = append(each, s.clocks.through(expr.Of(s.Columns()), columns))
	}
	all := clocks{}
	for column, first := range each[0] {
		merged, everywhere := clock{of: column, window: first.window, spelling: first.spelling}, true
		for _, part := range each {
			c, ok := part.of(cmp.Or[expr.Expr](first.spelling, column))
			merged.indirect = merged.indirect || c.indirect
			merged.behind, everywhere = max(merged.behind, c.behind), everywhere && ok && sameWindows(c.window, merged.window)
		}
		if everywhere {
			all[column] = merged
		}
	}
	return all
}

// direct returns the clocks that are not indirect.
func (all clocks) direct() clocks {
	direct := maps.Clone(all)
	maps.DeleteFunc(direct, func(_ *expr.Column, c clock) bool { return c.indirect })
	return direct
}

// first returns the first of the columns that has a clock which passes the test, or nil.
func (all clocks) first(columns []*expr.Column, test func(clock) bool) *expr.Column {
	for _, column := range columns {
		if c, ok := all[column]; ok && test(c) {
			return column
		}
	}
	return nil
}

func isClosed(c clock) bool { return c.closed }

// soonest returns the column that is least behind the watermark, or nil.
func (all clocks) soonest(columns []*expr.Column) (best *expr.Column) {
	for _, column := range columns {
		if c, ok := all[column]; ok && !c.indirect && (best == nil || c.behind < all[best].behind) {
			best = column
		}
	}
	return best
}

// firstKnown returns the instant of the soonest clock among some columns, or nil if they have no clock.
// In a row where an outer join left that column null, it gives the instant of another of the clocks.
func (all clocks) firstKnown(columns []*expr.Column) expr.Expr {
	soonest := all.soonest(columns)
	if soonest == nil {
		return nil
	}
	known := instant(soonest)
	for _, column := range columns {
		if _, ok := all[column]; ok && column != soonest && instant(column).Type().Equal(known.Type()) {
			known = function.Must("coalesce", known, instant(column))
		}
	}
	return known
}

// heldBy adds to into the clocks that are still valid after an operator has held rows back
// by the clock by. Those are the clocks of the same event time.
func (all clocks) heldBy(by clock, closed bool, into clocks) clocks {
	for column, c := range all {
		if c.of == by.of {
			c.closed = c.closed && closed
			if by.isEnd && !c.isEnd {
				c.behind += time.Microsecond
			}
			into[column] = c
		}
	}
	return into
}

// instant returns a time as it is, and for a window its last microsecond.
func instant(e expr.Expr) expr.Expr {
	if e.Type().Kind == record.Struct {
		return function.Must("window_time", e)
	}
	return e
}

// lagging holds an operator's watermark back, for times that may be behind it.
type lagging[In any] struct {
	operators.Operator[In, *record.Batch]
	behind time.Duration
}

func (l lagging[In]) Traits() (operators.Traits, error) {
	t, err := l.Operator.Traits()
	if closed := t.Closed; closed != nil {
		t.Closed = func(watermark int64) int64 { return closed(windows.Add(watermark, -l.behind)) }
		t.Behind += l.behind
		t.Lag += l.behind
	}
	return t, err
}

func sameWindows(a, b windows.Kind) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
