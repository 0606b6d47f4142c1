package operators

import (
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
)

// joinSide is one side's rows of the current key. If the join has a condition, and this side's rows can be results without a partner, each
// row's note counts its matches. With no condition that is not needed: all the rows of a key are matched unless the other side has none.
type joinSide struct {
	number             int
	other              *joinSide
	unmatched, matched bool

	rows             Collection
	changes          []Member
	removed, added   []Member
	matchless        []Member // the changes whose keys are null
	hadRows, hasRows bool     // whether the side has rows before the batch, and after; set only if the other side stands alone
}

func (s *joinSide) standsAlone() bool { return s.unmatched || s.matched }

// joinTurn applies the changes of one key of a [ChangeJoin]. It makes all removals before any addition, so that every result is
// a row of the join either before the batch or after it. It never pairs an old row with a new one.
type joinTurn struct {
	pairs      bool
	inequality Inequality
	condition  func(left, right [][]byte) ([]int32, []FailedPair, error)
	out        changeWriter
	sides      [2]joinSide

	candidates [2][][]byte
	places     [][2]int32
	gained     []int64
}

func (t *joinTurn) run(stored *state.Group, key []byte, changes []Member, w *state.Writer) error {
	if matchable, err := t.open(stored, key, changes, w); !matchable {
		return err
	}
	left, right := &t.sides[0], &t.sides[1]
	for i := range t.sides {
		s := &t.sides[i]
		s.hadRows = s.other.standsAlone() && !s.rows.isEmpty()
	}
	for _, phase := range [...]func(*joinTurn, *joinSide) error{(*joinTurn).remove, (*joinTurn).rematch, (*joinTurn).add} {
		if err := phase(t, left); err != nil {
			return err
		}
		if err := phase(t, right); err != nil {
			return err
		}
	}
	left.rows.save(w)
	right.rows.save(w)
	return nil
}

// open splits the changes by side and consolidates them. It fully handles the changes whose keys are
// null. If any other change is left, it opens both sides' rows and returns true.
func (t *joinTurn) open(stored *state.Group, key []byte, changes []Member, w *state.Writer) (matchable bool, err error) {
	for i := range t.sides {
		t.sides[i].changes, t.sides[i].matchless = t.sides[i].changes[:0], t.sides[i].matchless[:0]
	}
	for _, c := range changes {
		s, m := &t.sides[c.Note&fromRight], Member{c.Value, c.Count, c.Note >> flagBits}
		if c.Note&nullKey == 0 {
			s.changes = append(s.changes, m)
		} else if s.unmatched {
			s.matchless = append(s.matchless, m)
		}
	}
	for i := range t.sides {
		s := &t.sides[i]
		s.changes, s.removed, s.added = Consolidate(s.changes), s.removed[:0], s.added[:0]
		for _, c := range s.changes {
			if c.Count < 0 {
				s.removed = append(s.removed, c)
			} else {
				s.added = append(s.added, c)
			}
		}
		if len(s.matchless) > 0 && err == nil {
			err = t.changeMatchless(s, stored, key, w)
		}
	}
	if err != nil || len(t.sides[0].changes)+len(t.sides[1].changes) == 0 {
		return false, err
	}
	t.sides[0].rows.open(stored, key, 0)
	t.sides[1].rows.open(stored, key, fromRight)
	return true, nil
}

// changeMatchless gives the results of a side's changes whose keys are null. It stores those rows in a
// separate collection, which only ScanResult reads.
func (t *joinTurn) changeMatchless(s *joinSide, stored *state.Group, key []byte, w *state.Writer) error {
	s.matchless = Consolidate(s.matchless)
	t.emitMatchless(s, s.matchless)
	s.rows.open(stored, key, uint16(s.number|nullKey))
	if err := s.rows.Apply(s.matchless, nil); err != nil {
		return err
	}
	s.rows.save(w)
	return nil
}

func (t *joinTurn) emitMatchless(s *joinSide, rows []Member) {
	for _, m := range rows {
		t.emitAlone(s, t.rowOf(m), m.Count, false)
	}
}

// emitHeld gives the current results of some rows that a side holds. It gives pairs only for the left side, so that each is given once.
func (t *joinTurn) emitHeld(s *joinSide, rows []Member) error {
	allMatch := t.condition == nil && !s.other.rows.isEmpty()
	for _, m := range rows {
		t.emitAlone(s, m.Value, m.Count, allMatch || m.Note > 0)
	}
	if s.number == fromRight {
		return nil
	}
	return t.emitPairs(s, rows)
}

func (t *joinTurn) rowOf(m Member) []byte {
	if t.inequality == NoInequality {
		return m.Value
	}
	return afterSortKey(m)
}

func (t *joinTurn) emitAlone(s *joinSide, row []byte, weight int64, matched bool) {
	if matched && s.matched {
		t.out.emit(row, weight, standsAlone[s.number][1])
	} else if !matched && s.unmatched {
		t.out.emit(row, weight, standsAlone[s.number][0])
	}
}

func (t *joinTurn) remove(s *joinSide) error {
	if err := t.emitPairs(s, s.removed); err != nil {
		return err
	}
	if !s.standsAlone() {
		return s.rows.Apply(s.removed, nil)
	}
	return s.rows.Apply(s.removed, func(change, old Member) {
		t.emitAlone(s, old.Value, change.Count, old.Note > 0 || t.condition == nil && s.other.hadRows)
	})
}

// rematch updates the results of the rows that remain, if they gain their first match or lose their
// last. It also works out whether each added row has a match.
func (t *joinTurn) rematch(s *joinSide) error {
	other := s.other
	switch {
	case !s.standsAlone():
		return nil
	case t.condition != nil:
		return t.recount(s)
	}
	other.hasRows = len(other.added) > 0 || !other.rows.isEmpty()
	if other.hasRows != other.hadRows {
		for m := range s.rows.All() {
			t.emitAlone(s, m.Value, -m.Count, other.hadRows)
			t.emitAlone(s, m.Value, m.Count, other.hasRows)
		}
	}
	for _, m := range s.added {
		t.emitAlone(s, m.Value, m.Count, other.hasRows)
	}
	return nil
}

// countMatch adds the copies of a matching row to a row's count of matches.
func countMatch(own, other *Member) { own.Note += other.Count }

// recount is rematch for a join with a condition.
func (t *joinTurn) recount(s *joinSide) error {
	if len(s.other.changes) > 0 {
		for leaf := range s.rows.leaves {
			if err := t.recountLeaf(s, leaf); err != nil {
				return err
			}
		}
	}
	if len(s.added) == 0 {
		return nil
	}
	for leaf := range s.other.rows.leaves {
		if err := t.match(s, s.added, leaf.members, !t.pairs, countMatch); err != nil {
			return err
		}
	}
	if err := t.match(s, s.added, s.other.added, !t.pairs, countMatch); err != nil {
		return err
	}
	for _, m := range s.added {
		t.emitAlone(s, m.Value, m.Count, m.Note > 0)
	}
	return nil
}

func (t *joinTurn) recountLeaf(s *joinSide, leaf *page) error {
	t.gained = t.gained[:0]
	for _, m := range leaf.members {
		t.gained = append(t.gained, -m.Note)
	}
	if err := t.match(s, leaf.members, s.other.changes, !t.pairs, countMatch); err != nil {
		return err
	}
	for i, m := range leaf.members {
		gained := t.gained[i] + m.Note
		leaf.changed = leaf.changed || gained != 0
		if was := m.Note-gained > 0; was != (m.Note > 0) {
			t.emitAlone(s, m.Value, -m.Count, was)
			t.emitAlone(s, m.Value, m.Count, !was)
		}
	}
	return nil
}

func (t *joinTurn) add(s *joinSide) error {
	if err := t.emitPairs(s, s.added); err != nil {
		return err
	}
	return s.rows.Apply(s.added, nil)
}

// emitPairs pairs some of a side's changes with the rows that the other side has now.
func (t *joinTurn) emitPairs(s *joinSide, changes []Member) error {
	if !t.pairs || len(changes) == 0 {
		return nil
	}
	emit := func(own, other *Member) { t.emitPair(s, own.Value, other.Value, own.Count*other.Count) }
	for leaf := range s.other.rows.leaves {
		if err := t.match(s, changes, leaf.members, true, emit); err != nil {
			return err
		}
	}
	return nil
}

func (t *joinTurn) emitPair(s *joinSide, own, other []byte, weight int64) {
	if s.number == fromRight {
		own, other = other, own
	}
	t.out.emit(own, weight, isPair, other)
}

// match calls f with each matching pair of a row in own and a row in others. A pair may be tested in several calls. One of them passes
// reports, and gives each new pair for which the condition raises an error, so that it is rejected once.
func (t *joinTurn) match(s *joinSide, own, others []Member, reports bool, f func(own, other *Member)) error {
	test := func() error {
		passed, failed, err := t.condition(t.candidates[0], t.candidates[1])
		for _, pair := range failed {
			if at := t.places[pair.At]; reports && own[at[0]].Count*others[at[1]].Count > 0 {
				t.out.emit(t.candidates[0][pair.At], 1, isFailedPair, wire.AppendBytes(nil, []byte(pair.Message)), t.candidates[1][pair.At])
			}
		}
		for _, at := range passed {
			f(&own[t.places[at][0]], &others[t.places[at][1]])
		}
		t.candidates[0], t.candidates[1], t.places = t.candidates[0][:0], t.candidates[1][:0], t.places[:0]
		return err
	}
	for i := range own {
		for j := range others {
			if t.condition == nil {
				f(&own[i], &others[j])
				continue
			}
			t.candidates[s.number] = append(t.candidates[s.number], own[i].Value)
			t.candidates[1-s.number] = append(t.candidates[1-s.number], others[j].Value)
			t.places = append(t.places, [2]int32{int32(i), int32(j)})
			if len(t.places) < record.BatchRows {
				continue
			}
			if err := test(); err != nil {
				return err
			}
		}
	}
	if len(t.places) > 0 {
		return test()
	}
	if len(own)*len(others) > 1 { // a hot key may have a great many pairs
		return t.out.results.cancelled()
	}
	return nil
}
