package function

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/keys"
)

// Field selects a field of a struct, or of each struct in an array, or a key of a map.
func Field(of expr.Expr, name string) (expr.Expr, error) {
	t := of.Type()
	inArray := t.Kind == record.Array
	if inArray {
		t = t.Fields[0].Type
	}
	if of.Type().Kind == record.Map {
		return Apply("[]", of, expr.Text(name))
	}
	if t.Kind != record.Struct {
		return nil, fmt.Errorf("%.80s is %s, so it has no field %q", of, of.Type(), name)
	}
	k := t.Fields.Index(name)
	if k < 0 {
		return nil, fmt.Errorf("%.80s has no field %q%s", of, name, suggest.Hint(name, t.Fields.Names()))
	}
	c := &expr.Call{Name: ".", Args: []expr.Expr{of, expr.Text(t.Fields[k].Name)}, T: t.Fields[k].Type, Traits: expr.Total}
	c.Kernel = func(f *expr.Frame) { f.Out.AppendRange(f.Args[0].Children[k], 0, f.N) }
	if inArray {
		c.T = record.ArrayOf(c.T)
		c.Kernel = eachRow(func(f *expr.Frame, row int) error {
			structs := f.Args[0].Children[0]
			for i, end := f.Args[0].Span(row); i < end; i++ {
				if structs.IsNull(i) {
					f.Out.Children[0].AppendNull()
				} else {
					f.Out.Children[0].AppendRange(structs.Children[k], i, i+1)
				}
			}
			return endList(f)
		})
	}
	return c, nil
}

func endList(f *expr.Frame) error {
	f.Out.EndList()
	return nil
}

// makeList deals its arguments out to the elements of an array, or the keys and values of a map.
func makeList(f *expr.Frame, row int) error {
	for i, v := range f.Args {
		f.Out.Children[i%len(f.Out.Children)].AppendRange(v, row, row+1)
	}
	return endList(f)
}

func bindArray(c *expr.Call) error {
	c.T = record.ArrayOf(c.T)
	return nil
}

func bindMap(c *expr.Call) error {
	if len(c.Args)%2 != 0 {
		return errors.New("map takes a value after each key")
	}
	key, err := unify(places(c.Args, 0, 2))
	if err != nil {
		return err
	}
	value, err := unify(places(c.Args, min(1, len(c.Args)), 2))
	c.T = record.MapOf(key, value)
	return err
}

func makeMap(f *expr.Frame, row int) error {
	for i := 0; i < len(f.Args); i += 2 {
		if f.Args[i].IsNull(row) {
			return errors.New("a map's key cannot be null")
		}
		for j := 0; j < i; j += 2 {
			if keys.Compare(f.Args[i], row, f.Args[j], row) == 0 {
				return fmt.Errorf("the key %.64q is given twice", record.AppendText(nil, f.Args[i], row))
			}
		}
	}
	return makeList(f, row)
}

func bindNamedStruct(c *expr.Call) error {
	if len(c.Args)%2 != 0 {
		return errors.New("named_struct takes a value after each name")
	}
	c.T = record.StructOf(nil)
	for i := 0; i < len(c.Args); i += 2 {
		name, err := constant(c, i)
		if err != nil || name.Type().Kind != record.String || name.Masked != "" {
			return fmt.Errorf("argument %d of named_struct must be a name in quotes", i+1)
		}
		c.T.Fields = append(c.T.Fields, record.Field{Name: string(name.Value.Bytes(0)), Type: c.Args[i+1].Type()})
	}
	return nil
}

func makeStruct(f *expr.Frame) {
	for k, field := range f.Out.Children {
		field.AppendRange(f.Args[2*k+1], 0, f.N)
	}
	f.Out.EndStructs(f.N)
}

func size(f *expr.Frame, row int) error {
	from, to := f.Args[0].Span(row)
	return putInt(f, int64(to-from))
}

// ofLastChild gives a call the type of its array's elements or its map's values.
func ofLastChild(c *expr.Call) error {
	c.T = c.T.Fields[len(c.T.Fields)-1].Type
	return nil
}

func putElement(f *expr.Frame, child, i int) error {
	f.Out.AppendRange(f.Args[0].Children[child], i, i+1)
	return nil
}

func subscript(f *expr.Frame, row int) error {
	from, to := f.Args[0].Span(row)
	n := f.Args[1].Ints[row]
	if n < 0 || n >= int64(to-from) {
		return outOfBounds{n, to - from}
	}
	return putElement(f, 0, from+int(n))
}

func elementAt(try bool) impl {
	return rows(func(f *expr.Frame, row int) error {
		from, to := f.Args[0].Span(row)
		i, err := position(f.Args[1].Ints[row], to-from)
		switch {
		case err == nil:
			return putElement(f, 0, from+i)
		case try && !errors.Is(err, errIndexZero):
			return putNull(f)
		}
		return err
	}).after(ofLastChild)
}

// bindSearch brings the sought value and the array's elements, or the map's keys, to one type.
func bindSearch(c *expr.Call) (err error) {
	list := c.Args[0].Type()
	list.Fields = slices.Clone(list.Fields)
	if list.Fields[0].Type, err = Common(list.Fields[0].Type, c.Args[1].Type()); err != nil {
		return err
	}
	if list.Kind == record.Map {
		c.T = list.Fields[1].Type
	}
	return errors.Join(coerceAll(c.Args[:1], list), coerceAll(c.Args[1:], list.Fields[0].Type))
}

func search(f *expr.Frame, row int) (at int, sawNull bool) {
	among := f.Args[0].Children[0]
	for i, end := f.Args[0].Span(row); i < end; i++ {
		if keys.Compare(among, i, f.Args[1], row) == 0 {
			return i, false
		}
		sawNull = sawNull || among.IsNull(i)
	}
	return -1, sawNull
}

func valueAt(f *expr.Frame, row int) error {
	if i, _ := search(f, row); i >= 0 {
		return putElement(f, 1, i)
	}
	return putNull(f)
}

func arrayContains(f *expr.Frame, row int) error {
	i, sawNull := search(f, row)
	if sawNull {
		return putNull(f)
	}
	return putInt(f, bit(i >= 0))
}

func fieldByName(args []expr.Expr) (expr.Expr, error) {
	name, err := constant(&expr.Call{Name: "a struct's []", Args: args}, 1)
	if err != nil {
		return nil, err
	}
	return Field(args[0], string(name.Value.Bytes(0)))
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
	}
	return putData(f, data)
}

// rearranging is a function that gives some of an array's elements in another order.
func rearranging(rearrange func(f *expr.Frame, row int, elements []int32) []int32) impl {
	return rows(func(f *expr.Frame, row int) error {
		elements := expr.State[[]int32](f)
		*elements = (*elements)[:0]
		for i, end := f.Args[0].Span(row); i < end; i++ {
			*elements = append(*elements, int32(i))
		}
		f.Out.Children[0].AppendRows(f.Args[0].Children[0], rearrange(f, row, *elements))
		return endList(f)
	}).with(expr.Total)
}

func sortArray(f *expr.Frame, row int, elements []int32) []int32 {
	v, order := f.Args[0].Children[0], int(2*intArg(f, 1, row, 1)-1)
	slices.SortStableFunc(elements, func(a, b int32) int { return order * keys.Compare(v, int(a), v, int(b)) })
	return elements
}

func reverseArray(_ *expr.Frame, _ int, elements []int32) []int32 {
	slices.Reverse(elements)
	return elements
}

func unifyAll(c *expr.Call) (err error) {
	c.T, err = unify(places(c.Args, 0, 1))
	return err
}

func concatArrays(f *expr.Frame, row int) error {
	for _, v := range f.Args {
		from, to := v.Span(row)
		f.Out.Children[0].AppendRange(v.Children[0], from, to)
	}
	return endList(f)
}

// mapPart makes map_keys, with child 0, and map_values, with 1.
func mapPart(child int) impl {
	return rows(func(f *expr.Frame, row int) error {
		from, to := f.Args[0].Span(row)
		f.Out.Children[0].AppendRange(f.Args[0].Children[child], from, to)
		return endList(f)
	}).after(func(c *expr.Call) error {
		c.T = record.ArrayOf(c.T.Fields[child].Type)
		return nil
	})
}
