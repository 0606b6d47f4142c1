package exec

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// condition evaluates the part of a variable's condition that looks beyond the row.
func (l *matchLayout) condition(variable int) rowpattern.Condition {
	rest := l.Definitions[variable].Rest
	if rest == nil {
		return nil
	}
	values, evaluator := l.newSummaryDecoder(l.Tested, expr.Columns(rest)), expr.NewEvaluator([]expr.Expr{rest}, plan.MatchColumns(l.Tested), expr.Env{})
	return func(summaries [][]byte, met []bool) error {
		b, err := values.decode(summaries)
		if err != nil {
			return err
		}
		results, failures := evaluator.Eval(b)
		if len(failures) > 0 {
			return fmt.Errorf("the condition of %s failed: %w", l.Variables[variable], failures[0].Err)
		}
		for i := range met {
			met[i] = results[0].Ints[i] != 0 && !results[0].IsNull(i)
		}
		return nil
	}
}

// matchHandler gives each partition's rows to a matcher.
type matchHandler struct {
	*matchLayout
	matcher       rowpattern.Matcher
	key           *operators.Key
	state, result []byte
}

func newMatchHandler(l *matchLayout) *matchHandler {
	h := &matchHandler{matchLayout: l}
	h.matcher = rowpattern.Matcher{Search: l.Search, Tested: l.slots(l.Tested), Measured: l.slots(l.measured), Emit: func(summary []byte) {
		h.result = append(append(h.result[:0], h.key.Bytes...), summary...)
		h.key.Emit(0, nil, h.result)
	}}
	for variable := range l.Definitions {
		h.matcher.Conditions = append(h.matcher.Conditions, l.condition(variable))
	}
	h.matcher.Prepare()
	return h
}

func (h *matchHandler) handle(k *operators.Key) error {
	h.key = k
	h.matcher.Load(k.State)
	if len(h.ties) > 0 {
		orderTies(k.Events)
	}
	err := h.addRows(k)
	if err == nil {
		err = h.matcher.Expire(k.Marks.After.Closed)
	}
	if err != nil {
		return fmt.Errorf("MATCH_RECOGNIZE: %w", err)
	}
	if k.Marks.After.Closed == windows.End {
		k.State = nil
		return nil
	}
	h.state, err = h.matcher.Save(h.state[:0])
	k.State, k.Timer = h.state, h.matcher.Due()
	if err == nil && len(h.state) > k.Allowance() {
		err = h.tooLarge()
	}
	return err
}

// mostMatcherBytes keeps a matcher's offsets from overflowing.
const mostMatcherBytes = 1 << 30

func (h *matchHandler) addRows(k *operators.Key) error {
	allowance := min(k.Allowance(), mostMatcherBytes)
	for i, e := range k.Events {
		fits, n := wire.Uvarint(e.Value)
		err := h.matcher.Add(rowpattern.Row{Time: e.Time, Fits: rowpattern.Set(fits), Values: e.Value[n:]})
		switch partialMatches, size := h.matcher.Size(); {
		case err != nil:
		case partialMatches > rowpattern.MaxPartialMatches:
			err = fmt.Errorf("one partition has more than the limit of %d partial matches at once; %s", rowpattern.MaxPartialMatches, fewerMatches)
		case size > allowance:
			err = h.tooLarge()
		case i%256 == 255:
			err = k.Cancelled()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const fewerMatches = "add or shorten WITHIN, give the quantifiers upper limits, or define the variables so that a row fits only one"

func (h *matchHandler) tooLarge() error {
	return fmt.Errorf("the partial matches of one partition take more than the %d KiB that a task may use; raise --memory, %s",
		min(h.key.Allowance(), mostMatcherBytes)>>10, fewerMatches)
}

// orderTies sorts events of equal time by the sort key at the start of each value, and then removes those keys.
func orderTies(events []operators.Event) {
	keyOf := func(e operators.Event) []byte {
		key, _, _ := wire.Bytes(e.Value)
		return key
	}
	for from, to := 0, 1; from < len(events); from, to = to, to+1 {
		for to < len(events) && events[to].Time == events[from].Time {
			to++
		}
		if to-from > 1 {
			slices.SortStableFunc(events[from:to], func(a, b operators.Event) int { return bytes.Compare(keyOf(a), keyOf(b)) })
		}
	}
	for i := range events {
		_, events[i].Value, _ = wire.Bytes(events[i].Value)
	}
}
