package function

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func lambdaFunctions() []function {
	return []function{
		{"transform", "array, lambda -> array", "`x -> e` or `(x, i) -> e` of each element, where `i` counts from 0", applying(mapEntries, bindTransform)},
		{"filter", "array, lambda -> array", "The elements for which `x -> e` or `(x, i) -> e` is true", applying(filterEntries, bindFilter)},
		{"exists", "array, lambda -> BOOLEAN", "Whether `x -> e` is true for any element, as `OR` would say", applying(quantifier(1), bindQuantifier)},
		{"forall", "array, lambda -> BOOLEAN", "Whether `x -> e` is true for all elements, as `AND` would say", applying(quantifier(0), bindQuantifier)},
		{"aggregate reduce", "array, any, lambda, [lambda] -> any", "`aggregate(a, start, (total, x) -> e[, total -> e])`: folds the elements into a total from `start`, and applies the last lambda to the result", applying(reduce, bindReduce)},
		{"zip_with", "array, array, lambda -> array", "`(x, y) -> e` of the elements at each position; the shorter array is filled with nulls", applying(zipWith, bindZipWith)},
		{"array_sort", "array -> array", "In ascending order, with nulls last", rearranging(sortNullsLast)},
		{"array_sort", "array, lambda -> array", "Sorted by `(x, y) -> e`, an INT that is negative if `x` comes first", applying(sortWith, bindSortWith)},
		{"map_filter", "map, lambda -> map", "The entries for which `(k, v) -> e` is true", applying(filterEntries, bindFilter)},
		{"transform_keys", "map, lambda -> map", "With each key replaced by `(k, v) -> e`", applying(transformKeys, bindTransformPart(0))},
		{"transform_values", "map, lambda -> map", "With each value replaced by `(k, v) -> e`", applying(mapEntries, bindTransformPart(1))},
		{"map_zip_with", "map, map, lambda -> map", "Each key of either map, with `(k, v1, v2) -> e` as its value", applying(mapZipWith, bindMapZipWith)},
	}
}

// Lambda is an argument such as x -> x + 1. Its body is bound once the function knows the types of the parameters.
type Lambda struct {
	Names []string
	Bind  func(params []*expr.Column) expr.Expr
}

// Type implements expr.Expr.
func (*Lambda) Type() record.Type { return record.Type{} }
func (*Lambda) String() string    { return "lambda" }

func isLambda(e expr.Expr) bool {
	_, ok := e.(*Lambda)
	return ok
}

// lambdaCall is a call whose lambdas are being bound. It keeps the first error.
type lambdaCall struct {
	*expr.Call
	waiting []expr.Expr
	err     error
}

// applying makes a function that takes lambdas, which come last among its arguments.
func applying(kernel func(*expr.Frame, *entries), bind func(*lambdaCall)) impl {
	return columns(func(f *expr.Frame) { kernel(f, expr.State[entries](f)) }).with(seesNulls).after(func(c *expr.Call) error {
		first := slices.IndexFunc(c.Args, isLambda)
		call := lambdaCall{Call: c, waiting: c.Args[first:]}
		c.Args = slices.Clone(c.Args[:first])
		bind(&call)
		return call.err
	})
}

// next binds the next lambda, and returns the type of its body. types has the types of its parameters, and least
// is how many of them it must declare. The body passes through convert, unless that is nil.
func (c *lambdaCall) next(least int, convert func(expr.Expr) (expr.Expr, error), types ...record.Type) record.Type {
	l := c.waiting[0].(*Lambda)
	c.waiting = c.waiting[1:]
	if l.Names != nil && len(l.Names) < least || len(l.Names) > len(types) {
		wanted := fmt.Sprint(least)
		if least < len(types) {
			wanted += fmt.Sprint(" or ", len(types))
		}
		c.err = cmp.Or(c.err, fmt.Errorf("this lambda has %d parameters, but %s gives it %s", len(l.Names), c.Name, wanted))
		return record.Type{}
	}
	params := make([]*expr.Column, len(l.Names))
	for i, name := range l.Names {
		params[i] = &expr.Column{Name: name, T: types[i]}
	}
	body := l.Bind(params)
	if convert != nil {
		var err error
		body, err = convert(body)
		if err != nil {
			c.err = cmp.Or(c.err, err)
			return record.Type{}
		}
	}
	c.AddLambda(params, body)
	return body.Type()
}

// overEntries binds a lambda of an element and perhaps its position, or of a key and a value.
func (c *lambdaCall) overEntries(convert func(expr.Expr) (expr.Expr, error)) record.Type {
	parts := c.Args[0].Type().Fields
	if len(parts) == 2 {
		return c.next(2, convert, parts[0].Type, parts[1].Type)
	}
	return c.next(1, convert, parts[0].Type, record.Type{Kind: record.Int})
}

// partType returns the type of an argument's elements or keys, with part 0, or of its values, with 1.
func partType(e expr.Expr, part int) record.Type { return e.Type().Fields[part].Type }

func bindTransform(c *lambdaCall)  { c.T = record.ArrayOf(c.overEntries(nil)) }
func bindFilter(c *lambdaCall)     { c.overEntries(Condition) }
func bindQuantifier(c *lambdaCall) { c.next(1, Condition, partType(c.Args[0], 0)) }

func bindTransformPart(part int) func(*lambdaCall) {
	return func(c *lambdaCall) {
		c.T.Fields = slices.Clone(c.T.Fields)
		c.T.Fields[part].Type = c.overEntries(nil)
	}
}

func bindZipWith(c *lambdaCall) {
	c.T = record.ArrayOf(c.next(2, nil, partType(c.Args[0], 0), partType(c.Args[1], 0)))
}

func bindMapZipWith(c *lambdaCall) {
	key, err := Common(partType(c.Args[0], 0), partType(c.Args[1], 0))
	for i := 0; i < 2 && err == nil; i++ {
		c.Args[i], err = Coerce(c.Args[i], record.MapOf(key, partType(c.Args[i], 1)))
	}
	c.err = err
	if err == nil {
		c.T = record.MapOf(key, c.next(3, nil, key, partType(c.Args[0], 1), partType(c.Args[1], 1)))
	}
}

func bindSortWith(c *lambdaCall) {
	element := partType(c.Args[0], 0)
	if t := c.next(2, nil, element, element); c.err == nil && !isInteger(t) {
		c.err = fmt.Errorf("the lambda of array_sort must give an INT, not %s", t)
	}
}

func bindReduce(c *lambdaCall) {
	total := c.Args[1].Type()
	c.T = total
	c.next(2, func(e expr.Expr) (expr.Expr, error) {
		if wider, ok := common(total, e.Type()); !ok || !wider.Equal(total) {
			return nil, fmt.Errorf("the total starts as %s, but the lambda gives %s; cast one of them", total, e.Type())
		}
		return Coerce(e, total)
	}, total, partType(c.Args[0], 0))
	if len(c.waiting) > 0 {
		c.T = c.next(1, nil, total)
	}
}

// entries is the working memory of a function that takes a lambda: the entries of all rows of the frame, one after another.
type entries struct {
	rows    []int32 // the row that each entry belongs to
	ends    []int   // where each row's entries end
	picked  []int32
	vectors [5]*record.Vector
	set     valueSet
}

// vector returns one of the working vectors, empty.
func (e *entries) vector(i int, t record.Type) *record.Vector {
	if e.vectors[i] == nil {
		e.vectors[i] = record.NewVector(t)
	}
	e.vectors[i].Reset()
	return e.vectors[i]
}

// count gives each row as many entries as add returns. lists is how many of the first arguments
// are lists. If one of those is null, the row is null and has no entries.
func (e *entries) count(f *expr.Frame, lists int, add func(row int) int) {
	e.rows, e.ends = e.rows[:0], e.ends[:0]
	for row := range f.N {
		if f.Args[0].IsNull(row) || f.Args[lists-1].IsNull(row) {
			f.Out.SetNull(row)
		} else {
			for range add(row) {
				e.rows = append(e.rows, int32(row))
			}
		}
		e.ends = append(e.ends, len(e.rows))
	}
}

// applyToEach applies the lambda to each entry of the first argument. It returns the elements, or the keys and values.
func (e *entries) applyToEach(f *expr.Frame, out *record.Vector) []*record.Vector {
	list := f.Args[0]
	e.count(f, 1, func(row int) int { return entryCount(list, row) })
	parts := list.Children
	if len(e.rows) != int(list.Offsets[f.N]) { // a null row has entries
		parts = nil
		for k, child := range list.Children {
			parts = append(parts, e.vector(k, child.Type))
			for row := range f.N {
				if from, to := list.Span(row); !list.IsNull(row) {
					parts[k].AppendRange(child, from, to)
				}
			}
		}
	}
	second := parts[len(parts)-1]
	if len(parts) == 1 && f.Call.Lambdas[0].Declared() == 2 {
		second = e.vector(1, record.Type{Kind: record.Int})
		for _, end := range e.ends {
			for i := range end - len(second.Ints) {
				second.Ints = append(second.Ints, int64(i))
			}
		}
	}
	f.Applier(0).Apply(out, e.rows, parts[0], second)
	return parts
}

// endLists ends Out's rows, whose children have one row for each entry.
func (e *entries) endLists(f *expr.Frame) {
	for _, end := range e.ends {
		f.Out.Offsets = append(f.Out.Offsets, int32(end))
	}
}

func lambdaType(f *expr.Frame) record.Type { return f.Call.Lambdas[0].Body.Type() }

// mapEntries replaces an array's elements or a map's values.
func mapEntries(f *expr.Frame, e *entries) {
	out := f.Out.Children
	if parts := e.applyToEach(f, out[len(out)-1]); len(out) == 2 {
		out[0].AppendRange(parts[0], 0, len(e.rows))
	}
	e.endLists(f)
}

func transformKeys(f *expr.Frame, e *entries) {
	parts := e.applyToEach(f, f.Out.Children[0])
	f.Out.Children[1].AppendRange(parts[1], 0, len(e.rows))
	e.endLists(f)
	for row := range f.N {
		from, to := f.Out.Span(row)
		if err := e.set.checkKeys(f.Out.Children[0], from, to); err != nil {
			f.Fail(row, err)
		}
	}
}

func filterEntries(f *expr.Frame, e *entries) {
	results := e.vector(2, boolean)
	parts, i := e.applyToEach(f, results), 0
	e.picked = e.picked[:0]
	for _, end := range e.ends {
		for ; i < end; i++ {
			if is(results, i, 1) {
				e.picked = append(e.picked, int32(i))
			}
		}
		f.Out.Offsets = append(f.Out.Offsets, int32(len(e.picked)))
	}
	for k, part := range parts {
		f.Out.Children[k].AppendRows(part, e.picked)
	}
}

// quantifier makes exists, with decisive 1, and forall, with decisive 0. A failure at an element after the first decisive result is ignored.
func quantifier(decisive int64) func(*expr.Frame, *entries) {
	return func(f *expr.Frame, e *entries) {
		results, from := e.vector(2, boolean), 0
		_, applier := e.applyToEach(f, results), f.Applier(0)
		for row, end := range e.ends {
			i, sawNull := from, false
			for ; i < end && !is(results, i, decisive); i++ {
				sawNull = sawNull || results.IsNull(i)
			}
			if i < end {
				applier.Forgive(row, i)
			} else if sawNull {
				f.Out.SetNull(row)
			}
			f.Out.Ints, from = append(f.Out.Ints, decisive^bit(i == end)), end
		}
	}
}

// appendPadded appends the elements of a row of an array, and then nulls until there are n.
func appendPadded(out, list *record.Vector, row, n int) {
	from, to := list.Span(row)
	out.AppendRange(list.Children[0], from, to)
	appendNulls(out, n-(to-from))
}

func zipWith(f *expr.Frame, e *entries) {
	a, b := f.Args[0], f.Args[1]
	x, y := e.vector(0, a.Children[0].Type), e.vector(1, b.Children[0].Type)
	e.count(f, 2, func(row int) int {
		n := max(entryCount(a, row), entryCount(b, row))
		appendPadded(x, a, row, n)
		appendPadded(y, b, row, n)
		return n
	})
	f.Applier(0).Apply(f.Out.Children[0], e.rows, x, y)
	e.endLists(f)
}

func mapZipWith(f *expr.Frame, e *entries) {
	names := f.Out.Children[0]
	values := [2]*record.Vector{e.vector(0, f.Args[0].Children[1].Type), e.vector(1, f.Args[1].Children[1].Type)}
	e.count(f, 2, func(row int) int {
		e.set.reset()
		e.picked = e.picked[:0] // two for each key: its entry in each map, or -1
		for side, m := range f.Args[:2] {
			for i, end := m.Span(row); i < end; i++ {
				id, added := e.set.add(m.Children[0], i)
				if added {
					names.AppendRange(m.Children[0], i, i+1)
					e.picked = append(e.picked, -1, -1)
				}
				e.picked[2*id+side] = int32(i)
			}
		}
		for k, i := range e.picked {
			if i < 0 {
				values[k%2].AppendNull()
			} else {
				values[k%2].AppendRange(f.Args[k%2].Children[1], int(i), int(i)+1)
			}
		}
		return len(e.picked) / 2
	})
	f.Applier(0).Apply(f.Out.Children[1], e.rows, names, values[0], values[1])
	e.endLists(f)
}

// reduce folds all the rows' arrays together, one element of each at a time. It sorts the longest
// arrays first, so the rows that have elements left are always at the front.
func reduce(f *expr.Frame, e *entries) {
	list, start := f.Args[0], f.Args[1]
	e.count(f, 1, func(int) int { return 1 })
	slices.SortStableFunc(e.rows, func(a, b int32) int { return entryCount(list, int(b)) - entryCount(list, int(a)) })
	totals, next, done := e.vector(0, start.Type), e.vector(1, start.Type), e.vector(2, start.Type)
	totals.AppendRows(start, e.rows)
	merge := f.Applier(0)
	for step, active := 0, len(e.rows); ; step++ {
		for ; active > 0 && entryCount(list, int(e.rows[active-1])) == step; active-- {
			done.AppendRange(totals, active-1, active)
		}
		if active == 0 {
			break
		}
		e.picked = e.picked[:0]
		for _, row := range e.rows[:active] {
			e.picked = append(e.picked, list.Offsets[row]+int32(step))
		}
		elements := e.vector(3, list.Children[0].Type)
		elements.AppendRows(list.Children[0], e.picked)
		next.Reset()
		merge.Discard(e.rows[:active])
		merge.Apply(next, e.rows[:active], totals, elements)
		totals, next = next, totals
	}
	slices.Reverse(e.rows) // as in done
	if len(f.Call.Lambdas) > 1 {
		finished := e.vector(4, f.Out.Type)
		f.Applier(1).Apply(finished, e.rows, done)
		done = finished
	}
	done.AppendNull()
	e.picked = e.picked[:0]
	for range f.N {
		e.picked = append(e.picked, int32(len(e.rows)))
	}
	for i, row := range e.rows {
		e.picked[row] = int32(i)
	}
	f.Out.AppendRows(done, e.picked)
}

func sortNullsLast(f *expr.Frame, _ int, elements []int32) []int32 {
	v := f.Args[0].Children[0]
	slices.SortStableFunc(elements, func(a, b int32) int {
		return cmp.Or(int(bit(v.IsNull(int(a)))-bit(v.IsNull(int(b)))), record.Compare(v, int(a), v, int(b)))
	})
	return elements
}

var errNullOrder = errors.New("the lambda of array_sort gave null, and not a negative number, 0 or a positive one")

func sortWith(f *expr.Frame, e *entries) {
	list, compare := f.Args[0], f.Applier(0)
	elements := list.Children[0]
	f.EachRow(func(f *expr.Frame, row int) (err error) {
		if list.IsNull(row) {
			return putNull(f)
		}
		e.rows, e.picked = append(e.rows[:0], int32(row)), appendSpan(e.picked[:0], list, row)
		slices.SortStableFunc(e.picked, func(a, b int32) int {
			x, y, order := e.vector(0, elements.Type), e.vector(1, elements.Type), e.vector(2, lambdaType(f))
			x.AppendRange(elements, int(a), int(a)+1)
			y.AppendRange(elements, int(b), int(b)+1)
			compare.Apply(order, e.rows, x, y)
			if order.IsNull(0) {
				err = errNullOrder
			}
			return int(order.Ints[0])
		})
		f.Out.Children[0].AppendRows(elements, e.picked)
		return cmp.Or(err, endList(f))
	})
}
