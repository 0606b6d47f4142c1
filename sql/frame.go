package sql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// DataFrame is a query that is built a step at a time, and runs only when its rows are wanted.
// It never changes: each step gives a new one, and its names keep their meaning whatever is
// declared later.
//
// Expressions are SQL text, in which each ? stands for one of the values that follow. A
// value is data, and is never read as SQL. The first mistake passes from step to step, and
// is returned by [DataFrame.Err] and by whatever runs the query.
type DataFrame struct {
	session *Session
	step    *analyze.Step
	plan    plan.Node // analysed
	err     error
}

// The kinds of join.
const (
	Inner = syntax.Inner
	Left  = syntax.Left
	Right = syntax.Right
	Full  = syntax.Full
	Semi  = syntax.Semi
	Anti  = syntax.Anti
)

// Exec runs a script for its effects, such as declaring tables. Its queries are not run.
func (s *Session) Exec(ctx context.Context, text string) error {
	for _, err := range s.Run(ctx, "Exec", text) {
		if err != nil {
			return err
		}
	}
	return nil
}

// Table returns the rows of a table or view.
func (s *Session) Table(name string) DataFrame {
	return DataFrame{session: s}.then("Table", name, func() syntax.Relation {
		return &syntax.Alias{Ident: syntax.Ident{Name: name[strings.LastIndexByte(name, '.')+1:]}, Of: &syntax.Table{Ident: syntax.Ident{Name: name}}}
	})
}

// SQL returns the rows of a query.
func (s *Session) SQL(query string, values ...any) DataFrame {
	return DataFrame{session: s}.then("SQL", query, func() syntax.Relation { return s.fragment(query, values).Query() })
}

// then adds a step. An error is located in text, which is the SQL that the named method was given.
func (d DataFrame) then(method, text string, build func() syntax.Relation) DataFrame {
	if d.err != nil {
		return d
	}
	frozen := *d.session.catalog
	frozen.entries, frozen.functions, frozen.variables = maps.Clone(frozen.entries), maps.Clone(frozen.functions), maps.Clone(frozen.variables)
	return d.bind(&frozen, syntax.Script{File: method, Text: text}, build)
}

func (d DataFrame) bind(c analyze.Catalog, script syntax.Script, build func() syntax.Relation) DataFrame {
	err := func() (err error) {
		defer syntax.Catch(&err)
		d.step = &analyze.Step{Relation: build(), Catalog: c}
		d.plan, err = analyze.Query(d.step.Relation, c)
		return err
	}()
	d.err = script.Locate(err)
	return d
}

// with returns d with the error, if any, of another frame that the next step uses.
func (d DataFrame) with(other DataFrame) DataFrame {
	d.err = cmp.Or(d.err, other.err)
	if d.err == nil && d.session != other.session {
		d.err = errors.New("the two DataFrames belong to different sessions")
	}
	return d
}

// Err returns the first mistake in building the frame.
func (d DataFrame) Err() error { return d.err }

// Schema returns the columns, or nil after a mistake.
func (d DataFrame) Schema() record.Schema {
	if d.err != nil {
		return nil
	}
	return expr.Schema(d.plan.Columns())
}

// As names the frame, so that later steps can write name.column.
func (d DataFrame) As(name string) DataFrame {
	return d.then("As", name, func() syntax.Relation { return &syntax.Alias{Ident: syntax.Ident{Name: name}, Of: d.step} })
}

// Select computes a select list, such as "id, cost * 2 AS twice".
func (d DataFrame) Select(list string, values ...any) DataFrame {
	return d.then("Select", list, func() syntax.Relation {
		return &syntax.Select{Items: d.session.fragment(list, values).Items(), From: d.step}
	})
}

// Filter keeps the rows for which a condition is true.
func (d DataFrame) Filter(condition string, values ...any) DataFrame {
	return d.then("Filter", condition, func() syntax.Relation {
		return &syntax.Filter{Relation: d.step, Condition: d.session.fragment(condition, values).Expr()}
	})
}

// WithColumn adds a column, or replaces the one of that name where it stands.
func (d DataFrame) WithColumn(name, expression string, values ...any) DataFrame {
	return d.then("WithColumn", expression, func() syntax.Relation {
		column := syntax.Item{Expr: d.session.fragment(expression, values).Expr(), Aliases: []syntax.Ident{{Name: name}}}
		names := d.Schema().Names()
		at := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
		if at < 0 {
			return &syntax.Select{Items: append(star(), column), From: d.step}
		}
		items := make([]syntax.Item, len(names))
		for i := range names {
			items[i].Expr = &syntax.Name{Parts: names[i : i+1]}
		}
		items[at] = column
		return &syntax.Select{Items: items, From: d.step}
	})
}

func star() []syntax.Item { return []syntax.Item{{Expr: &syntax.Star{}}} }

// Grouped is a frame that waits for its aggregates.
type Grouped struct {
	frame DataFrame
	keys  []syntax.Item
}

// GroupBy groups rows by a list of expressions, which may have aliases.
// To aggregate all rows as one group, use [DataFrame.Select].
func (d DataFrame) GroupBy(keys string, values ...any) Grouped {
	g := Grouped{frame: d}
	g.frame.err = d.then("GroupBy", keys, func() syntax.Relation {
		g.keys = d.session.fragment(keys, values).Items()
		return g.selecting(nil)
	}).err
	return g
}

// Agg gives a row for each group: its keys, then a list such as "count(*) AS n, max(cost)".
func (g Grouped) Agg(list string, values ...any) DataFrame {
	return g.frame.then("Agg", list, func() syntax.Relation { return g.selecting(g.frame.session.fragment(list, values).Items()) })
}

func (g Grouped) selecting(aggregates []syntax.Item) *syntax.Select {
	s := &syntax.Select{Items: slices.Concat(g.keys, aggregates), From: g.frame.step}
	for _, key := range g.keys {
		s.GroupBy = append(s.GroupBy, key.Expr)
	}
	return s
}

// Join pairs the rows of two frames for which a condition is true.
func (d DataFrame) Join(kind syntax.JoinKind, right DataFrame, on string, values ...any) DataFrame {
	return d.with(right).then("Join", on, func() syntax.Relation {
		j := d.joining(kind, right)
		j.On = d.session.fragment(on, values).Expr()
		return j
	})
}

// JoinUsing pairs the rows that are equal in some columns, each of which it gives once.
func (d DataFrame) JoinUsing(kind syntax.JoinKind, right DataFrame, column string, more ...string) DataFrame {
	columns := append([]string{column}, more...)
	return d.with(right).then("JoinUsing", strings.Join(columns, ", "), func() syntax.Relation {
		j := d.joining(kind, right)
		for _, name := range columns {
			j.Using = append(j.Using, syntax.Ident{Name: name})
		}
		return j
	})
}

func (d DataFrame) joining(kind syntax.JoinKind, right DataFrame) *syntax.Join {
	if !slices.Contains([]syntax.JoinKind{Inner, Left, Right, Full, Semi, Anti}, kind) {
		syntax.Failf(0, "%q is not a kind of join", kind)
	}
	return &syntax.Join{Kind: kind, Left: d.step, Right: right.step}
}

// Union gives the rows of both frames, as UNION ALL does. Columns are matched by position.
func (d DataFrame) Union(other DataFrame) DataFrame {
	return d.with(other).then("Union", "", func() syntax.Relation {
		return &syntax.SetOp{Op: "UNION", All: true, Left: d.step, Right: other.step}
	})
}

// Distinct gives each row once.
func (d DataFrame) Distinct() DataFrame {
	return d.then("Distinct", "", func() syntax.Relation { return &syntax.Select{Distinct: true, Items: star(), From: d.step} })
}

// OrderBy sorts by a list such as "cost DESC NULLS FIRST, id".
func (d DataFrame) OrderBy(keys string, values ...any) DataFrame {
	return d.then("OrderBy", keys, func() syntax.Relation {
		return &syntax.Query{Body: d.step, OrderBy: d.session.fragment(keys, values).Order()}
	})
}

// Limit gives the first n rows.
func (d DataFrame) Limit(n int) DataFrame {
	return d.then("Limit", "", func() syntax.Relation { return &syntax.Query{Body: d.step, Limit: constantOf(0, n)} })
}

// Cache has the rows kept once a query has read them, for every later query that
// contains this one. Most callers pass [cache.Defaults].
func (d DataFrame) Cache(o cache.Options) DataFrame {
	if d.err == nil {
		_, d.err = d.session.addCache(syntax.Ident{Name: "(a DataFrame)"}, d.step, o)
	}
	return d
}

// Uncache frees the rows, if they are cached.
func (d DataFrame) Uncache() {
	if d.err != nil {
		return
	}
	if n, err := analyze.Subtree(d.step, d.session.catalog); err == nil {
		fingerprint := plan.Fingerprint(n)
		d.session.dropCaches(func(c *cached) bool { return c.holds(n, fingerprint) })
	}
}

// CreateView names the frame for SQL, in place of any table or view of that name.
func (d DataFrame) CreateView(name string) error {
	if d.err != nil {
		return d.err
	}
	id := syntax.Ident{Name: name}
	return d.session.catalog.createView(&syntax.CreateView{Create: syntax.Create{Ident: id, Replace: true}, Query: &syntax.Alias{Ident: id, Of: d.step}})
}

// Explain draws the optimised plan.
func (d DataFrame) Explain() (string, error) {
	if d.err != nil {
		return "", d.err
	}
	return plan.Explain(d.session.optimize(context.Background(), d.plan)), nil
}

// InsertInto appends the rows to a table, as INSERT INTO does.
func (d DataFrame) InsertInto(ctx context.Context, table string) error {
	if d.err != nil {
		return d.err
	}
	return d.session.insert(ctx, &syntax.Insert{Ident: syntax.Ident{Name: table}, Query: &syntax.Query{Body: d.step}})
}

// Result returns the rows as batches of columns, for when no Go type describes them.
func (d DataFrame) Result(ctx context.Context) (*Result, error) {
	if d.err != nil {
		return nil, d.err
	}
	return d.session.query(ctx, &syntax.Query{Body: d.step}, syntax.Script{File: "Result"})
}
