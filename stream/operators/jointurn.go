package operators

import (
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
)

// joinSide is one side's rows of the key at hand. If the join has a condition and gives this side's
// rows alone, the note of each is how many matches it has. With no condition, all the rows of
// a key are matched unless the other side has none.
type joinSide struct {
	number             int
	other              *joinSide
	unmatched, matched bool

	rows             Collection
	changes          []Member
	removed, added   []Member
	matchless        []Member // the changes whose keys are null
	hadRows, hasRows bool     // before and after the batch; set only if the other side stands alone
}

func (s *joinSide) standsAlone() bool { return s.unmatched || s.matched }

// joinTurn takes the changes of one key. It makes all removals before any addition, so that
// every result is a row of the join as it was before the batch or as it is after.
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

// open gives each side its net changes, and is done with those whose keys are null. If there are any others, it opens both sides' rows.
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

// changeMatchless keeps the rows with null keys that are results in a collection of their own, which only ScanResult reads.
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

// emitHeld gives the results of some rows that a side holds. Pairs count as those of their left rows.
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

// rematch changes the results of the rows that stay, if they gain their first match or lose their last. It
// also notes the matches that the added rows will have.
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
	count := func(own, other *Member) { own.Note += other.Count }
	for leaf := range s.other.rows.leaves {
		if err := t.match(s, s.added, leaf.members, !t.pairs, count); err != nil {
			return err
		}
	}
	if err := t.match(s, s.added, s.other.added, !t.pairs, count); err != nil {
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
	if err := t.match(s, leaf.members, s.other.changes, !t.pairs, func(own, other *Member) { own.Note += other.Count }); err != nil {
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
	for leaf := range s.other.rows.leaves {
		err := t.match(s, changes, leaf.members, true, func(own, other *Member) { t.emitPair(s, own.Value, other.Value, own.Count*other.Count) })
		if err != nil {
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

// match calls f with each pair that matches, of some rows of a side and some of the other. With
// reports it gives the new pairs on which the condition fails, which one call for each pair should.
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
