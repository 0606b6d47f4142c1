package exec

import (
	"context"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/windows"
)

// overAll computes the window functions of a batch query.
func (q *Query) overAll(ctx context.Context, n *plan.Over, in *Rows) (*Rows, error) {
	switch {
	case n.Top > 0 || q.isFew(n.Input, in):
		return q.over(n, in, q.partitions), nil
	case len(n.Partition) > 0 || len(n.Order) == 0:
		return q.coalesce(q.over(n, in, q.partitionsFor(q.sizes.Bytes(n.Input)+sortBytesPerRow*q.sizes.Rows(n.Input)))), nil
	}
	sorted, err := q.sort(ctx, &plan.Sort{Input: n.Input, Order: n.Order, Top: plan.Unlimited}, in)
	if err != nil {
		return nil, err
	}
	return q.transform(rdd.Coalesce(sorted, 1), plan.Describe(n), overTask(n)), nil
}

// over shuffles the rows into the given number of partitions, and computes window functions in each.
func (q *Query) over(n *plan.Over, in *Rows, partitions int) *Rows {
	name, columns := plan.Describe(n), n.Input.Columns()
	if n.Top > 0 {
		in = q.transform(in, name, partialTopN(n).task)
	}
	in = exchange(in, columns, expr.Of(n.Partition), partitions)
	if order := orderOf(n); len(order) > 0 {
		in = q.transform(in, "Sort", sortTask(order, columns))
	}
	return q.transform(in, name, overTask(n))
}

// orderOf returns the order in which window functions take their rows.
func orderOf(n *plan.Over) (order []plan.Order) {
	for _, c := range n.Partition {
		order = append(order, plan.Order{Column: c})
	}
	return append(order, n.Order...)
}

// overTask computes window functions, a page at a time, on a sorted partition that has all the rows of its keys.
func overTask(n *plan.Over) task {
	return func(t *rdd.Task, _ expr.Env, in partition, next push) error {
		w := &window{Over: n, pages: newPages(t, n)}
		defer w.pages.free()
		err := in.Each(w.pages.add)
		if err == nil {
			err = w.pages.seal()
		}
		for _, m := range n.Measures {
			w.functions, w.results = append(w.functions, w.function(m)), append(w.results, record.NewVector(m.Out.T))
		}
		for page := 0; page < w.pages.count() && err == nil; page++ {
			err = w.pushPage(page, next)
		}
		return err
	}
}

// pushPage passes on a page's rows with their results, in several batches if the results are large.
func (w *window) pushPage(page int, next push) error {
	columns := w.pages.columns
	rows := w.turnTo(page)
	rows = &record.Batch{Len: rows.Len, Columns: rows.Columns[:len(columns)]}
	for from := 0; from < rows.Len; {
		to, err := w.computeFrom(from)
		if err != nil {
			return err
		}
		part := rows
		if to-from < rows.Len {
			part = newPicker(columns, columns).pick(rows, sequence(nil, from, to))
		}
		if err := next(&record.Batch{Len: part.Len, Columns: slices.Concat(part.Columns, w.results)}); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// computeFrom computes the results for the page's rows, starting at from, until they fill a batch. It returns the first row that it did not compute.
func (w *window) computeFrom(from int) (to int, _ error) {
	step := len(w.group) - from
	for _, v := range w.results {
		v.Reset()
		if v.Layout >= record.InBytes { // one large value may be the result of every row
			step = 1
		}
	}
	results := record.Batch{Columns: w.results}
	for to = from; to < len(w.group) && results.Size() < record.BatchBytes; to += step {
		for i, compute := range w.functions {
			if err := compute(w.results[i], to, to+step); err != nil {
				return 0, measureError(w.Measures[i], "", err)
			}
		}
	}
	return to, w.pages.err
}

// window computes window functions on one page of sorted rows at a time. For each row of the page, group has the range
// of rows in its PARTITION BY group, and peers has the range of rows that tie with it in ORDER BY.
type window struct {
	*plan.Over
	pages        *pages
	first        int // the number of the page's first row
	group, peers []run

	functions []windowFunction // for each measure
	results   []*record.Vector
}

type run struct{ from, to int }

func (w *window) turnTo(page int) *record.Batch {
	rows, about := w.pages.load(page), w.pages.index[page]
	w.first = about.first
	ties := rows.Columns[len(w.pages.columns)].Ints
	w.group = w.runsOf(w.group, ties, startsGroup, about.groupEnd)
	w.peers = w.runsOf(w.peers, ties, startsPeers, about.peersEnd)
	return rows
}

// runsOf overwrites runs, which are the previous page's, with the range of each row of this page. A range begins at each row
// whose tie is at most starts. The last range, which may go on into later pages, stops at end.
func (w *window) runsOf(runs []run, ties []int64, starts int64, end int) []run {
	from := 0
	if len(runs) > 0 {
		from = runs[len(runs)-1].from
	}
	runs = slices.Grow(runs[:0], len(ties))[:len(ties)]
	for i, tie := range ties {
		if tie <= starts {
			from = w.first + i
		}
		runs[i].from = from
	}
	for i, tie := range slices.Backward(ties) {
		runs[i].to = end
		if tie <= starts {
			end = w.first + i
		}
	}
	return runs
}

// A windowFunction appends its results for the rows of the window's page from up to to. It is called for all rows in turn.
type windowFunction func(out *record.Vector, from, to int) error

func (w *window) function(m plan.Measure) windowFunction {
	class, _ := function.ClassOf(m.Call.Name)
	switch {
	case class == function.Aggregate:
		return w.aggregate(m)
	case isShift(m):
		return w.shift(m)
	case m.Call.Name == "session_window":
		return w.sessions(m)
	}
	return w.ranks(m)
}

func (w *window) ranks(m plan.Measure) windowFunction {
	args, dense := w.pages.reader(m.Call.Args...), int64(0)
	return func(out *record.Vector, from, to int) error {
		for i := from; i < to; i++ {
			group := w.group[i]
			place, size := int64(w.first+i-group.from), int64(group.to-group.from)
			rank := int64(w.peers[i].from - group.from)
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
				out.Floats = append(out.Floats, float64(w.peers[i].to-group.from)/float64(size))
			case "ntile":
				out.Ints = append(out.Ints, 1+tile(place, size, args.int(0, w.first+i)))
			}
		}
		return nil
	}
}

// tile returns the ntile, from 0, of the row at a place. If the tiles cannot be equal, the first ones get one row more.
func tile(place, rows, tiles int64) int64 {
	short, longer := rows/tiles, rows%tiles
	if place < longer*(short+1) {
		return place / (short + 1)
	}
	return (place - longer) / short
}

// sessions gives each row its session. The rows are in the order of their times.
func (w *window) sessions(m plan.Measure) windowFunction {
	const time, gap = 0, 1
	args, next := w.pages.reader(m.Call.Args...), 0 // the first row after the session
	var session windows.Span
	return func(out *record.Vector, from, to int) error {
		for i := from; i < to; i++ {
			group := w.group[i]
			if w.first+i == next {
				session.Start = args.int(time, next)
				session.End = session.Start + args.int(gap, next)
				for next++; next < group.to && args.int(time, next) <= session.End; next++ {
					session.End = max(session.End, args.int(time, next)+args.int(gap, next))
				}
			}
			function.AppendWindow(out, session)
		}
		return nil
	}
}

// shift computes lag, which looks back, and lead.
func (w *window) shift(m plan.Measure) windowFunction {
	const value, offset, fallback = 0, 1, 2
	own, other := w.pages.reader(m.Call.Args...), w.pages.reader(m.Call.Args[value])
	find := func(row, steps int) int { return row + steps }
	if ignoreNulls := len(m.Call.Args) > 3; ignoreNulls {
		find = w.stepOverNulls(m.Call.Args[value])
	}
	return func(out *record.Vector, from, to int) error {
		for i := from; i < to; i++ {
			group := w.group[i]
			steps := int(own.int(offset, w.first+i))
			if m.Call.Name == "lag" {
				steps = -steps
			}
			if found := find(w.first+i, steps); group.from <= found && found < group.to {
				values, at := other.at(found)
				out.AppendRange(values[value], at, at+1)
			} else {
				values, at := own.at(w.first + i)
				out.AppendRange(values[fallback], at, at+1)
			}
		}
		return nil
	}
}

// stepOverNulls returns a function that finds the row which is steps non-null values away from a row, for
// IGNORE NULLS. The function must be given each row in turn, and always the same steps.
func (w *window) stepOverNulls(of expr.Expr) func(row, steps int) int {
	own, other := w.pages.reader(of), w.pages.reader(of)
	passed := 0             // values in the rows that have been given
	found, counted := -1, 0 // a row, and the values up to and including it
	return func(row, steps int) int {
		wanted := passed + steps + 1 // counted from 1
		if !own.isNull(0, row) {
			passed++
		}
		if steps > 0 {
			wanted = passed + steps
		}
		if steps == 0 {
			return row
		}
		for counted < wanted && found < w.pages.rows {
			found++
			if found < w.pages.rows && !other.isNull(0, found) {
				counted++
			}
		}
		return found
	}
}
