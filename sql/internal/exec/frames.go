package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/plan"
)

// aggregate computes an aggregate over each row's frame.
func (w *window) aggregate(m plan.Measure) windowFunction {
	start, end := w.edge(m.Frame.From, m.Frame.Rows, false), w.edge(m.Frame.To, m.Frame.Rows, true)
	s := &slider{
		back: newAccumulator(m), scratch: newAccumulator(m), some: record.NewBatch(argumentsOf(m)),
		leading: w.pages.reader(m.Call.Args...), trailing: w.pages.reader(m.Call.Args...),
	}
	empty(s.back)
	return func(out *record.Vector, from, to int) error {
		for i := from; i < to; i++ {
			first := start(i)
			if err := s.slide(first, max(first, end(i)), out); err != nil {
				return err
			}
		}
		return nil
	}
}

// edge returns the function that finds where the frame of a row of the page starts, or where it ends.
func (w *window) edge(b plan.Bound, byRows, end bool) func(i int) int {
	side := func(r run) int {
		if end {
			return r.to
		}
		return r.from
	}
	switch {
	case b.Unbounded:
		return func(i int) int { return side(w.group[i]) }
	case byRows:
		return func(i int) int {
			return min(max(side(run{w.first + i, w.first + i + 1})+b.Rows, w.group[i].from), w.group[i].to)
		}
	case b.Value == nil:
		return func(i int) int { return side(w.peers[i]) }
	}
	values, bounds, edge := w.pages.reader(b.Order), w.pages.reader(b.Value), 0
	return func(i int) int {
		bound, boundAt := bounds.at(w.first + i)
		isBefore := func(row int) bool {
			value, at := values.at(row)
			order := w.Order[0].Compare(value[0], at, bound[0], boundAt)
			return order < 0 || order == 0 && end
		}
		// An edge nearly always moves forward, but month arithmetic can move it back: 30 January at
		// noon plus a month is later than 31 January at dawn plus a month.
		group := w.group[i]
		for edge = max(edge, group.from); edge > group.from && !isBefore(edge-1); {
			edge--
		}
		for edge < group.to && isBefore(edge) {
			edge++
		}
		return edge
	}
}

// slider aggregates frames that move forward, in constant time for each on average, with any aggregate that
// merges. A frame is split at a pivot. The rows after the pivot are added to back as they come. The rows
// before it are cut into blocks, counted from the pivot, so that few partial results are held however long the frame is.
type slider struct {
	back, scratch    aggregate.Accumulator // each uses one slot
	from, pivot, end int

	blocks [][]byte // for each block, the partial result of the rows between it and the pivot
	block  int      // the block that front describes, or -1
	front  [][]byte // for each row of that block, last row first, the partial result from it up to the pivot

	leading, trailing *pageReader
	some              *record.Batch
	slots             []int32
	merged            wire.List
	partial           []byte
}

const blockRows = 1024

func empty(a aggregate.Accumulator) {
	a.Resize(0)
	a.Resize(1)
}

// slide appends the aggregate of the rows from up to end.
func (s *slider) slide(from, end int, out *record.Vector) error {
	if from < s.from || from > s.pivot || end < s.end {
		if err := s.repivot(from, max(from, min(s.end, end))); err != nil {
			return err
		}
	}
	if err := s.add(s.back, s.leading, s.end, end); err != nil {
		return err
	}
	s.from, s.end = from, end
	if from == s.pivot {
		return s.back.Result(out, 0)
	}
	distance := s.pivot - 1 - from
	if distance/blockRows != s.block {
		if err := s.expand(distance/blockRows, distance%blockRows+1); err != nil {
			return err
		}
	}
	empty(s.scratch)
	s.partial = s.back.Append(s.partial[:0], 0)
	if err := s.merge(s.front[distance%blockRows], s.partial); err != nil {
		return err
	}
	return s.scratch.Result(out, 0)
}

func (s *slider) repivot(from, pivot int) error {
	empty(s.back)
	s.pivot, s.end, s.block, s.blocks = pivot, pivot, -1, append(s.blocks[:0], nil)
	for end := pivot; end-blockRows > from; end -= blockRows {
		partial, err := s.prepend(nil, end-blockRows, end, s.blocks[len(s.blocks)-1])
		if err != nil {
			return err
		}
		s.blocks = append(s.blocks, partial)
	}
	return nil
}

// expand fills front with the partial results of the last rows of a block.
func (s *slider) expand(block, rows int) (err error) {
	s.block, s.front = block, slices.Grow(s.front[:0], rows)[:rows]
	rest, end := s.blocks[block], s.pivot-block*blockRows
	for i := 0; i < rows && err == nil; i++ {
		s.front[i], err = s.prepend(s.front[i][:0], end-1-i, end-i, rest)
		rest = s.front[i]
	}
	return err
}

// prepend aggregates the rows from up to end, merges in the partial result rest of the rows after them, and appends the new partial result to dst.
func (s *slider) prepend(dst []byte, from, end int, rest []byte) ([]byte, error) {
	empty(s.scratch)
	err := s.add(s.scratch, s.trailing, from, end)
	if err == nil && len(rest) > 0 {
		err = s.merge(rest)
	}
	return s.scratch.Append(dst, 0), err
}

func (s *slider) add(to aggregate.Accumulator, args *pageReader, from, end int) error {
	for from < end {
		values, at := args.at(from)
		rows := min(end, args.to) - from
		s.some.Reset()
		for i, v := range s.some.Columns {
			v.AppendRange(values[i], at, at+rows)
		}
		s.slots = append(s.slots[:0], make([]int32, rows)...)
		if err := to.Add(s.slots, s.some.Columns); err != nil {
			return err
		}
		from += rows
	}
	return nil
}

func (s *slider) merge(partials ...[]byte) error {
	s.merged.Reset()
	for _, partial := range partials {
		s.merged.Append(partial)
	}
	return s.scratch.Merge(bothToFirst[:len(partials)], s.merged)
}

var bothToFirst [2]int32
