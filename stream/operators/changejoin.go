package operators

import (
	"errors"
	"iter"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// ChangeJoin keeps a join of two changing tables up to date. It holds every row of both, by key.
type ChangeJoin[L, R, Out any] struct {
	// Layout says what the rows are made of, unless the identity of the operator does.
	Layout []string
	// Pairs gives each pair of rows that match.
	Pairs bool
	// Unmatched gives the rows of each side that have no match, and Matched those that have, each once.
	Unmatched, Matched [2]bool
	// Single makes a second match of a left row an error.
	Single bool

	// A row whose key is null matches nothing. The notes of the changes are ignored.
	NewLeft  func() ChangeEncoder[L]
	NewRight func() ChangeEncoder[R]
	// NewCondition, unless it is nil, returns one task's function that lists the pairs which match, in order.
	NewCondition func() func(left, right [][]byte) ([]int32, error)
	NewDecoder   func() func(*Joined) (Out, error)
}

// Joined is a run of the changes of a join. A row that stands alone has nil on the other side.
type Joined struct {
	Left, Right [][]byte
	Weights     []int64
	Matched     []bool
}

// ErrManyRows says that a row has several matches where it may have only one.
var ErrManyRows = errors.New("a subquery that is used as a value gave more than one row")

// Traits implements Operator.
func (j *ChangeJoin[L, R, Out]) Traits() (Traits, error) {
	t := Traits{Kind: KindChangeJoin, Layout: slices.Clip(j.Layout), Retracts: true}
	// A join that gave other results would retract rows that it had never given.
	t.Retention = Retention{OuterLeft: j.Unmatched[0], OuterRight: j.Unmatched[1]}
	if !j.Pairs {
		t.Layout = append(t.Layout, "no pairs")
	}
	if j.NewCondition != nil {
		t.Layout = append(t.Layout, "counts of matches")
	}
	return t, nil
}

// Step implements Operator.
func (j *ChangeJoin[L, R, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[Either[L, R]], _ Marks) *rdd.RDD[State] {
	sides := EitherEncoder(changesAsRows(j.NewLeft), changesAsRows(j.NewRight))
	shuffled := route(input, before.Partitions(), windows.Beginning, sides, skipNone)
	return step(before, shuffled, func(out *collector) reducer {
		t := &joinTurn{pairs: j.Pairs, single: j.Single, out: changeWriter{results: out}}
		for i := range t.sides {
			t.sides[i] = joinSide{number: i, other: &t.sides[1-i], unmatched: j.Unmatched[i], matched: j.Matched[i]}
		}
		if j.NewCondition != nil {
			t.condition = j.NewCondition()
		}
		return &changeReducer{turn: t.run, sided: true, tags: []uint16{0, fromRight}, results: out}
	})
}

// After its weight, a result has one of these, and then the right row if it is a pair.
var (
	isPair      = []byte{4}
	standsAlone = [2][2][]byte{{{0}, {1}}, {{2}, {3}}} // by its side, then by whether it is matched
)

// Results implements Operator.
func (j *ChangeJoin[L, R, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, func() decoder[Out] {
		decode := j.NewDecoder()
		var run writtenChanges
		var joined Joined
		return func(results []state.Entry) (Out, error) {
			run.read(results)
			joined = Joined{run.rows, run.more, run.weights, joined.Matched[:0]}
			for i, more := range run.more {
				switch kind := more[0]; {
				case kind == isPair[0]:
					joined.Right[i] = more[1:]
				case kind/2 == fromRight:
					joined.Left[i], joined.Right[i] = nil, run.rows[i]
				default:
					joined.Right[i] = nil
				}
				joined.Matched = append(joined.Matched, more[0] == isPair[0] || more[0]%2 == 1)
			}
			return decode(&joined)
		}
	})
}

// HeldRows implements RowHolder.
func (*ChangeJoin[L, R, Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] {
	return rowsInCollections(stored, func(m Member) []byte { return m.Value })
}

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
	hadRows, hasRows bool // before and after the batch; set only if the other side stands alone
}

func (s *joinSide) standsAlone() bool { return s.unmatched || s.matched }

// joinTurn takes the changes of one key. It makes all removals before any addition, so that
// every result is a row of the join as it was before the batch or as it is after.
type joinTurn struct {
	pairs, single bool
	condition     func(left, right [][]byte) ([]int32, error)
	out           changeWriter
	sides         [2]joinSide

	candidates [2][][]byte
	places     [][2]int32
	gained     []int64
}

func (t *joinTurn) run(stored *state.Group, key []byte, changes []Member, w *state.Writer) error {
	if !t.split(changes) {
		return nil
	}
	left, right := &t.sides[0], &t.sides[1]
	left.rows.open(stored, key, 0)
	right.rows.open(stored, key, 1)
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
	if t.single && t.condition == nil && right.hasSeveralRows() && !left.rows.isEmpty() {
		return ErrManyRows
	}
	left.rows.save(w)
	right.rows.save(w)
	return nil
}

// split gives each side its net changes, and reports whether there are any.
func (t *joinTurn) split(changes []Member) bool {
	t.sides[0].changes, t.sides[1].changes = t.sides[0].changes[:0], t.sides[1].changes[:0]
	for _, c := range changes {
		s := &t.sides[c.Note&fromRight]
		s.changes = append(s.changes, Member{Value: c.Value, Count: c.Count})
	}
	matchless := changes[0].Note&nullKey != 0
	for i := range t.sides {
		s := &t.sides[i]
		s.changes, s.removed, s.added = Consolidate(s.changes), s.removed[:0], s.added[:0]
		for _, c := range s.changes {
			switch {
			case matchless:
				t.emitAlone(s, c.Value, c.Count, false)
			case c.Count < 0:
				s.removed = append(s.removed, c)
			default:
				s.added = append(s.added, c)
			}
		}
	}
	return !matchless && len(t.sides[0].changes)+len(t.sides[1].changes) > 0
}

func (s *joinSide) hasSeveralRows() bool {
	var n int64
	for m := range s.rows.All() {
		n += m.Count
		if n > 1 {
			break
		}
	}
	return n > 1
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
		if err := t.match(s, s.added, leaf.members, count); err != nil {
			return err
		}
	}
	if err := t.match(s, s.added, s.other.added, count); err != nil {
		return err
	}
	for _, m := range s.added {
		if t.single && m.Note > 1 {
			return ErrManyRows
		}
		t.emitAlone(s, m.Value, m.Count, m.Note > 0)
	}
	return nil
}

func (t *joinTurn) recountLeaf(s *joinSide, leaf *page) error {
	t.gained = t.gained[:0]
	for _, m := range leaf.members {
		t.gained = append(t.gained, -m.Note)
	}
	if err := t.match(s, leaf.members, s.other.changes, func(own, other *Member) { own.Note += other.Count }); err != nil {
		return err
	}
	for i, m := range leaf.members {
		gained := t.gained[i] + m.Note
		leaf.changed = leaf.changed || gained != 0
		if t.single && m.Note > 1 {
			return ErrManyRows
		}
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
		err := t.match(s, changes, leaf.members, func(own, other *Member) {
			if s.number == fromRight {
				own, other = other, own
			}
			t.out.emit(own.Value, own.Count*other.Count, isPair, other.Value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// match calls f with each pair that matches, of some rows of a side and some of the other.
func (t *joinTurn) match(s *joinSide, own, others []Member, f func(own, other *Member)) error {
	test := func() error {
		passed, err := t.condition(t.candidates[0], t.candidates[1])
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
