package sql

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/exec"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
)

// Session runs batch SQL, and keeps its tables and views from one script to the
// next. In a cluster every process has one and makes the same calls on it. Like
// its context, it belongs to one goroutine.
type Session struct {
	rc      *rdd.Context
	catalog *catalog
	caches  []*cached
	lent    []*exec.Query // the queries whose RDDs ToRDD has given to the program
	flows   *exec.Flows   // the streams that it has declared for the program
	rdds    int           // how many RDDs FromRDD has made into DataFrames
}

// NewSession returns a session with no tables.
func NewSession(rc *rdd.Context, cfg Config) *Session {
	s := &Session{rc: rc, catalog: newCatalog(rc, cfg)}
	s.catalog.removed = s.forget
	return s
}

// Register makes a source readable as a table. Each query opens it afresh, and none closes it.
func (s *Session) Register(name string, columns record.Schema, source connector.Source) {
	open := func(bool) (connector.Source, error) { return borrowed{source}, nil }
	s.catalog.remove(name)
	s.catalog.entries[strings.ToLower(name)] = &entry{name: name, table: &plan.Table{Name: name, Columns: columns, Source: open}}
}

type borrowed struct{ connector.Source }

func (borrowed) Close() error { return nil }

// Result is the rows of one statement.
type Result struct {
	Schema record.Schema
	// Plan is set for EXPLAIN, whose one value is a drawing that is best shown as it is.
	Plan bool
	// Follow is set for a query that reads a STREAM, which has no batches of its own. It
	// declares the query as a pipeline into a sink.
	Follow func(p *stream.Pipeline, sink connector.Sink) error

	each func(func(*record.Batch) error) error
}

// Batches runs the query and gives its rows in order. Each batch is valid until
// the next. An error comes last.
func (r *Result) Batches() iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		stopped := errors.New("no more rows are wanted")
		err := r.each(func(b *record.Batch) error {
			if !yield(b, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

// Run runs a script's statements in order, and gives a result for each that has
// rows. Read each before asking for the next. It stops at the first error, and
// runs nothing if any statement does not parse. File names the script in errors.
func (s *Session) Run(ctx context.Context, file, text string) iter.Seq2[*Result, error] {
	return func(yield func(*Result, error) bool) {
		script := syntax.Script{File: file, Text: text}
		statements, err := syntax.Parse(text, s.catalog.Lookup)
		for i := 0; i < len(statements) && err == nil; i++ {
			var result *Result
			result, err = s.run(ctx, statements[i], script)
			if err == nil && result != nil && !yield(result, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, script.Locate(err))
		}
	}
}

func (s *Session) run(ctx context.Context, statement syntax.Statement, script syntax.Script) (*Result, error) {
	s.catalog.ctx = ctx
	defer func() { s.catalog.ctx = context.Background() }()
	if done, err := s.catalog.declare(statement); done {
		return nil, err
	}
	switch statement := statement.(type) {
	case *syntax.Query:
		return s.query(ctx, statement, script)
	case *syntax.CreateTable:
		return nil, s.createTable(ctx, statement, script)
	case *syntax.Insert:
		return nil, s.insert(ctx, statement)
	case *syntax.Declare:
		return nil, s.catalog.declareVariable(statement, func(value syntax.Expr) (*expr.Literal, error) { return s.valueOf(ctx, value) })
	case *syntax.SetVariables:
		return nil, s.setVariables(ctx, statement)
	case *syntax.Refresh:
		return nil, s.refresh(statement.Ident)
	case *syntax.Explain:
		return s.explain(ctx, statement)
	case *syntax.Describe:
		return s.describe(statement)
	case *syntax.ShowTables:
		return s.showTables(statement)
	case *syntax.ShowFunctions:
		return s.catalog.showFunctions(statement), nil
	case *syntax.DescribeFunction:
		return s.catalog.describeFunction(statement)
	case *syntax.Cache:
		return nil, s.cacheTable(ctx, statement)
	case *syntax.Uncache:
		if _, err := s.catalog.entry(statement.Ident); err != nil && !statement.IfExists {
			return nil, err
		}
		s.Uncache(statement.Name)
	case *syntax.ClearCache:
		s.clearCache()
	}
	return nil, nil
}

// execute calls f with a query that is closed afterwards.
func (s *Session) execute(ctx context.Context, f func(*exec.Query) error) error {
	q, err := exec.NewQuery(ctx, s.rc)
	if err != nil {
		return err
	}
	defer q.Close()
	return f(q)
}

const readsStream = "this reads a STREAM; leave that word out to read what is there now, or run it as a pipeline with streamd run"

// prepare refuses a plan that reads a stream, and otherwise replaces its cached parts.
func (s *Session) prepare(at syntax.Pos, n plan.Node) (plan.Node, error) {
	if plan.IsStream(n) {
		return nil, errorAt(at, readsStream)
	}
	return s.useCaches(n), nil
}

// optimize returns the plan that would run now, to be shown.
func (s *Session) optimize(ctx context.Context, n plan.Node) plan.Node {
	if plan.IsStream(n) {
		return optimize.Stream(n)
	}
	return optimize.Batch(s.useCaches(n), estimate.New(func(t *plan.Table) connector.Size { return exec.SizeOf(ctx, t) }))
}

func (s *Session) query(ctx context.Context, query *syntax.Query, script syntax.Script) (*Result, error) {
	n, err := analyze.Query(query, s.catalog)
	if err == nil && plan.IsStream(n) {
		return follow(query.Pos, n, script)
	} else if err == nil {
		n, err = s.prepare(query.Pos, n)
	}
	if err != nil {
		return nil, err
	}
	return &Result{Schema: expr.Schema(n.Columns()), each: func(f func(*record.Batch) error) error {
		return script.Locate(s.execute(ctx, func(q *exec.Query) error { return q.Each(ctx, n, f) }))
	}}, nil
}

func follow(at syntax.Pos, n plan.Node, script syntax.Script) (*Result, error) {
	o, err := exec.ForTerminal(at, optimize.Stream(n))
	if err != nil {
		return nil, err
	}
	return &Result{
		Schema: expr.Schema(n.Columns()),
		each:   func(func(*record.Batch) error) error { return script.Locate(errorAt(at, readsStream)) },
		Follow: func(p *stream.Pipeline, sink connector.Sink) error {
			o := o
			o.Sink = sink
			return script.Locate(exec.Declare(p, []exec.Output{o}))
		},
	}, nil
}

// createTable runs CREATE TABLE. If its AS SELECT fails, the table is removed from the catalog again.
func (s *Session) createTable(ctx context.Context, create *syntax.CreateTable, script syntax.Script) error {
	err := s.catalog.createTable(create, script)
	if err != nil || create.Fill == nil {
		return err
	}
	err = s.insert(ctx, create.Fill)
	if err != nil {
		s.catalog.remove(create.Name)
	}
	if errors.Is(err, connector.ErrSinkTaken) {
		return errorAt(create.Pos, "%s has been written before; write to another place, or add to it with CREATE TABLE and then INSERT INTO", create.Name)
	}
	return err
}

func (s *Session) insert(ctx context.Context, insert *syntax.Insert) error {
	into, n, err := s.catalog.target(insert)
	if err == nil {
		n, err = s.prepare(insert.Pos, n)
	}
	if err != nil {
		return err
	}
	sink, err := into.sink(expr.Schema(n.Columns()))
	if err != nil {
		return err
	}
	if into.declared.hasEnvelope() {
		n = exec.Created(n)
	}
	defer s.invalidate(into.table)
	return errors.Join(s.execute(ctx, func(q *exec.Query) error { return q.Write(ctx, n, strings.ToLower(into.name), sink, !insert.New) }), sink.Close())
}

func (s *Session) explain(ctx context.Context, explain *syntax.Explain) (*Result, error) {
	var analysed plan.Node
	var err error
	switch statement := explain.Statement.(type) {
	case *syntax.Insert:
		_, analysed, err = s.catalog.target(statement)
	case *syntax.Query:
		analysed, err = analyze.Query(statement, s.catalog)
	}
	if err != nil {
		return nil, err
	}
	var drawing string
	if explain.Extended {
		drawing = "== Analysed plan ==\n" + plan.Explain(analysed) + "\n"
	}
	drawing += "== Optimised plan ==\n" + plan.Explain(s.optimize(ctx, analysed))
	if explain.Extended && !plan.IsStream(analysed) {
		err = s.execute(ctx, func(q *exec.Query) error {
			lineage, err := q.Explain(ctx, s.useCaches(analysed))
			drawing += "\n== Physical plan, as RDDs ==\n" + lineage
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	result, err := resultOf([]struct {
		Plan string `json:"plan"`
	}{{drawing}})
	if err == nil {
		result.Plan = true
	}
	return result, err
}
