package expr

import (
	"slices"

	"github.com/streamd/streamd/record"
)

// Lambda is a function that a call applies to the elements of its arguments.
//
// Its body reads no columns. Each value that the body captures becomes an extra argument of the call, and an extra parameter
// of the lambda. So planning can rewrite, prune and fold a call with a lambda as it does any other call.
type Lambda struct {
	Params   []*Parameter // those that the query declares, and then one for each of Captures
	Captures []int        // positions among the call's arguments
	Body     Expr
}

// Parameter stands in the body of a lambda for one of the values that it is applied to.
type Parameter struct {
	Name     string
	T        record.Type
	Position int // in the lambda's Params
}

// Type returns the parameter's type.
func (p *Parameter) Type() record.Type { return p.T }
func (p *Parameter) String() string    { return p.Name }

// Declared returns how many parameters the query declares.
func (l *Lambda) Declared() int { return len(l.Params) - len(l.Captures) }

func (l *Lambda) equal(other *Lambda) bool {
	return slices.Equal(l.Captures, other.Captures) && Equal(l.Body, other.Body)
}

// AddLambda adds a lambda to a call that is being built. In body, the columns in params stand for the lambda's parameters.
func (c *Call) AddLambda(params []*Column, body Expr) {
	l := new(Lambda)
	for i, p := range params {
		l.Params = append(l.Params, &Parameter{p.Name, p.T, i})
	}
	isParam := func(e Expr) bool { return slices.ContainsFunc(params, func(p *Column) bool { return p == e }) }
	rebuilt := map[Expr]Expr{} // so that shared parts stay shared
	var enclose func(Expr) Expr
	enclose = func(e Expr) Expr {
		if rebuilt[e] != nil {
			return rebuilt[e]
		}
		_, isLiteral := e.(*Literal)
		switch {
		case isParam(e):
			rebuilt[e] = l.Params[slices.Index(params, e.(*Column))]
		case isLiteral || Any(e, isParam) || CanFail(e) && !isConstant(e) || IsRandom(e):
			rebuilt[e] = MapArgs(e, enclose)
		default: // the same for all elements, so it is computed once for the row
			p := &Parameter{Name: e.String(), T: e.Type(), Position: len(l.Params)}
			l.Params, l.Captures, c.Args = append(l.Params, p), append(l.Captures, len(c.Args)), append(c.Args, e)
			rebuilt[e] = p
		}
		return rebuilt[e]
	}
	l.Body = enclose(body)
	c.Lambdas = append(c.Lambdas, l)
	if IsRandom(body) {
		c.Traits |= Random
	}
}

func isConstant(e Expr) bool {
	_, err := Constant(e)
	return err == nil
}

// Applier applies one of a call's lambdas in one task, to a batch of entries at a time.
type Applier struct {
	frame     *Frame
	lambda    *Lambda
	evaluator *Evaluator
	input     record.Batch
	rows      []applied // one for each of the frame's
}

type applied struct {
	bytes    int // of the results
	err      error
	failedAt int // the entry
}

func newApplier(f *Frame, l *Lambda) *Applier {
	a, env := &Applier{frame: f, lambda: l}, f.Env
	for _, p := range l.Params {
		a.input.Columns = append(a.input.Columns, record.NewVector(p.T))
	}
	env.Seed = env.Seed*31 + uint64(f.Site<<8+len(f.appliers)+1)
	a.evaluator = newEvaluator([]Expr{l.Body}, l.Params, env)
	return a
}

// Applier returns the applier of one of the call's lambdas.
func (f *Frame) Applier(lambda int) *Applier { return f.appliers[lambda] }

// Forgive clears a row's failure if it came at an entry after the one that decided the result, as in exists.
func (a *Applier) Forgive(row, decidedAt int) {
	if a.rows[row].failedAt > decidedAt {
		a.rows[row].err = nil
	}
}

// Discard says that the results so far of these rows are no longer kept, so they do not count toward the limit on a value's size.
func (a *Applier) Discard(rows []int32) {
	for _, row := range rows {
		a.rows[row].bytes = 0
	}
}

// Apply appends the lambda's result for each entry to out. Entry i belongs to row rows[i] of the frame, and its
// parameters are row i of params, of which the lambda may declare fewer. Where it fails, that row of the frame fails.
func (a *Applier) Apply(out *record.Vector, rows []int32, params ...*record.Vector) {
	declared := a.lambda.Declared()
	most := record.BatchRows
	for from := 0; from < len(rows); {
		if a.rows[rows[from]].err != nil || a.frame.fewer > 0 {
			out.AppendNull()
			from++
			continue
		}
		to := from + a.chunk(rows[from:min(from+most, len(rows))])
		a.input.Reset()
		a.input.Len = to - from
		for i, v := range a.input.Columns {
			if i < declared {
				v.AppendRange(params[i], from, to)
			} else {
				v.AppendRows(a.frame.Args[a.lambda.Captures[i-declared]], rows[from:to])
			}
		}
		results, failures, fewer := a.evaluator.EvalOrDivide(&a.input)
		if fewer > 0 {
			most = fewer
			continue
		}
		for _, failure := range failures {
			a.fail(rows[from+failure.Row], from+failure.Row, failure.Err)
		}
		a.keep(out, results[0], from, rows[from:to])
		from, most = to, min(most+most/8+1, record.BatchRows)
	}
}

// chunk returns how many of the entries to compute together. Each gets a copy of what the lambda captures, which may be large.
func (a *Applier) chunk(rows []int32) int {
	for _, arg := range a.lambda.Captures {
		v, spent := a.frame.Args[arg], 0
		for i := 0; i < len(rows) && v.Layout >= record.InBytes; i++ {
			spent += v.SizeOf(int(rows[i]), int(rows[i])+1)
			if spent > record.BatchBytes {
				rows = rows[:i+1]
			}
		}
	}
	return len(rows)
}

// keep appends the results of the entries from first on to out, as far as the limits on size allow.
func (a *Applier) keep(out, results *record.Vector, first int, rows []int32) {
	if results.Layout < record.InBytes {
		out.AppendRange(results, 0, len(rows))
		return
	}
	for from, to := 0, 0; from < len(rows); from = to {
		row := rows[from]
		for to < len(rows) && rows[to] == row {
			to++
		}
		bytes := results.SizeOf(from, to)
		a.rows[row].bytes += bytes
		err := a.frame.Room(int(row), a.rows[row].bytes)
		if all := out.Size() + bytes; err == nil && all > roomyBytes {
			err = a.frame.outgrown(int(row), all)
		}
		if err == nil {
			out.AppendRange(results, from, to)
			continue
		}
		a.fail(row, first+from, &callError{a.frame.Call, err})
		for range to - from {
			out.AppendNull()
		}
	}
}

func (a *Applier) fail(row int32, entry int, err error) {
	if r := &a.rows[row]; r.err == nil {
		r.err, r.failedAt = err, entry
	}
}

// start prepares for a batch.
func (a *Applier) start() { a.rows = append(a.rows[:0], make([]applied, a.frame.N)...) }

// finish makes the rows for which the lambda failed null, and appends their failures.
func (a *Applier) finish(failures []Failure) []Failure {
	for row := range a.rows {
		if err := a.rows[row].err; err != nil {
			a.frame.Out.SetNull(row)
			failures = append(failures, Failure{row, err})
		}
	}
	return failures
}
