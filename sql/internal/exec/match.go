package exec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

// match finds a pattern in a stream's rows, once the watermark has passed them.
func (d *declarer) match(n *plan.Match, want demand) stage {
	in := d.stage(n.Input, want.final(true))
	if in.changes {
		syntax.Failf(n.Pos, "MATCH_RECOGNIZE needs rows that never change, and these do; read the events that they are made from")
	}
	if len(n.Order) == 0 || n.Order[0].Descending || n.Order[0].Column.T.Kind != record.Timestamp {
		syntax.Failf(n.Pos, "on a stream, MATCH_RECOGNIZE needs an ORDER BY that starts with the event time, in rising order")
	}
	time := n.Order[0].Column
	by := in.eventTime(n.Pos, time, "the ORDER BY of MATCH_RECOGNIZE must start with")
	if in.held { // an outer join may have left the time null
		timed := function.Must("if", function.Must("isnull", time), function.Must("raise_error", expr.Text(errNoTime.Error())), expr.True)
		in.declare = d.through(in, "Timed", filter(&plan.Filter{Input: in.Node, Condition: timed}))
	}
	layout, meanings := newMatchLayout(n), plan.MeaningsOf(n.Input)
	op := layout.operator()
	op.Kind, op.InOrder, op.Layout = operators.KindPattern, true, layout.describe(meanings)

	// A match may have to wait until the partial matches that are preferred to it have failed.
	s, atOnce := stage{held: true, clocks: clocks{}}, n.DecidesAtOnce(func(v, w int) bool { return excludeEachOther(n, v, w) })
	for _, v := range n.Measured {
		isRowTime := v.Kind == rowpattern.Last && v.Of == rowpattern.All && v.Column == time && v.Offset == 0 && v.Back == 0
		if !isRowTime || !atOnce && n.Within == 0 {
			continue
		}
		if !atOnce {
			op.Lag = n.Within
		}
		s.clocks[v.Out] = clock{of: v.Out}
	}
	input := inputOf(n, meanings.OfEach(expr.Of(n.Partition))...)
	input.EventTime = meanings[time]
	s.declare = stateful(d, keyed{n.Pos, n, want.final(false), n.View, describe(input)}, in.flow, op, by.behind, keysView(n.Partition, layout.keys))
	return s
}

// opposites lists, for a comparison, the comparisons that cannot be true of the same two values.
var opposites = map[string][]string{"=": {"<>", "<", ">"}, "<": {">", ">="}, "<=": {">"}}

// excludeEachOther reports whether the conditions of two pattern variables visibly contradict each other, as x = 1 and x = 2 do.
func excludeEachOther(n *plan.Match, v, w int) bool {
	contradicts := func(a, b expr.Expr) bool {
		x, ok := a.(*expr.Call)
		if ok && x.Name == "not" {
			return expr.Equal(x.Args[0], b)
		}
		y, alsoCall := b.(*expr.Call)
		if !ok || !alsoCall || len(x.Args) != 2 || len(y.Args) != 2 || !expr.Equal(x.Args[0], y.Args[0]) {
			return false
		}
		if expr.Equal(x.Args[1], y.Args[1]) {
			return slices.Contains(opposites[x.Name], y.Name)
		}
		_, xConstant := x.Args[1].(*expr.Literal)
		_, yConstant := y.Args[1].(*expr.Literal)
		return x.Name == "=" && y.Name == "=" && xConstant && yConstant && x.Args[1].Type().Equal(y.Args[1].Type())
	}
	others := rowConditions(n, w)
	return slices.ContainsFunc(rowConditions(n, v), func(a expr.Expr) bool {
		return slices.ContainsFunc(others, func(b expr.Expr) bool { return contradicts(a, b) || contradicts(b, a) })
	})
}

// rowConditions returns the conjuncts of a variable's condition that read only the current row, with the projections beneath n inlined.
func rowConditions(n *plan.Match, variable int) []expr.Expr {
	if n.Definitions[variable].Fits == nil {
		return nil
	}
	var condition expr.Expr = n.Definitions[variable].Fits
	for p, ok := n.Input.(*plan.Project); ok && !expr.Larger(condition, maxKeyPart); p, ok = p.Input.(*plan.Project) {
		condition = expr.Substitute(condition, p.Out, p.Exprs)
	}
	return expr.Conjuncts(condition)
}

// matchLayout says how a Match's rows and summaries are encoded. Keys and measured values are in
// the order of their meanings, so that the state does not depend on the order of PARTITION BY or MEASURES.
type matchLayout struct {
	*plan.Match
	keys     []*expr.Column
	time     *expr.Column // the first key of the order, if it is a rising time
	ties     []plan.Order // the other keys
	measured []plan.MatchValue
	// carried lists the values that each row takes through the shuffle. A row needs an entry only if
	// the row fits a variable in the entry's Of, or if the entry has a Back.
	carried []plan.MatchValue
}

func newMatchLayout(n *plan.Match) *matchLayout {
	meanings := plan.MeaningsOf(n.Input)
	l := &matchLayout{Match: n, keys: meanings.Sorted(n.Partition), ties: n.Order}
	if len(n.Order) > 0 && n.Order[0].Column.T.Kind == record.Timestamp && !n.Order[0].Descending {
		l.time, l.ties = n.Order[0].Column, n.Order[1:]
	}
	l.measured = slices.SortedStableFunc(slices.Values(n.Measured), func(a, b plan.MatchValue) int {
		return strings.Compare(meanings.OfMatchValue(n, a), meanings.OfMatchValue(n, b))
	})
	for _, v := range slices.Concat(n.Tested, l.measured) {
		at := l.carriedAt(v)
		if at >= 0 {
			l.carried[at].Of |= v.Of
			l.carried[at].Back = max(l.carried[at].Back, v.Back)
		} else if v.Kind != rowpattern.Classifier {
			l.carried = append(l.carried, v)
		}
	}
	return l
}

// describe returns the operator's stored layout. Two layouts are equal only if each can resume from the other's state.
func (l *matchLayout) describe(meanings plan.Meanings) []string {
	parts := []string{"PATTERN " + meanings.OfSearch(l.Match)}
	for _, v := range l.measured {
		parts = append(parts, meanings.OfMatchValue(l.Match, v))
	}
	var taken []int // two columns may have one meaning
	for _, v := range slices.Concat(l.Tested, l.measured) {
		taken = append(taken, l.carriedAt(v))
	}
	return append(parts, fmt.Sprint("each row's values ", taken))
}

// carriedAt returns the index in carried of the value that v reads, or -1.
func (l *matchLayout) carriedAt(v plan.MatchValue) int {
	return slices.IndexFunc(l.carried, func(other plan.MatchValue) bool { return other.Call == v.Call && other.Column == v.Column })
}

func (l *matchLayout) slots(values []plan.MatchValue) (slots []rowpattern.Slot) {
	for _, v := range values {
		slot := rowpattern.Slot{Kind: v.Kind, Of: v.Of, Value: l.carriedAt(v), Back: v.Back, Offset: v.Offset}
		if v.Call != nil {
			slot.Accumulator = newAccumulator(v.Measure)
		}
		slots = append(slots, slot)
	}
	return slots
}

func (l *matchLayout) operator() *operators.Patterns[*record.Batch] {
	return &operators.Patterns[*record.Batch]{Keyed: operators.Keyed[*record.Batch, *record.Batch]{
		NewEncoder: func() operators.Encoder[*record.Batch] { return newMatchEncoder(l) },
		NewHandler: func() func(*operators.Key) error { return newMatchHandler(l).handle },
		NewDecoder: l.decoder,
	}}
}
