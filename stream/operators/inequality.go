package operators

import (
	"bytes"

	"github.com/streamd/streamd/state"
)

// An Inequality is a join's condition that a value of the left row is greater, or less, than one of the right.
//
// With an inequality, a change's value is a sort key and then the row, and its note is the sort key's length. On one side the sort key rises
// with the compared value, and on the other it is complemented, so that the rows with the most matches come first on both sides. A row's
// matches are then a prefix of the other side. So it has a match only if it matches the other side's first row.
type Inequality uint8

// These are the inequalities.
const (
	NoInequality Inequality = iota
	Strict                  // < or >
	OrEqual                 // <= or >=
)

// inequalityTurn is the joinTurn of a join by an inequality. A batch costs as much as its changes and their results.
type inequalityTurn struct {
	*joinTurn
	// Each side has a limit before the batch, and one after it. A row has a match if its value is below its side's limit.
	oldLimits, limits [2][]byte
	limit             []byte
}

// appendLimit appends the limit for m's matches: a row of the other side matches m if its value is below that limit.
func (t *inequalityTurn) appendLimit(dst []byte, m Member) []byte {
	for _, b := range m.Value[:m.Note] {
		dst = append(dst, ^b)
	}
	if t.inequality == OrEqual { // round up to the least byte string that is above every value with this prefix
		for dst[len(dst)-1] == 0xff {
			dst = dst[:len(dst)-1]
		}
		dst[len(dst)-1]++
	}
	return dst
}

// limitOf returns a side's limit. It depends on the first of the other side's rows, counting those in added, which are about to join them.
func (t *inequalityTurn) limitOf(dst []byte, s *joinSide, added []Member) []byte {
	for first := range s.other.rows.All() {
		if len(added) == 0 || byValue(first, added[0]) < 0 {
			return t.appendLimit(dst, first)
		}
		break
	}
	if len(added) == 0 {
		return dst
	}
	return t.appendLimit(dst, added[0])
}

func isBelow(m Member, limit []byte) bool { return bytes.Compare(m.Value, limit) < 0 }

func (t *inequalityTurn) run(stored *state.Group, key []byte, changes []Member, w *state.Writer) error {
	if matchable, err := t.open(stored, key, changes, w); !matchable {
		return err
	}
	for i := range t.sides {
		t.oldLimits[i] = t.limitOf(t.oldLimits[i][:0], &t.sides[i], nil)
	}
	for i := range t.sides {
		if err := t.change(&t.sides[i], t.sides[i].removed, t.oldLimits[i]); err != nil {
			return err
		}
	}
	for i := range t.sides {
		s := &t.sides[i]
		t.limits[i] = t.limitOf(t.limits[i][:0], s, s.other.added)
		t.moveLimit(s, t.oldLimits[i], t.limits[i])
	}
	for i := range t.sides {
		if err := t.change(&t.sides[i], t.sides[i].added, t.limits[i]); err != nil {
			return err
		}
	}
	t.sides[0].rows.save(w)
	t.sides[1].rows.save(w)
	return nil
}

func (t *inequalityTurn) change(s *joinSide, changes []Member, limit []byte) error {
	if err := t.emitResults(s, changes, limit, t.pairs); err != nil {
		return err
	}
	return s.rows.Apply(changes, nil)
}

// emitResults gives the results of some rows of a side, joined with the rows that the other side has now.
func (t *inequalityTurn) emitResults(s *joinSide, rows []Member, limit []byte, pairs bool) error {
	for _, m := range rows {
		t.emitAlone(s, t.rowOf(m), m.Count, isBelow(m, limit))
		if !pairs {
			continue
		}
		t.limit = t.appendLimit(t.limit[:0], m)
		for other := range s.other.rows.All() {
			if !isBelow(other, t.limit) {
				break
			}
			t.emitPair(s, t.rowOf(m), t.rowOf(other), m.Count*other.Count)
		}
		if err := t.out.results.cancelled(); err != nil {
			return err
		}
	}
	return nil
}

// moveLimit changes the results of the rows between two limits, which gain their first match or lose their last.
func (t *inequalityTurn) moveLimit(s *joinSide, old, limit []byte) {
	if !s.standsAlone() {
		return
	}
	lower, upper, gains := old, limit, bytes.Compare(old, limit) < 0
	if !gains {
		lower, upper = limit, old
	}
	for m := range s.rows.from(lower) {
		if !isBelow(m, upper) {
			break
		}
		t.emitAlone(s, t.rowOf(m), -m.Count, !gains)
		t.emitAlone(s, t.rowOf(m), m.Count, gains)
	}
}

func (t *inequalityTurn) emitHeld(s *joinSide, rows []Member) error {
	t.limits[0] = t.limitOf(t.limits[0][:0], s, nil)
	return t.emitResults(s, rows, t.limits[0], t.pairs && s.number != fromRight)
}
