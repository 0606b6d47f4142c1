package operators

import (
	"bytes"

	"github.com/streamd/streamd/state"
)

// An Inequality is a join's condition that a value of the left row is greater, or less, than one of the right.
//
// Each change's value is then a key that sorts, whose length is its note, and the row. One side's keys rise with the value and the other's
// are their complements, so that the rows which match most come first on both. A row's matches are then a first part of the other
// side, and it has any only if it matches the other side's first row.
type Inequality uint8

// The inequalities.
const (
	NoInequality Inequality = iota
	Strict                  // < or >
	OrEqual                 // <= or >=
)

// inequalityTurn is the joinTurn of a join by an inequality. A batch costs as much as its changes and their results.
type inequalityTurn struct {
	*joinTurn
	// A side's rows have matches if their values are below its limit.
	oldLimits, limits [2][]byte
	limit             []byte
}

// appendLimit appends what the values of the rows that match m are below.
func (t *inequalityTurn) appendLimit(dst []byte, m Member) []byte {
	for _, b := range m.Value[:m.Note] {
		dst = append(dst, ^b)
	}
	if t.inequality == OrEqual { // the least bytes that are above all which start with these
		for dst[len(dst)-1] == 0xff {
			dst = dst[:len(dst)-1]
		}
		dst[len(dst)-1]++
	}
	return dst
}

// limitOf returns a side's limit, given the other's rows and some that are yet to be added to those.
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

// emitResults gives what some rows of a side add to the result, with the rows that the other side has now.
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
