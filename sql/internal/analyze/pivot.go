package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// pivot groups by the columns that the clause does not name, and has a filtered copy of each aggregate for each value.
func (a analyzer) pivot(p *syntax.Pivot) relation {
	b := a.block(a.relation(p.Of))
	for _, written := range p.Aggregates {
		b.item(written, place{clause: "PIVOT", aggregates: true})
	}
	b.checkAggregates(b.items, "PIVOT")
	if len(p.Values)*len(b.measures) > MaxPivotColumns {
		syntax.Failf(p.Pos, "this PIVOT has more than the limit of %d aggregates, counted once for each value", MaxPivotColumns)
	}
	aggregates := b.nullIfAbsent(b.items)
	measures := b.measures
	b.items, b.measures = nil, nil
	var columns, keys []expr.Expr
	for _, name := range p.Columns {
		columns = append(columns, b.plain(name, "PIVOT"))
	}
	for _, it := range b.unnamed(p.Pos) {
		keys, b.items = append(keys, it.value), append(b.items, it)
	}

	// A batch query first groups by the value too, so that each value is compared with groups and not with rows. That would give
	// a stream a second state, and could fail on a row whose value is not listed.
	where := b.measureWhere
	if !plan.IsStream(b.node) && !slices.ContainsFunc(measures, argumentsCanFail) {
		columns = expr.Of(b.columns(columns...))
		b.measures = measures
		b.aggregate(p.Pos, slices.Concat(keys, columns), nil)
		b.measures = nil
		where = func(m plan.Measure, condition expr.Expr) expr.Expr {
			found := b.measureWhere(measureOf("first", m.Out, expr.True), condition)
			return function.Must("coalesce", found, ofNoRows(p.Pos, m))
		}
	}
	for _, value := range p.Values {
		name, condition := a.pivotValue(value, columns)
		var all []*expr.Column
		var filtered []expr.Expr
		for _, m := range measures {
			all, filtered = append(all, m.Out), append(filtered, where(m, condition))
		}
		for _, it := range aggregates {
			cell := item{it.Pos, name, expr.Substitute(it.value, all, filtered)}
			if len(aggregates) > 1 {
				cell.name += "_" + it.name
			}
			b.items = append(b.items, cell)
		}
	}
	b.aggregate(p.Pos, keys, nil)
	values, names := b.realizeItems()
	return project(b.node, values, names)
}

func argumentsCanFail(m plan.Measure) bool { return slices.ContainsFunc(m.Call.Args, expr.CanFail) }

func measureOf(name string, args ...expr.Expr) plan.Measure {
	call := function.Must(name, args...).(*expr.Call)
	return plan.Measure{Out: &expr.Column{Name: call.String(), T: call.T}, Call: call}
}

// nullIfAbsent makes each aggregate, even a count, null for a pivot value that no row has. As
// in Spark, it does so only if all the results are numbers or booleans.
func (b *block) nullIfAbsent(aggregates []item) []item {
	if slices.ContainsFunc(aggregates, func(it item) bool { return !isNumberOrBoolean(it.value.Type()) }) {
		return aggregates
	}
	for i, it := range aggregates {
		at := slices.IndexFunc(b.measures, func(m plan.Measure) bool { return m.Out == it.value })
		if at < 0 || !ofNoRows(it.Pos, b.measures[at]).Value.IsNull(0) {
			present := function.Must(">", b.addMeasure(measureOf("count", expr.Int(record.Int, 1))), expr.Int(record.BigInt, 0))
			aggregates[i].value = function.Must("if", present, it.value, expr.Null(it.value.Type()))
		}
	}
	return aggregates
}

func isNumberOrBoolean(t record.Type) bool {
	switch t.Kind {
	case record.Boolean, record.TinyInt, record.SmallInt, record.Int, record.BigInt, record.Float, record.Double, record.Decimal:
		return true
	}
	return false
}

// unnamed returns the columns that no expression of the block has named.
func (b *block) unnamed(at syntax.Pos) []item {
	used := maps.Clone(b.used)
	return slices.DeleteFunc(b.star(&syntax.Star{Pos: at}), func(it item) bool {
		_, named := used[it.value.(*expr.Column)]
		return named
	})
}

func (b *block) measureWhere(m plan.Measure, condition expr.Expr) expr.Expr {
	m.Call = function.Filtered(m.Call, condition)
	m.Out = &expr.Column{Name: m.Out.Name + " FILTER (WHERE " + b.title(condition) + ")", T: m.Out.T}
	return b.addMeasure(m)
}

// pivotValue returns the name for one entry after IN, and the condition that a row has that value.
func (a analyzer) pivotValue(written syntax.Item, columns []expr.Expr) (name string, condition expr.Expr) {
	at, parts := written.Expr.Position(), []syntax.Expr{written.Expr}
	if len(columns) > 1 {
		parts = syntax.Spread(written.Expr)
	}
	if len(parts) != len(columns) {
		syntax.Failf(at, "there are %d values for the %d columns after FOR", len(parts), len(columns))
	}
	var texts []string
	var conditions []expr.Expr
	for i, part := range parts {
		given := a.constant(part, "the IN of PIVOT")
		text := "null"
		if !given.Value.IsNull(0) {
			text = cmp.Or(given.Masked, string(constantAs(at, given, record.Type{Kind: record.String}).Value.Bytes(0)))
		}
		texts, conditions = append(texts, text), append(conditions, apply(at, "<=>", columns[i], constantAs(at, given, columns[i].Type())))
	}
	switch {
	case written.Aliases != nil:
		name = written.Aliases[0].Name
	case len(texts) == 1:
		name = texts[0]
	default:
		name = "{" + strings.Join(texts, ", ") + "}"
	}
	return name, function.And(conditions...)
}

// unpivot builds an array with an entry for each set of columns, and explodes it. An entry's position in the array chooses its label.
func (a analyzer) unpivot(u *syntax.Unpivot) relation {
	b := a.block(a.relation(u.Of))
	rows, types := make([][]expr.Expr, len(u.Sets)), make([]record.Type, len(u.Values))
	position := &expr.Column{Name: "pos", T: record.Type{Kind: record.Int}}
	labels := []expr.Expr{function.Must("+", position, expr.Int(record.Int, 1))}
	for i, set := range u.Sets {
		if len(set.Columns) != len(u.Values) {
			syntax.Failf(set.Columns[0].Pos, "there are %d columns for the %d names before FOR", len(set.Columns), len(u.Values))
		}
		var names []string
		for k, name := range set.Columns {
			value := b.plain(name, "UNPIVOT")
			if t := value.Type(); (t.Kind == record.String) != (types[k].Kind == record.String) && t.Kind != record.Null && types[k].Kind != record.Null {
				syntax.Failf(name.Pos, "UNPIVOT cannot put %s and %s in one column; cast them to one type first", types[k], t)
			}
			types[k] = commonType(name.Pos, types[k], value.Type())
			rows[i], names = append(rows[i], value), append(names, name.Parts[len(name.Parts)-1])
		}
		labels = append(labels, expr.Text(cmp.Or(set.Label, strings.Join(names, "_"))))
	}
	entries := make([]expr.Expr, len(rows))
	for i, row := range rows {
		var args []expr.Expr
		for k, value := range row {
			args = append(args, expr.Text(u.Values[k].Name), coerce(u.Pos, value, types[k]))
		}
		entries[i] = args[1]
		if len(row) > 1 {
			entries[i] = apply(u.Pos, "named_struct", args...)
		}
	}
	list := b.columns(apply(u.Pos, "array", entries...))[0]
	entry := &expr.Column{Name: "entry", T: entries[0].Type()}
	var values, absent []expr.Expr
	var names []string
	for _, it := range b.unnamed(u.Pos) {
		values, names = append(values, it.value), append(names, it.name)
	}
	values, names = append(values, function.Must("elt", labels...)), append(names, u.Label.Name)
	for k, name := range u.Values {
		var value expr.Expr = entry
		if len(u.Values) > 1 {
			value = function.FieldAt(entry, k)
		}
		values, names = append(values, value), append(names, name.Name)
	}
	r := project(&plan.Generate{Input: b.node, List: list, Position: position, Entry: []*expr.Column{entry}}, values, names)
	if !u.KeepNulls {
		for _, f := range r.fields[len(names)-len(u.Values):] {
			absent = append(absent, function.Must("isnull", f.column))
		}
		r.node = plan.Where(r.node, function.Must("not", function.And(absent...)))
	}
	return r
}
