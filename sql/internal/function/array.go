package function

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func arrayFunctions() []function {
	return []function{
		{"array", "[T...] -> array", "An array of these", rows(makeList).after(bindArray).with(total | seesNulls)},
		{"array_repeat", "T, INT -> array", "The first, so many times", rows(arrayRepeat).after(bindArray).with(seesNulls)},
		{"sequence", "any, any, [any] -> array", "The integers, dates or timestamps from the first to the second, by a step of 1, a day, or the third", bound(bindSequence)},
		{"[]", "array, integer -> element", "`a[i]`, counted from 0. Past the end is an error", rows(subscript).after(ofLastChild)},
		{"get", "array, integer -> element", "As `a[i]`, but null past the end", rows(subscript).after(ofLastChild).with(expr.Lenient)},
		{"element_at", "array, integer -> element", "1 is the first and -1 the last. Past the end is an error", elementAt(false)},
		{"try_element_at", "array, integer -> element", "As `element_at`, but null past the end", elementAt(true)},
		{"size cardinality array_size", "array -> INT", "The number of elements", rows(size).with(total)},
		{"array_contains", "array, any -> BOOLEAN", "Whether it has this element", rows(arrayContains).after(bindSearch).with(total)},
		{"array_position", "array, any -> BIGINT", "Where it first has this element, from 1, or 0", rows(arrayPosition).after(bindSearch).with(total)},
		{"array_min", "array -> element", "The least that is not null", extremeElement(-1)},
		{"array_max", "array -> element", "The greatest that is not null", extremeElement(1)},
		{"array_join", "ARRAY<STRING>, STRING, [STRING] -> STRING", "Joined by a separator; nulls are left out, or replaced by the third", rows(arrayJoin).with(total)},
		{"slice", "array, INT, INT -> array", "From a position (1 is the first, -1 the last), for a length", rows(slice)},
		{"array_append", "array, any -> array", "With an element, which may be null, at the end", as("array_insert(a, -1, b)")},
		{"array_prepend", "array, any -> array", "With an element at the start", as("array_insert(a, 1, b)")},
		{"array_insert", "array, INT, any -> array", "With an element at a position (1 is the first, -1 the last). Nulls fill any gap", rows(arrayInsert).after(bindSearch).with(seesNulls)},
		{"array_remove", "array, any -> array", "Without the elements that equal this", rearranging(arrayRemove).after(bindSearch)},
		{"array_compact", "array -> array", "Without nulls", rearranging(arrayCompact)},
		{"array_distinct", "array -> array", "The first of each different element", combining(union)},
		{"array_union", "array, array -> array", "Each different element of either", combining(union)},
		{"array_intersect", "array, array -> array", "Each different element of the first that the second has", combining(intersection)},
		{"array_except", "array, array -> array", "Each different element of the first that the second lacks", combining(difference)},
		{"arrays_overlap", "array, array -> BOOLEAN", "Whether they share an element; null if only a null might be shared", rows(arraysOverlap).after(bindOverlap).with(total)},
		{"sort_array", "array, [BOOLEAN] -> array", "In ascending order with nulls first, or the reverse given false", rearranging(sortArray)},
		{"reverse", "array -> array", "Backwards", rearranging(reverseArray)},
		{"shuffle", "array, [BIGINT] -> array", "In a random order, with an optional seed", rearranging(shuffleArray).with(random)},
		{"concat ||", "array... -> array", "Joined", rows(concatArrays).after(unifyAll).with(total)},
		{"flatten", "array -> array", "The arrays in an array, joined; null if any is", rows(flatten).after(bindFlatten).with(total)},
		{"arrays_zip", "array... -> array", "A struct of the elements at each position; shorter arrays are filled with nulls", rows(arraysZip).after(bindArraysZip).with(total)},
	}
}

func bindArray(c *expr.Call) error {
	c.T = record.ArrayOf(c.T)
	return nil
}

func arrayRepeat(f *expr.Frame, row int) error {
	if f.Args[1].IsNull(row) {
		return putNull(f)
	}
	times := int(max(f.Args[1].Ints[row], 0))
	if err := f.Room(row, times*max(f.Args[0].SizeOf(row, row+1), 1)); err != nil {
		return err
	}
	for range times {
		f.Out.Children[0].AppendRange(f.Args[0], row, row+1)
	}
	return endList(f)
}

func subscript(f *expr.Frame, row int) error {
	from, to := f.Args[0].Span(row)
	n := f.Args[1].Ints[row]
	if n < 0 || n >= int64(to-from) {
		return outOfBounds{n, to - from}
	}
	return putElement(f, 0, from+int(n))
}

var errIndexZero = errors.New("positions count from 1, or back from -1, so there is no 0")

type outOfBounds struct {
	index  int64
	length int
}

func (e outOfBounds) Error() string {
	return fmt.Sprintf("there is no element %d in an array of %d; try_element_at gives null instead", e.index, e.length)
}

// position turns a SQL position, counted from 1 or back from -1, into an index. ok is false if it is out of range.
func position(n int64, length int) (index int, ok bool) {
	if n < 0 {
		return length + int(n), n >= -int64(length)
	}
	return int(n - 1), 0 < n && n <= int64(length)
}

func elementAt(try bool) impl {
	return rows(func(f *expr.Frame, row int) error {
		from, to := f.Args[0].Span(row)
		n := f.Args[1].Ints[row]
		switch i, ok := position(n, to-from); {
		case ok:
			return putElement(f, 0, from+i)
		case n == 0:
			return errIndexZero
		case try:
			return putNull(f)
		}
		return outOfBounds{n, to - from}
	}).after(ofLastChild)
}

func arrayContains(f *expr.Frame, row int) error {
	i, sawNull := search(f, row)
	if sawNull {
		return putNull(f)
	}
	return putInt(f, bit(i >= 0))
}

func arrayPosition(f *expr.Frame, row int) error {
	i, _ := search(f, row)
	return putInt(f, int64(max(i+1-int(f.Args[0].Offsets[row]), 0)))
}

// extremeElement makes array_min, with order -1, and array_max, with 1.
func extremeElement(order int) impl {
	return rows(func(f *expr.Frame, row int) error {
		v, best := f.Args[0].Children[0], -1
		for i, end := f.Args[0].Span(row); i < end; i++ {
			if !v.IsNull(i) && (best < 0 || record.Compare(v, i, v, best) == order) {
				best = i
			}
		}
		if best < 0 {
			return putNull(f)
		}
		return putElement(f, 0, best)
	}).after(ofLastChild).with(total)
}

func arrayJoin(f *expr.Frame, row int) error {
	data, separator, parts := f.Out.Data, []byte(nil), f.Args[0].Children[0]
	for i, end := f.Args[0].Span(row); i < end; i++ {
		part := parts.Bytes(i)
		if parts.IsNull(i) {
			if len(f.Args) < 3 {
				continue
			}
			part = f.Args[2].Bytes(row)
		}
		data, separator = append(append(data, separator...), part...), f.Args[1].Bytes(row)
		if err := roomFor(f, row, data); err != nil {
			return err
		}
	}
	return putData(f, data)
}

func slice(f *expr.Frame, row int) error {
	from, to := f.Args[0].Span(row)
	start, length := f.Args[1].Ints[row], int(f.Args[2].Ints[row])
	switch i, ok := position(start, to-from); {
	case start == 0:
		return errIndexZero
	case length < 0:
		return errors.New("the length of a slice cannot be negative")
	case ok:
		f.Out.Children[0].AppendRange(f.Args[0].Children[0], from+i, min(from+i+length, to))
	}
	return endList(f)
}

func appendNulls(v *record.Vector, n int) {
	for range n {
		v.AppendNull()
	}
}

func arrayInsert(f *expr.Frame, row int) error {
	if f.Args[0].IsNull(row) || f.Args[1].IsNull(row) {
		return putNull(f)
	}
	from, to := f.Args[0].Span(row)
	n := f.Args[1].Ints[row]
	if n == 0 {
		return errIndexZero
	}
	at, _ := position(n, to-from+1)
	before, after := max(at-(to-from), 0), max(-at, 0) // the nulls on each side of the new element
	out := f.Out.Children[0]
	if err := f.Room(row, (before+after)*max(record.LeastSize(out.Type), 1)); err != nil {
		return err
	}
	cut := from + at - before + after
	out.AppendRange(f.Args[0].Children[0], from, cut)
	appendNulls(out, before)
	out.AppendRange(f.Args[2], row, row+1)
	appendNulls(out, after)
	out.AppendRange(f.Args[0].Children[0], cut, to)
	return endList(f)
}

// rearranging is a function that gives some of an array's elements, perhaps in another order.
func rearranging(rearrange func(f *expr.Frame, row int, elements []int32) []int32) impl {
	return columns(func(f *expr.Frame) {
		var picked []int32
		for row := range f.N {
			if start := len(picked); !f.Args[0].IsNull(row) {
				picked = appendSpan(picked, f.Args[0], row)
				picked = picked[:start+len(rearrange(f, row, picked[start:]))]
			}
			f.Out.Offsets = append(f.Out.Offsets, int32(len(picked)))
		}
		f.Out.Children[0].AppendRows(f.Args[0].Children[0], picked)
	}).with(total)
}

func arrayRemove(f *expr.Frame, row int, elements []int32) []int32 {
	return slices.DeleteFunc(elements, func(i int32) bool { return record.Compare(f.Args[0].Children[0], int(i), f.Args[1], row) == 0 })
}

func arrayCompact(f *expr.Frame, _ int, elements []int32) []int32 {
	return slices.DeleteFunc(elements, func(i int32) bool { return f.Args[0].Children[0].IsNull(int(i)) })
}

func sortArray(f *expr.Frame, row int, elements []int32) []int32 {
	v, order := f.Args[0].Children[0], int(2*intArg(f, 1, row, 1)-1)
	slices.SortStableFunc(elements, func(a, b int32) int { return order * record.Compare(v, int(a), v, int(b)) })
	return elements
}

func reverseArray(_ *expr.Frame, _ int, elements []int32) []int32 {
	slices.Reverse(elements)
	return elements
}

func shuffleArray(f *expr.Frame, _ int, elements []int32) []int32 {
	generatorOf(f, 1).Shuffle(len(elements), func(i, j int) { elements[i], elements[j] = elements[j], elements[i] })
	return elements
}

// A setOperation says which elements of the first of two arrays are kept.
type setOperation int

const (
	union setOperation = iota // all, and the second's too
	intersection
	difference
)

// fill resets the set to the elements of one row of a list.
func (s *valueSet) fill(list *record.Vector, row int) {
	s.reset()
	for i, end := list.Span(row); i < end; i++ {
		s.add(list.Children[0], i)
	}
}

func combining(op setOperation) impl {
	return rows(func(f *expr.Frame, row int) error {
		sets, lists := expr.State[struct{ given, second valueSet }](f), f.Args
		sets.given.reset()
		if op != union {
			sets.second.fill(lists[1], row)
			lists = lists[:1]
		}
		for _, list := range lists {
			v := list.Children[0]
			for i, end := list.Span(row); i < end; i++ {
				if op != union && (sets.second.find(v, i) >= 0) != (op == intersection) {
					continue
				}
				if _, added := sets.given.add(v, i); added {
					f.Out.Children[0].AppendRange(v, i, i+1)
				}
			}
		}
		return endList(f)
	}).after(unifyAll).with(total)
}

func bindOverlap(c *expr.Call) error {
	_, err := unify(places(c.Args, 0, 1))
	return err
}

func hasNull(list *record.Vector, row int) bool {
	nulls := list.Children[0].Nulls
	from, to := list.Span(row)
	return slices.Contains(nulls[min(from, len(nulls)):min(to, len(nulls))], true)
}

func arraysOverlap(f *expr.Frame, row int) error {
	a, b, set := f.Args[0], f.Args[1], expr.State[valueSet](f)
	set.fill(b, row)
	for i, end := a.Span(row); i < end; i++ {
		if !a.Children[0].IsNull(i) && set.find(a.Children[0], i) >= 0 {
			return putInt(f, 1)
		}
	}
	if entryCount(a, row) > 0 && entryCount(b, row) > 0 && (hasNull(a, row) || hasNull(b, row)) {
		return putNull(f)
	}
	return putInt(f, 0)
}

// appendEntries appends the entries of one row of a list to the unfinished last row of out.
func appendEntries(out, list *record.Vector, row int) {
	from, to := list.Span(row)
	for k, part := range out.Children {
		part.AppendRange(list.Children[k], from, to)
	}
}

func concatArrays(f *expr.Frame, row int) error {
	for _, v := range f.Args {
		appendEntries(f.Out, v, row)
	}
	return endList(f)
}

func bindFlatten(c *expr.Call) error {
	c.T = partType(c.Args[0], 0)
	if c.T.Kind != record.Array {
		return fmt.Errorf("flatten takes an array of arrays, not %s", c.Args[0].Type())
	}
	return nil
}

func flatten(f *expr.Frame, row int) error {
	if hasNull(f.Args[0], row) {
		return putNull(f)
	}
	for i, end := f.Args[0].Span(row); i < end; i++ {
		appendEntries(f.Out, f.Args[0].Children[0], i)
	}
	return endList(f)
}

// bindArraysZip names each field by its position. The caller may give them the names of columns.
func bindArraysZip(c *expr.Call) error {
	var fields record.Schema
	for i, arg := range c.Args {
		fields = append(fields, record.Field{Name: strconv.Itoa(i), Type: partType(arg, 0)})
	}
	c.T = record.ArrayOf(record.StructOf(fields))
	return nil
}

func arraysZip(f *expr.Frame, row int) error {
	structs, n := f.Out.Children[0], 0
	for _, list := range f.Args {
		n = max(n, entryCount(list, row))
	}
	if err := f.Room(row, n*record.LeastSize(structs.Type)); err != nil {
		return err
	}
	for k, list := range f.Args {
		appendPadded(structs.Children[k], list, row, n)
	}
	structs.EndStructs(n)
	return endList(f)
}
