package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// hashJoin holds the right side of a join in a table, and looks up each row of the left.
type hashJoin struct {
	*plan.Join          // of any kind but Right
	leftKeys, rightKeys []expr.Expr
	nullsMatch          []bool
	rest                expr.Expr // nil if the keys are the whole condition

	nearest   plan.Nearest // of an as-of join
	leftValue int          // the index of nearest.Left among the left side's columns
}

// flipped returns an equivalent join with the left and right sides swapped.
func flipped(n *plan.Join) *plan.Join {
	f := *n
	f.Left, f.Right, f.Keep = n.Right, n.Left, append(plan.Keep{}, n.Columns()...)
	if n.Kind == syntax.Right {
		f.Kind = syntax.Left
	}
	return &f
}

func newHashJoin(n *plan.Join) *hashJoin {
	j, split := &hashJoin{Join: n}, plan.JoinKeys(n)
	for _, pair := range split.Pairs {
		j.leftKeys, j.rightKeys = append(j.leftKeys, pair.Left), append(j.rightKeys, pair.Right)
		j.nullsMatch = append(j.nullsMatch, pair.NullsMatch)
	}
	if n.Kind == plan.AsOf {
		j.nearest = plan.NearestOf(n)
		j.leftValue = slices.Index(n.Left.Columns(), j.nearest.Left)
	} else if split.Rest != nil {
		j.rest = function.And(split.Rest...)
	}
	return j
}

// keyer computes and encodes the key of each row.
type keyer struct {
	*computer
	encoded *record.Vector
	values  []*record.Vector
}

func newKeyer(exprs []expr.Expr, input []*expr.Column, env expr.Env) *keyer {
	return &keyer{computer: newComputer(exprs, input, env), encoded: record.NewVector(record.Type{Kind: record.Binary})}
}

// keys returns b without the rows whose keys failed to compute, and a binary vector of the encoded keys.
func (k *keyer) keys(b *record.Batch) (_ *record.Batch, _ *record.Vector, err error) {
	b, k.values, err = k.compute(b)
	if err != nil {
		return nil, nil, err
	}
	keys.Encode(k.encoded, k.values, b.Len)
	return b, k.encoded, nil
}

// joinTable is the right side of a join. Once built it is only read, by any number of tasks.
type joinTable struct {
	rows  *record.Batch // ends in an extra row of nulls, which an outer join pairs with unmatched rows
	keys  keys.Numbers
	first []int32 // for each key, its first row, or -1
	next  []int32 // for each row, the next with its key, or -1

	widest int // about how many bytes a row may take

	versions *versions // of an as-of join
}

// maxJoinKeys is within what a keys.Numbers holds.
const maxJoinKeys = 16_000_000

var errManyKeys = errors.New("a table that is joined to a stream has more than the limit of 16 million keys")

func (t *joinTable) nullRow() int32 { return int32(len(t.next)) }

func (j *hashJoin) build(right partition) (*joinTable, error) {
	rows, err := gather(right, j.Right.Columns())
	if err != nil {
		return nil, err
	}
	return j.index(rows)
}

// index makes a table of the right side's rows, and adds its row of nulls to them.
func (j *hashJoin) index(rows *record.Batch) (*joinTable, error) {
	columns := j.Right.Columns()
	_, key, err := newComputer(j.rightKeys, columns, expr.Env{}).compute(rows)
	if err != nil {
		return nil, err
	}
	t := &joinTable{rows: rows, next: make([]int32, rows.Len)}
	numbers, count := t.keys.AddAll(key, rows.Len, maxJoinKeys)
	if count > maxJoinKeys {
		return nil, errManyKeys
	}
	t.first = slices.Repeat([]int32{-1}, count)
	hasNulls := slices.ContainsFunc(key, func(v *record.Vector) bool { return len(v.Nulls) > 0 })
	for row, id := range slices.Backward(numbers) {
		t.next[row] = t.first[id]
		if !hasNulls || !j.matchesNothing(key, row) {
			t.first[id] = int32(row)
		}
	}
	if j.Kind == plan.AsOf {
		t.versions = newVersions(t, slices.Index(columns, j.nearest.Right), j.nearest.Forward)
	}
	for _, v := range rows.Columns {
		t.widest += v.Widest()
	}
	appendNulls(rows)
	return t, nil
}

func (j *hashJoin) matchesNothing(key []*record.Vector, row int) bool {
	for i, v := range key {
		if v.IsNull(row) && !j.nullsMatch[i] {
			return true
		}
	}
	return false
}

func (j *hashJoin) prober(table *joinTable, env expr.Env, next push) *prober {
	l, r := j.Left.Columns(), j.Right.Columns()
	p := &prober{hashJoin: j, table: table, next: next, left: newComputer(j.leftKeys, l, env)}
	switch j.Kind {
	case syntax.Semi, syntax.Anti, plan.Mark:
		p.out, p.marks = newPicker(j.Columns(), l, []*expr.Column{j.Matched}), []*record.Vector{record.NewVector(expr.True.Type())}
	case syntax.Full:
		p.used = make([]bool, table.nullRow())
		fallthrough
	default:
		p.out = newPicker(j.Columns(), l, r)
	}
	if j.rest != nil {
		read := expr.Columns(j.rest)
		p.candidates, p.test = newPicker(read, l, r), expr.NewEvaluator([]expr.Expr{j.rest}, read, env)
	}
	return p
}

func (p *prober) run(left partition) error {
	if err := left.Each(p.probe); err != nil {
		return err
	}
	return p.pushUnused()
}

type prober struct {
	*hashJoin
	table *joinTable
	left  *computer
	next  push

	cursor keys.Cursor

	candidates *picker
	test       *expr.Evaluator
	passed     []int32

	lefts, rights []int32 // pairs of rows
	outcomes      []outcome
	used          []bool           // in a full join, the right rows that have had a match
	marks         []*record.Vector // set in the joins that ask only whether there is a match
	out           *picker
	missed        int64 // left rows that had no match
}

// An outcome is what has become of a left row so far.
type outcome uint8

const (
	unmatched outcome = iota
	matched
	rejected
)

func (p *prober) probe(b *record.Batch) error {
	b, err := p.match(b, append(p.outcomes[:0], make([]outcome, b.Len)...))
	if err != nil {
		return err
	}
	return p.conclude(b)
}

// match passes on the pairs that the rows of b make, and updates their outcomes. It returns b without the rows whose keys failed to compute.
func (p *prober) match(b *record.Batch, outcomes []outcome) (*record.Batch, error) {
	b, key, err := p.left.compute(b)
	if err != nil {
		return nil, err
	}
	p.outcomes = outcomes[:b.Len]
	t, onlyWhether := p.table, p.marks != nil
	firsts := p.firstMatches(b, key)
	unique := len(t.first) == len(t.next) || p.Kind == plan.AsOf // each key has one match, so t.next need not be read
	width := t.widest
	for i := 0; i < len(b.Columns) && !unique; i++ {
		width += b.Columns[i].Widest()
	}
	mostPairs := 2 * rowsWithin(record.BatchBytes, width)
	for row := range int32(b.Len) {
		if firsts[row] < 0 {
			continue
		}
		if onlyWhether && p.test == nil {
			p.outcomes[row] = matched
			continue
		}
		for other := firsts[row]; other >= 0; other = t.next[other] {
			if len(p.lefts) == mostPairs {
				if err := p.testPairs(b); err != nil {
					return nil, err
				}
				if onlyWhether && p.outcomes[row] != unmatched {
					break
				}
			}
			p.lefts, p.rights = append(p.lefts, row), append(p.rights, other)
			if unique {
				break
			}
		}
	}
	return b, p.testPairs(b)
}

// firstMatches returns the first matching row of the table, or -1, for each row of b. It is
// a separate loop so that the processor overlaps the cache misses.
func (p *prober) firstMatches(b *record.Batch, key []*record.Vector) []int32 {
	t := p.table
	found := t.keys.Find(&p.cursor, key, b.Len)
	if p.Kind == plan.AsOf {
		t.versions.find(found, b.Columns[p.leftValue], p.nearest.Strict)
		return found
	}
	for row, id := range found {
		found[row] = -1
		if id >= 0 && int(id) < len(t.first) {
			found[row] = t.first[id]
		}
	}
	return found
}

// testPairs applies the rest of the condition to the pairs found so far, and passes on those that match.
func (p *prober) testPairs(b *record.Batch) error {
	if p.test != nil {
		values, failures := p.test.Eval(p.pairs(p.candidates, b))
		for _, f := range failures {
			if err := p.reject(b, p.lefts[f.Row], f.Err); err != nil {
				return err
			}
		}
		p.keep(trueRows(p.passed, values[0]))
	}
	for _, row := range p.lefts {
		if p.outcomes[row] == unmatched {
			p.outcomes[row] = matched
		} else if p.Kind == plan.Single {
			if err := p.reject(b, row, errManyRows); err != nil {
				return err
			}
		}
	}
	if p.Kind == plan.Single {
		p.keep(sequence(p.passed, 0, len(p.lefts)))
	}
	if p.used != nil {
		for _, row := range p.rights {
			p.used[row] = true
		}
	}
	if p.marks != nil {
		p.lefts, p.rights = p.lefts[:0], p.rights[:0]
	}
	return p.pushPairs(b)
}

// keep narrows lefts and rights to the given pairs, less any whose left row was rejected.
func (p *prober) keep(pairs []int32) {
	p.passed = slices.DeleteFunc(pairs, func(i int32) bool { return p.outcomes[p.lefts[i]] == rejected })
	p.lefts, p.rights = record.Gather(p.lefts[:0], p.lefts, p.passed), record.Gather(p.rights[:0], p.rights, p.passed)
}

func (p *prober) reject(b *record.Batch, row int32, err error) error {
	if p.outcomes[row] == rejected {
		return nil
	}
	p.outcomes[row] = rejected
	return b.Origin.RejectOrFail(int(row), record.Failed, err)
}

func (p *prober) pairs(into *picker, b *record.Batch) *record.Batch {
	into.take(0, b.Columns, p.lefts)
	into.take(1, p.table.rows.Columns, p.rights)
	return into.finish(b, p.lefts)
}

func (p *prober) pushPairs(b *record.Batch) error {
	if len(p.lefts) == 0 {
		return nil
	}
	out := p.pairs(p.out, b)
	p.lefts, p.rights = p.lefts[:0], p.rights[:0]
	return p.next(out)
}

// conclude passes on the rows that depend on whether a left row had any match.
func (p *prober) conclude(b *record.Batch) error {
	for _, o := range p.outcomes {
		if o == unmatched {
			p.missed++
		}
	}
	if p.Kind == syntax.Inner {
		return nil
	}
	wanted := unmatched
	if p.Kind == syntax.Semi {
		wanted = matched
	}
	for row, o := range p.outcomes {
		if o == wanted || p.Kind == plan.Mark && o == matched {
			p.lefts, p.rights = append(p.lefts, int32(row)), append(p.rights, p.table.nullRow())
		}
	}
	if p.marks == nil {
		return p.pushPairs(b)
	}
	marks := p.marks[0]
	marks.Reset()
	for _, row := range p.lefts {
		marks.Ints = append(marks.Ints, int64(p.outcomes[row]))
	}
	p.out.borrow(1, p.marks)
	out := p.out.pick(b, p.lefts)
	p.lefts, p.rights = p.lefts[:0], p.rights[:0]
	return p.next(out)
}

// pushUnused ends a full join with the right rows that had no match.
func (p *prober) pushUnused() error {
	nulls := record.NewBatch(expr.Schema(p.Left.Columns()))
	appendNulls(nulls)
	for row, used := range p.used {
		if !used {
			p.lefts, p.rights = append(p.lefts, 0), append(p.rights, int32(row))
		}
		if len(p.lefts) == record.BatchRows {
			if err := p.pushPairs(nulls); err != nil {
				return err
			}
		}
	}
	return p.pushPairs(nulls)
}
