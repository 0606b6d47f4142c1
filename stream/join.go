package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// Joiner says which values of two streams belong together.
type Joiner[L, R, K any] struct {
	LeftKey  func(L) K
	RightKey func(R) K
	// Two values match if the right value's event time minus the left value's is from Lower to Upper, inclusive.
	Lower, Upper time.Duration
	// Where is an optional further condition on a pair.
	Where func(L, R) bool
	// OuterLeft also gives each left value that has no match, once the watermark shows that no match will come. OuterRight does
	// the same for the right values.
	OuterLeft, OuterRight bool
}

// NewJoiner returns a Joiner whose types are inferred from its functions. It pairs values with equal keys
// if the right value's event time, minus the left value's, is from lower to upper.
func NewJoiner[L, R, K any](leftKey func(L) K, rightKey func(R) K, lower, upper time.Duration) Joiner[L, R, K] {
	return Joiner[L, R, K]{LeftKey: leftKey, RightKey: rightKey, Lower: lower, Upper: upper}
}

// Joined is a result of a join. After JoinStreams, its event time is the later of the two values' times.
type Joined[L, R any] struct {
	Left              L
	Right             R
	HasLeft, HasRight bool
}

// JoinStreams pairs the values of two streams. It keeps each value until the watermark shows that no more matches can come, and
// rejects values behind the watermark as late. The name identifies its state in the checkpoint.
func JoinStreams[L, R, K any](left Stream[L], right Stream[R], name string, j Joiner[L, R, K]) Stream[Joined[L, R]] {
	left.watch(name, j)
	lefts, leftErr := newKeyedRows(j.LeftKey)
	rights, rightErr := newKeyedRows(j.RightKey)
	op := &operators.Join[*chunk[L], *chunk[R], *chunk[Joined[L, R]]]{
		Lower: j.Lower, Upper: j.Upper, OuterLeft: j.OuterLeft, OuterRight: j.OuterRight,
		Sides: [2]string{fmt.Sprint(left.flow.Sources()), fmt.Sprint(right.flow.Sources())}, NewLeft: lefts.encoder, NewRight: rights.encoder,
		NewDecoder: func() func([][]byte, [][]byte, []int64) (*chunk[Joined[L, R]], error) {
			return (&pairing[L, R]{lefts: lefts.values, rights: rights.values}).decode
		},
	}
	if j.Where != nil {
		op.NewCondition = func() func([][]byte, [][]byte) ([]int32, error) {
			return (&pairing[L, R]{lefts: lefts.values, rights: rights.values, where: j.Where}).test
		}
	}
	if left.check(name, leftErr, rightErr, left.needTimes(), right.needTimes(), left.needFinal(), right.needFinal()) {
		op.Layout = []string{"left " + lefts.values.Shape(), "right " + rights.values.Shape(), "by " + lefts.keys.Shape()}
	}
	view := engine.ViewOf(func(stored *state.Group, mark operators.Mark, add func(stateRow)) error {
		return op.Scan(stored, mark, func(chunks []*chunk[Joined[L, R]]) error {
			for i, row := range chunks[0].rows {
				if t := new(time.UnixMicro(chunks[0].times[i])); row.HasLeft {
					add(stateRow{Start: t, Key: asText(j.LeftKey(row.Left)), Value: asText(row.Left)})
				} else {
					add(stateRow{Start: t, Key: asText(j.RightKey(row.Right)), Value: asText(row.Right)})
				}
			}
			return nil
		})
	})
	return Stream[Joined[L, R]]{engine.Stateful(engine.Both(left.flow, right.flow), engine.ByName(name), op, view), true}
}

// pairing decodes pairs of values, for one task.
type pairing[L, R any] struct {
	lefts  codec.Codec[L]
	rights codec.Codec[R]
	where  func(L, R) bool

	out    chunk[Joined[L, R]]
	passed []int32
}

func (p *pairing[L, R]) decode(left, right [][]byte, times []int64) (*chunk[Joined[L, R]], error) {
	p.out.rows, p.out.times = append(p.out.rows[:0], make([]Joined[L, R], len(left))...), times
	for i := range p.out.rows {
		var leftErr, rightErr error
		row := &p.out.rows[i]
		row.HasLeft = left[i] != nil
		if row.HasLeft {
			_, leftErr = p.lefts.Read(left[i], &row.Left)
		}
		row.HasRight = right[i] != nil
		if row.HasRight {
			_, rightErr = p.rights.Read(right[i], &row.Right)
		}
		if leftErr != nil || rightErr != nil {
			return nil, errors.Join(leftErr, rightErr)
		}
	}
	return &p.out, nil
}

func (p *pairing[L, R]) test(left, right [][]byte) ([]int32, error) {
	pairs, err := p.decode(left, right, nil)
	p.passed = p.passed[:0]
	for i := 0; err == nil && i < len(pairs.rows); i++ {
		if p.where(pairs.rows[i].Left, pairs.rows[i].Right) {
			p.passed = append(p.passed, int32(i))
		}
	}
	return p.passed, err
}
