package operators

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
)

// Ranking keeps the top N rows of each key up to date, in some order. The cost of a batch follows its
// changes and the top rows of their keys, however many rows come after those.
type Ranking[In, Out any] struct {
	// Layout says what the rows are made of. It may be empty if the operator's descriptor says that already.
	Layout []string
	// The result is each key's rows numbered from Skip+1 to Top. A Top of 0 means no limit.
	Skip, Top int64
	// Ties also gives the rows that tie with the one numbered Top.
	Ties bool
	// Numbered gives each row its place, so a row that moves is retracted and added again.
	Numbered bool
	// AppendOnly says that no row is ever retracted, so the rows after the top ones need not be kept.
	AppendOnly bool

	// A change's value is a key that sorts as bytes, and then the row. Its note is the length of that key.
	// Rows that tie are in the order of their bytes.
	NewEncoder func() ChangeEncoder[In]
	NewDecoder func() func(*Ranked) (Out, error)
}

// Ranked is some of the changes to a ranking's result. Places is filled only if the ranking is Numbered.
type Ranked struct {
	Rows    [][]byte
	Weights []int64
	Places  []Place
}

// Place is where a row stands among those of its key, counted from 1 as SQL's row_number, rank and dense_rank count.
type Place struct{ Number, Rank, DenseRank int64 }

func (p Place) append(dst []byte) []byte {
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, p.Number), p.Rank), p.DenseRank)
}

func takePlace(encoded []byte) (p Place, rest []byte) {
	p.Number, rest, _ = wire.Int(encoded)
	p.Rank, rest, _ = wire.Int(rest)
	p.DenseRank, rest, _ = wire.Int(rest)
	return p, rest
}

// Traits implements Operator.
func (r *Ranking[In, Out]) Traits() (Traits, error) {
	// Top is part of the layout. If an edit changed it and kept the state, the ranking would retract rows that it had never given.
	return Traits{Kind: KindRanking, Layout: append(slices.Clip(r.Layout), fmt.Sprint("top ", r.Top)), Retracts: true}, nil
}

// Step implements Operator.
func (r *Ranking[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], _ Marks) *rdd.RDD[State] {
	return step(before, routeChanges(input, before.Partitions(), r.NewEncoder), func(out *collector) reducer {
		t := r.newTurn(out)
		if t.trims && t.top == 1 && t.skip == 0 && !t.ties {
			return &leaderReducer{rankTurn: t}
		}
		return &changeReducer{turn: t.run, tags: []uint16{0}, results: out}
	})
}

func (r *Ranking[In, Out]) newTurn(out *collector) *rankTurn {
	return &rankTurn{
		skip:     r.Skip,
		top:      cmp.Or(r.Top, math.MaxInt64),
		ties:     r.Ties,
		numbered: r.Numbered,
		trims:    r.AppendOnly && r.Top > 0,
		out:      changeWriter{results: out},
	}
}

// Results implements Operator.
func (r *Ranking[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, r.decoder)
}

func (r *Ranking[In, Out]) decoder() decoder[Out] {
	decode := r.NewDecoder()
	var run writtenChanges
	var ranked Ranked
	return func(results []state.Entry) (Out, error) {
		run.read(results)
		ranked = Ranked{run.rows, run.weights, ranked.Places[:0]}
		for i := 0; r.Numbered && i < len(run.more); i++ {
			p, _ := takePlace(run.more[i])
			ranked.Places = append(ranked.Places, p)
		}
		return decode(&ranked)
	}
}

// HeldRows implements RowHolder.
func (*Ranking[In, Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] {
	return rowsInCollections(stored, afterSortKey)
}

// ScanResult implements ResultHolder.
func (r *Ranking[In, Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
	t := r.newTurn(new(collector))
	for key := range collections(stored) {
		t.rows.open(stored, key, 0)
		t.after = t.first(t.after[:0])
		t.emitDifference(nil, t.after)
	}
	return decodeCollected(t.out.results, r.decoder, emit)
}

type rankTurn struct {
	skip, top             int64
	ties, numbered, trims bool
	out                   changeWriter

	rows          Collection
	before, after []placed
	surplus       []Member
	place         []byte // encodedPlace, if the rows are numbered
	encodedPlace  Place
}

// placed is a top row, with how many of its copies are in the result, and the place of the first such copy.
type placed struct {
	Member
	Place
}

func (t *rankTurn) run(stored *state.Group, key []byte, changes []Member, w *state.Writer) error {
	t.rows.open(stored, key, 0)
	t.before = t.first(t.before[:0])
	if t.trims {
		changes = slices.DeleteFunc(changes, t.comesAfter)
	}
	changes = Consolidate(changes)
	if err := t.rows.Apply(changes, nil); err != nil || len(changes) == 0 {
		return err
	}
	if t.comesAfter(changes[0]) {
		t.rows.save(w)
		return nil
	}
	t.after = t.first(t.after[:0])
	t.emitDifference(t.before, t.after)
	if t.trims {
		if err := t.trim(); err != nil {
			return err
		}
	}
	t.rows.save(w)
	return nil
}

func tie(a, b Member) bool { return string(a.Value[:a.Note]) == string(b.Value[:b.Note]) }

// first appends the current key's top rows.
func (t *rankTurn) first(rows []placed) []placed {
	next := Place{Number: 1}
	var previous Member
	for m := range t.rows.All() {
		if next.Number == 1 || !tie(m, previous) {
			next.Rank, next.DenseRank = next.Number, next.DenseRank+1
		}
		if next.Rank > t.top || next.Number > t.top && !t.ties {
			break
		}
		p := placed{m, next}
		if !t.ties {
			p.Count = min(p.Count, t.top-p.Number+1)
		}
		skipped := min(max(t.skip-p.Number+1, 0), p.Count)
		p.Number, p.Count = p.Number+skipped, p.Count-skipped
		if p.Count > 0 {
			rows = append(rows, p)
		}
		previous, next.Number = m, next.Number+m.Count
	}
	return rows
}

// comesAfter reports whether a change cannot affect the result, because the key already had all its top rows and the change sorts after them.
func (t *rankTurn) comesAfter(change Member) bool {
	if len(t.before) == 0 {
		return false
	}
	last := &t.before[len(t.before)-1]
	return last.Number+last.Count > t.top && byValue(change, last.Member) > 0 && (!t.ties || !tie(change, last.Member))
}

// trim removes the rows that can never be top rows again.
func (t *rankTurn) trim() error {
	if len(t.after) == 0 {
		return nil
	}
	t.surplus = t.surplus[:0]
	for m := range t.rows.All() {
		if byValue(m, t.after[len(t.after)-1].Member) > 0 {
			t.surplus = append(t.surplus, Member{Value: m.Value, Count: -m.Count})
		}
	}
	return t.rows.Apply(t.surplus, nil)
}

func (t *rankTurn) emitDifference(before, after []placed) {
	for len(before) > 0 || len(after) > 0 {
		order := len(after) - len(before) // if either is empty
		if len(before) > 0 && len(after) > 0 {
			order = byValue(before[0].Member, after[0].Member)
		}
		var old, now placed
		if order <= 0 {
			old, before = before[0], before[1:]
		}
		if order >= 0 {
			now, after = after[0], after[1:]
		}
		if order == 0 && (!t.numbered || old.Place == now.Place) {
			// The copies that are in both the old and the new result need no change.
			both := min(old.Count, now.Count)
			old.Number, old.Count, now.Number, now.Count = old.Number+both, old.Count-both, now.Number+both, now.Count-both
		}
		t.emit(&old, -1)
		t.emit(&now, 1)
	}
}

func (t *rankTurn) emit(p *placed, sign int64) {
	if !t.numbered && p.Count > 0 {
		t.emitRow(&p.Member, p.Place, sign*p.Count)
	}
	for i := int64(0); t.numbered && i < p.Count; i++ {
		t.emitRow(&p.Member, Place{p.Number + i, p.Rank, p.DenseRank}, sign)
	}
}

func (t *rankTurn) emitRow(m *Member, at Place, weight int64) {
	if t.numbered && at != t.encodedPlace {
		t.place, t.encodedPlace = at.append(t.place[:0]), at
	}
	t.out.emit(m.Value[m.Note:], weight, t.place)
}
