package exec

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/keys"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/windows"
)

// overTask computes window functions on a partition that has all the rows of its keys.
func overTask(n *plan.Over) task {
	columns := n.Input.Columns()
	var byKey []plan.Order
	for _, c := range n.Partition {
		byKey = append(byKey, plan.Order{Column: c})
	}
	return func(_ *rdd.Task, _ expr.Env, in partition, next push) error {
		all, err := gather(in, columns)
		if err != nil {
			return err
		}
		order := newOrdering(slices.Concat(byKey, n.Order), columns)
		w := &window{Over: n, columns: columns, rows: record.NewBatch(expr.Schema(columns))}
		w.rows.Take(all, order.sort(all))
		w.group, w.peers = runsOf(w.rows, newOrdering(byKey, columns)), runsOf(w.rows, order)
		out := &record.Batch{Len: all.Len, Columns: slices.Clone(w.rows.Columns)}
		for _, m := range n.Measures {
			v := record.NewVector(m.Out.T)
			if err := w.compute(m, v); err != nil {
				return fmt.Errorf("%s: %w", m.Out, err)
			}
			out.Columns = append(out.Columns, v)
		}
		return pushRows(out, n.Columns(), sequence(nil, 0, out.Len), next)
	}
}

// window is sorted rows, with the run of each one's group and of those that tie with it.
type window struct {
	*plan.Over
	columns      []*expr.Column
	rows         *record.Batch
	group, peers []run
}

type run struct{ from, to int32 }

func runsOf(b *record.Batch, o ordering) []run {
	runs, from := make([]run, b.Len), 0
	for row := 1; row <= b.Len; row++ {
		differs := func(at int32) bool { return keys.Compare(b.Columns[at], row-1, b.Columns[at], row) != 0 }
		if row == b.Len || slices.ContainsFunc(o.at, differs) {
			for r := (run{int32(from), int32(row)}); from < row; from++ {
				runs[from] = r
			}
		}
	}
	return runs
}

func (w *window) compute(m plan.Measure, out *record.Vector) error {
	args, _ := expr.NewEvaluator(m.Call.Args, w.columns, expr.Env{}).Eval(w.rows)
	if class, _ := function.ClassOf(m.Call.Name); class == function.Aggregate {
		return w.aggregate(m, args, out)
	}
	if isShift(m) {
		w.shift(args, m.Call.Name == "lag", out)
		return nil
	}
	if m.Call.Name == "session_window" {
		w.sessions(args[0].Ints, args[1].Ints, out)
		return nil
	}
	dense := int64(0)
	for row, group := range w.group {
		place, size := int64(row)-int64(group.from), int64(group.to-group.from)
		rank := int64(w.peers[row].from - group.from)
		switch m.Call.Name {
		case "row_number":
			out.Ints = append(out.Ints, place+1)
		case "rank":
			out.Ints = append(out.Ints, rank+1)
		case "dense_rank":
			if place == 0 {
				dense = 1
			} else if rank == place {
				dense++
			}
			out.Ints = append(out.Ints, dense)
		case "percent_rank":
			out.Floats = append(out.Floats, float64(rank)/float64(max(size-1, 1)))
		case "cume_dist":
			out.Floats = append(out.Floats, float64(w.peers[row].to-group.from)/float64(size))
		case "ntile":
			out.Ints = append(out.Ints, 1+tile(place, size, args[0].Ints[row]))
		}
	}
	return nil
}

// sessions gives each row its session. The rows are in the order of their times.
func (w *window) sessions(times, gaps []int64, out *record.Vector) {
	for from, to := 0, 1; from < len(times); from, to = to, to+1 {
		end := times[from] + gaps[from]
		for ; to < int(w.group[from].to) && times[to] <= end; to++ {
			end = max(end, times[to]+gaps[to])
		}
		for range to - from {
			function.AppendWindow(out, windows.Span{Start: times[from], End: end})
		}
	}
}

// shift computes lag, which looks back, and lead.
func (w *window) shift(args []*record.Vector, back bool, out *record.Vector) {
	values, counted := args[0], sequence(nil, 0, w.rows.Len)
	if ignoreNulls := len(args) > 3; ignoreNulls {
		counted = slices.DeleteFunc(counted, func(row int32) bool { return values.IsNull(int(row)) })
	}
	at := 0 // the first counted row that is not before this one
	for row, group := range w.group {
		if at < len(counted) && int(counted[at]) < row {
			at++
		}
		step, from := int(args[1].Ints[row]), -1
		if back {
			step = -step
		}
		if step > 0 && (at == len(counted) || int(counted[at]) > row) {
			step-- // that row is already one step on
		}
		if args[1].Ints[row] == 0 {
			from = row
		} else if 0 <= at+step && at+step < len(counted) {
			from = int(counted[at+step])
		}
		if int(group.from) <= from && from < int(group.to) {
			out.AppendRange(values, from, from+1)
		} else {
			out.AppendRange(args[2], row, row+1)
		}
	}
}

// tile deals rows out in order, with the longer tiles first.
func tile(place, rows, tiles int64) int64 {
	short, longer := rows/tiles, rows%tiles
	if place < longer*(short+1) {
		return place / (short + 1)
	}
	return (place - longer) / short
}

// edge returns the function that finds where a row's frame starts, or where it ends.
func (w *window) edge(b plan.Bound, byRows, end bool) func(row int) int {
	side := func(r run) int {
		if end {
			return int(r.to)
		}
		return int(r.from)
	}
	switch {
	case b.Unbounded:
		return func(row int) int { return side(w.group[row]) }
	case byRows:
		return func(row int) int {
			return min(max(side(run{int32(row), int32(row + 1)})+b.Rows, int(w.group[row].from)), int(w.group[row].to))
		}
	case b.Value == nil:
		return func(row int) int { return side(w.peers[row]) }
	}
	order := w.Order[0]
	values, bounds := w.rows.Columns[slices.Index(w.columns, b.Order)], w.rows.Columns[slices.Index(w.columns, b.Value)]
	var key, bound []byte
	return func(row int) int {
		group := w.group[row]
		bound = order.Append(bound[:0], bounds, row)
		return int(group.from) + sort.Search(int(group.to-group.from), func(i int) bool {
			key = order.Append(key[:0], values, int(group.from)+i)
			c := bytes.Compare(key, bound)
			return c > 0 || c == 0 && !end
		})
	}
}

func (w *window) aggregate(m plan.Measure, args []*record.Vector, out *record.Vector) error {
	start, end := w.edge(m.Frame.From, m.Frame.Rows, false), w.edge(m.Frame.To, m.Frame.Rows, true)
	s := &slider{back: newAccumulator(m), scratch: newAccumulator(m), args: &record.Batch{Columns: args}, some: new(record.Batch)}
	for _, v := range args {
		s.some.Columns = append(s.some.Columns, record.NewVector(v.Type))
	}
	empty(s.back)
	for row := range w.rows.Len {
		from := start(row)
		if err := s.slide(from, max(from, end(row)), out); err != nil {
			return err
		}
	}
	return nil
}

// slider aggregates frames that only move forward, in constant time for each on
// average, with any aggregate that merges. A frame is split at a pivot. The rows
// after the pivot are added to back as they come. For each row before it, front
// holds the partial result from that row up to the pivot.
type slider struct {
	back, scratch aggregate.Accumulator // each uses one slot
	front         [][]byte              // last row first
	merged        wire.List
	pivot, end    int

	args, some *record.Batch
	slots      []int32
	partials   [2][]byte
}

func empty(a aggregate.Accumulator) {
	a.Resize(0)
	a.Resize(1)
}

func (s *slider) add(to aggregate.Accumulator, from, end int) error {
	s.some.Reset()
	if err := appendRange(s.some, s.args, from, end); err != nil {
		return err
	}
	s.slots = append(s.slots[:0], make([]int32, end-from)...)
	return to.Add(s.slots, s.some.Columns)
}

func (s *slider) merge(partials [][]byte) error {
	s.merged.Reset()
	for _, partial := range partials {
		s.merged.Append(partial)
	}
	return s.scratch.Merge(bothToFirst[:len(partials)], s.merged)
}

var bothToFirst [2]int32

// slide appends the aggregate of the rows from up to end.
func (s *slider) slide(from, end int, out *record.Vector) error {
	if from > s.pivot || end < s.end {
		if err := s.repivot(from, max(from, min(s.end, end))); err != nil {
			return err
		}
	}
	if err := s.add(s.back, s.end, end); err != nil {
		return err
	}
	if s.end = end; from == s.pivot {
		return s.back.Result(out, 0)
	}
	empty(s.scratch)
	s.partials = [2][]byte{s.front[s.pivot-1-from], s.back.Append(s.partials[1][:0], 0)}
	if err := s.merge(s.partials[:]); err != nil {
		return err
	}
	return s.scratch.Result(out, 0)
}

func (s *slider) repivot(from, pivot int) error {
	empty(s.back)
	s.pivot, s.end = pivot, pivot
	for i := range pivot - from {
		empty(s.scratch)
		if err := s.add(s.scratch, pivot-1-i, pivot-i); err != nil {
			return err
		}
		if err := s.merge(s.front[max(i-1, 0):i]); err != nil {
			return err
		}
		if i == len(s.front) {
			s.front = append(s.front, nil)
		}
		s.front[i] = s.scratch.Append(s.front[i][:0], 0)
	}
	return nil
}
