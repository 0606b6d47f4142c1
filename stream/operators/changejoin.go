package operators

import (
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// ChangeJoin keeps a join of two changing tables up to date. It holds every row of both, by key.
type ChangeJoin[L, R, Out any] struct {
	// Layout says what the rows are made of. It may be empty if the operator's descriptor says that already.
	Layout []string
	// Pairs says that each pair of rows that match is a result. It is false for a semi or an anti join.
	Pairs bool
	// For the left and the right side, Unmatched says that each row with no match is a result, as in an outer or an
	// anti join. Matched says that each row with a match is a result once, as in a semi join.
	Unmatched, Matched [2]bool

	// Inequality, unless it is NoInequality, is the join's condition. NewCondition is then nil.
	Inequality Inequality

	// These return the encoders of one task. A row whose key is null matches nothing.
	NewLeft  func() ChangeEncoder[L]
	NewRight func() ChangeEncoder[R]
	// NewCondition, unless it is nil, returns one task's test of pairs. The test returns the positions of the pairs that match, in order. A
	// pair for which the condition raises an error does not match, and is listed in failed. An err stops the pipeline.
	NewCondition func() func(left, right [][]byte) (matching []int32, failed []FailedPair, err error)
	NewDecoder   func() func(*Joined) (Out, error)
}

// Joined is some of the changes to a join's result. A row that is not part of a pair has nil on the other side.
type Joined struct {
	Left, Right [][]byte
	Weights     []int64
	Matched     []bool
	// Failed lists the pairs for which the condition raised an error. They are not results, and the decoder rejects them.
	Failed []FailedPair
}

// A FailedPair is a pair for which a join's condition raised an error. At is its position in a list of pairs.
type FailedPair struct {
	At      int
	Message string
}

// Traits implements Operator.
func (j *ChangeJoin[L, R, Out]) Traits() (Traits, error) {
	t := Traits{Kind: KindChangeJoin, Layout: slices.Clip(j.Layout), Retracts: true}
	// These go into the descriptor. If an edit changed the kind of join and kept the state, the join would
	// retract rows that it had never given.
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
		t := j.newTurn(out)
		r := &changeReducer{turn: t.run, sided: true, tags: []uint16{0, fromRight}, results: out}
		if j.Inequality != NoInequality {
			r.turn = (&inequalityTurn{joinTurn: t}).run
		}
		return r
	})
}

func (j *ChangeJoin[L, R, Out]) newTurn(out *collector) *joinTurn {
	t := &joinTurn{pairs: j.Pairs, inequality: j.Inequality, out: changeWriter{results: out}}
	for i := range t.sides {
		t.sides[i] = joinSide{number: i, other: &t.sides[1-i], unmatched: j.Unmatched[i], matched: j.Matched[i]}
	}
	if j.NewCondition != nil {
		t.condition = j.NewCondition()
	}
	return t
}

// A result's key is its left row, or its only row. Its value is its weight and then one of these bytes. For a pair, the
// right row follows. For a failed pair, the error's message and then the right row follow.
var (
	isPair, isFailedPair = []byte{4}, []byte{5}
	standsAlone          = [2][2][]byte{{{0}, {1}}, {{2}, {3}}} // by its side, then by whether it is matched
)

// Results implements Operator.
func (j *ChangeJoin[L, R, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, j.decoder)
}

func (j *ChangeJoin[L, R, Out]) decoder() decoder[Out] {
	decode := j.NewDecoder()
	var run writtenChanges
	var joined Joined
	return func(results []state.Entry) (Out, error) {
		run.read(results)
		joined = Joined{run.rows, run.more, run.weights, joined.Matched[:0], nil}
		for i, more := range run.more {
			switch kind := more[0]; {
			case kind == isPair[0]:
				joined.Right[i] = more[1:]
			case kind == isFailedPair[0]:
				message, right, _ := wire.Bytes(more[1:])
				joined.Right[i], joined.Failed = right, append(joined.Failed, FailedPair{i, string(message)})
			case kind/2 == fromRight:
				joined.Left[i], joined.Right[i] = nil, run.rows[i]
			default:
				joined.Right[i] = nil
			}
			joined.Matched = append(joined.Matched, more[0] == isPair[0] || more[0]%2 == 1)
		}
		return decode(&joined)
	}
}

// HeldRows implements RowHolder.
func (j *ChangeJoin[L, R, Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] {
	return rowsInCollections(stored, (&joinTurn{inequality: j.Inequality}).rowOf)
}

// ScanResult implements ResultHolder.
func (j *ChangeJoin[L, R, Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
	t := j.newTurn(new(collector))
	emitHeld := t.emitHeld
	if j.Inequality != NoInequality {
		emitHeld = (&inequalityTurn{joinTurn: t}).emitHeld
	}
	for key, tag := range collections(stored) {
		s := &t.sides[tag&fromRight]
		s.rows.open(stored, key, tag)
		s.other.rows.open(stored, key, uint16(s.other.number))
		for leaf := range s.rows.leaves {
			if tag&nullKey != 0 {
				t.emitMatchless(s, leaf.members)
			} else if err := emitHeld(s, leaf.members); err != nil {
				return err
			}
		}
	}
	return decodeCollected(t.out.results, j.decoder, emit)
}
