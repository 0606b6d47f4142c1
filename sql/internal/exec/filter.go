package exec

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// filter tries each part of a chain of ANDs on just the rows that the earlier parts let through.
func filter(n *plan.Filter) operator {
	input, output := n.Input.Columns(), n.Columns()
	conditions := expr.Conjuncts(n.Condition)
	if expr.IsRandom(n.Condition) { // the parts may share one draw, as those of BETWEEN do
		conditions = []expr.Expr{n.Condition}
	}
	return func(env expr.Env, next push) push {
		predicates := make([]predicate, len(conditions))
		for i, e := range conditions {
			predicates[i] = newPredicate(e, input, env)
		}
		out := newPicker(output, input)
		var every record.Sequence
		return func(b *record.Batch) (err error) {
			rows := every.First(b.Len)
			for i := 0; i < len(predicates) && len(rows) > 0; i++ {
				rows, err = predicates[i].passing(b, rows)
				if err != nil {
					return err
				}
			}
			return next(out.pick(b, rows))
		}
	}
}

// predicate evaluates one condition of a filter, in one task.
type predicate struct {
	condition *expr.Evaluator
	operands  *picker
	passed    []int32

	// only is the index of the single column that the condition reads, or -1. If that column is dictionary-encoded, the
	// condition is evaluated once for each entry of the dictionary, and verdicts holds the results.
	only     int
	words    *record.Vector
	verdicts []uint8
}

func newPredicate(e expr.Expr, input []*expr.Column, env expr.Env) predicate {
	operands := expr.Columns(e)
	p := predicate{condition: expr.NewEvaluator([]expr.Expr{e}, operands, env), operands: newPicker(operands, input), only: -1}
	if len(operands) == 1 && !expr.CanFail(e) && !expr.IsRandom(e) {
		p.only = slices.Index(input, operands[0])
	}
	return p
}

// passing returns the given rows of b that meet the condition.
func (p *predicate) passing(b *record.Batch, rows []int32) ([]int32, error) {
	if p.only >= 0 {
		if v := b.Columns[p.only]; v.Words != nil && (v.Words == p.words || v.Words.Len() <= len(rows)) {
			return p.passingByCodes(v, rows), nil
		}
	}
	values, failures, fewer := p.condition.EvalOrDivide(p.operands.pick(&record.Batch{Len: b.Len, Columns: b.Columns}, rows))
	if fewer > 0 {
		return p.passingInParts(b, rows, fewer)
	}
	for _, f := range failures {
		if err := b.Origin.RejectOrFail(int(rows[f.Row]), record.Failed, f.Err); err != nil {
			return nil, err
		}
	}
	p.passed = trueRows(p.passed, values[0])
	if len(failures) > 0 {
		p.passed = slices.DeleteFunc(p.passed, func(at int32) bool {
			_, failed := slices.BinarySearchFunc(failures, int(at), func(f expr.Failure, row int) int { return cmp.Compare(f.Row, row) })
			return failed
		})
	}
	if len(rows) < b.Len {
		for i, at := range p.passed {
			p.passed[i] = rows[at]
		}
	}
	return p.passed, nil
}

func (p *predicate) passingInParts(b *record.Batch, rows []int32, most int) (passed []int32, _ error) {
	for part := range slices.Chunk(rows, most) {
		kept, err := p.passing(b, part)
		if err != nil {
			return nil, err
		}
		passed = append(passed, kept...)
	}
	return passed, nil
}

func (p *predicate) passingByCodes(v *record.Vector, rows []int32) []int32 {
	if v.Words != p.words {
		values, _ := p.condition.Eval(&record.Batch{Len: v.Words.Len(), Columns: []*record.Vector{v.Words}})
		p.words, p.verdicts, p.passed = v.Words, make([]uint8, v.Words.Len()), trueRows(p.passed, values[0])
		for _, word := range p.passed {
			p.verdicts[word] = 1
		}
	}
	p.passed = slices.Grow(p.passed[:0], len(rows))
	passed, verdicts, codes, n := p.passed[:len(rows)], p.verdicts, v.Codes, 0
	for _, row := range rows {
		passed[n] = row
		n += int(verdicts[codes[row]])
	}
	return passed[:n]
}
