package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/spill"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// tableBytesPerRow is about what a join's table takes for each row, besides the row itself.
const tableBytesPerRow = 48

// spillingJoin joins one partition of each side within the task's allowance. It may read either more than once.
type spillingJoin struct {
	*hashJoin
	t    *rdd.Task
	env  expr.Env
	next push
}

var errFull = errors.New("the table is full")

func (s *spillingJoin) isFull(held *record.Batch) bool {
	return held.Size()+tableBytesPerRow*held.Len > allowanceOf(s.t)
}

// run holds the right side in a table, if it fits. Otherwise it splits both sides by key, if that can help.
func (s *spillingJoin) run(left, right partition, splits int) error {
	held := record.NewBatch(expr.Schema(s.Right.Columns()))
	err := right.Each(func(b *record.Batch) error {
		if s.isFull(held) {
			return errFull
		}
		return appendRange(held, b, 0, b.Len)
	})
	if err != nil && !errors.Is(err, errFull) {
		return err
	}
	fits := err == nil
	table, err := s.index(held)
	switch {
	case err != nil:
		return err
	case fits:
		return s.prober(table).run(left)
	case len(table.first) > 1 && splits < spill.MaxSplits:
		return s.split(left, right, splits)
	case s.Kind == plan.AsOf: // the nearest match needs all the rows of its key at once
		table, err := s.build(right)
		if err != nil {
			return err
		}
		return s.prober(table).run(left)
	}
	return s.inBlocks(left, right)
}

func (s *spillingJoin) prober(table *joinTable) *prober {
	s.env.Seed += 1 << 32
	return s.hashJoin.prober(table, s.env, s.next)
}

func (s *spillingJoin) split(left, right partition, splits int) error {
	lefts, rights := newBuckets(s.t, s.Left.Columns(), s.leftKeys, splits), newBuckets(s.t, s.Right.Columns(), s.rightKeys, splits)
	defer lefts.free()
	defer rights.free()
	err := errors.Join(left.Each(lefts.add), lefts.seal())
	if err == nil {
		err = errors.Join(right.Each(rights.add), rights.seal())
	}
	for i := 0; i < spill.BucketCount && err == nil; i++ {
		err = s.run(lefts.part(i), rights.part(i), splits+1)
	}
	return err
}

// inBlocks joins a right side that is too large for memory and cannot be split by key. It reads the left side once
// for each block of right rows that fits, and remembers whether each left row has had a match.
func (s *spillingJoin) inBlocks(left, right partition) error {
	held := record.NewBatch(expr.Schema(s.Right.Columns()))
	var outcomes []outcome
	joinBlock := func(isLast bool) error {
		table, err := s.index(held)
		if err != nil {
			return err
		}
		p, row := s.prober(table), 0
		err = left.Each(func(b *record.Batch) error {
			outcomes = append(outcomes, make([]outcome, max(0, row+b.Len-len(outcomes)))...)
			earlier := outcomes[row : row+b.Len]
			row += b.Len
			b, err := p.match(b, slices.Clip(earlier))
			if err != nil || !isLast {
				return err
			}
			return p.conclude(b)
		})
		if err != nil {
			return err
		}
		defer held.Reset()
		return p.pushUnused()
	}
	err := right.Each(func(b *record.Batch) error {
		if s.isFull(held) {
			if err := joinBlock(false); err != nil {
				return err
			}
		}
		return appendRange(held, b, 0, b.Len)
	})
	if err != nil {
		return err
	}
	return joinBlock(true)
}
