package exec

import (
	"cmp"
	"slices"
	"sort"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// pages holds the sorted rows of window functions, which can be read anywhere once they are sealed. A page is a
// batch, with one more column that says how each row ties with the one before. Pages beyond the task's allowance are on the disk.
type pages struct {
	columns       []*expr.Column
	schema        record.Schema // with the column of ties
	order         ordering
	partitionKeys int

	index []page
	rows  int
	last  *record.Batch // the last row that was added
	room  int           // in memory, in bytes

	disk    *shuffle.Output // with a partition for each page
	encoded []byte
	recent  []int // the pages from the disk that are in memory for now
	err     error // the first failure to read a page from the disk
}

// How a row ties with the one before.
const (
	startsGroup = iota
	startsPeers
	isPeer
)

type page struct {
	first int           // the number of its first row
	rows  *record.Batch // nil while it is only on the disk
	// groupEnd and peersEnd are the rows at which the group and the peers of the page's last row end. Until seal computes them,
	// they hold the first row in this page that starts a group, or a set of peers, or 0 if none does.
	groupEnd, peersEnd int
}

func newPages(t *rdd.Task, n *plan.Over) *pages {
	columns := n.Input.Columns()
	return &pages{
		columns: columns, schema: append(expr.Schema(columns), record.Field{Type: record.Type{Kind: record.TinyInt}}),
		order: newOrdering(orderOf(n), columns), partitionKeys: len(n.Partition),
		last: record.NewBatch(expr.Schema(columns)), room: allowanceOf(t), disk: shuffle.NewOutput(0, nil, &t.Memory().Scratch),
	}
}

func (p *pages) count() int { return len(p.index) }
func (p *pages) free()      { p.disk.Free() }

func (p *pages) add(b *record.Batch) error {
	added, ties := page{first: p.rows}, record.NewVector(p.schema[len(p.columns)].Type)
	ties.Ints = make([]int64, b.Len)
	for row := b.Len - 1; row >= 0 && p.rows+row > 0; row-- {
		ties.Ints[row] = p.tie(b, row)
		if ties.Ints[row] <= startsPeers {
			added.peersEnd = p.rows + row
		}
		if ties.Ints[row] == startsGroup {
			added.groupEnd = p.rows + row
		}
	}
	rows := &record.Batch{Len: b.Len, Columns: append(slices.Clip(b.Columns), ties)}
	p.room -= rows.Size()
	if p.room >= 0 {
		added.rows = rows.Clone()
	} else {
		p.encoded = record.AppendBatch(p.encoded[:0], rows)
		p.disk.Add(len(p.index), p.encoded)
	}
	p.index, p.rows = append(p.index, added), p.rows+b.Len
	p.last.Reset()
	return appendRange(p.last, b, b.Len-1, b.Len)
}

func (p *pages) tie(b *record.Batch, row int) int64 {
	before, at := b, row-1
	if row == 0 {
		before, at = p.last, 0
	}
	switch order, tied := p.order.compare(before, at, b, row); {
	case order == 0:
		return isPeer
	case tied < p.partitionKeys:
		return startsGroup
	}
	return startsPeers
}

func (p *pages) seal() error {
	groupEnd, peersEnd := p.rows, p.rows
	for i, starts := range slices.Backward(p.index) {
		p.index[i].groupEnd, p.index[i].peersEnd = groupEnd, peersEnd
		groupEnd, peersEnd = cmp.Or(starts.groupEnd, groupEnd), cmp.Or(starts.peersEnd, peersEnd)
	}
	return p.disk.Seal()
}

func (p *pages) end(page int) int {
	if page+1 < len(p.index) {
		return p.index[page+1].first
	}
	return p.rows
}

// load returns a page, which never changes. If it cannot be read, its rows are null and p has an error.
func (p *pages) load(page int) *record.Batch {
	const mostRecent = 8
	if p.index[page].rows != nil {
		return p.index[page].rows
	}
	rows := record.NewBatch(p.schema)
	for frame, err := range p.disk.Frames(page) {
		if err == nil {
			_, err = record.DecodeBatch(rows, frame)
		}
		p.err = cmp.Or(p.err, err)
	}
	for rows.Len < p.end(page)-p.index[page].first {
		appendNulls(rows)
	}
	if len(p.recent) == mostRecent {
		p.index[p.recent[0]].rows, p.recent = nil, slices.Delete(p.recent, 0, 1)
	}
	p.index[page].rows, p.recent = rows, append(p.recent, page)
	return rows
}

// pageReader reads columns and constants at any row. It is fastest near the row that it read last.
type pageReader struct {
	pages     *pages
	evaluator *expr.Evaluator
	values    []*record.Vector
	from, to  int // the rows of the page that values belong to
}

func (p *pages) reader(exprs ...expr.Expr) *pageReader {
	return &pageReader{pages: p, evaluator: expr.NewEvaluator(exprs, p.columns, expr.Env{})}
}

// at returns a vector for each expression, and the index of row in those vectors.
func (r *pageReader) at(row int) (values []*record.Vector, at int) {
	if row < r.from || row >= r.to {
		r.turnTo(row)
	}
	return r.values, row - r.from
}

func (r *pageReader) turnTo(row int) {
	p := r.pages
	page := sort.Search(len(p.index), func(page int) bool { return row < p.end(page) })
	rows := p.load(page)
	r.values, _ = r.evaluator.Eval(&record.Batch{Len: rows.Len, Columns: rows.Columns[:len(p.columns)]}) // they cannot fail
	r.from, r.to = p.index[page].first, p.end(page)
}

func (r *pageReader) int(column, row int) int64 {
	values, at := r.at(row)
	return values[column].Ints[at]
}

func (r *pageReader) isNull(column, row int) bool {
	values, at := r.at(row)
	return values[column].IsNull(at)
}
