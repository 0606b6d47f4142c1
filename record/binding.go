package record

import (
	"fmt"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/streamd/streamd/record/decimal"
)

// binding moves a whole column between a vector and Go values of one type.
type binding struct {
	typ   Type
	load  func(v *Vector, to values) // fills every row, even the null ones; to must have at least one
	zero  func(p unsafe.Pointer)
	write func(v *Vector, from values) error // appends

	nullable bool
	pointer  bool
	parts    fieldBindings // one for each child of the vector
}

func (b binding) read(v *Vector, to values) {
	if to.n == 0 {
		return
	}
	b.load(v, to)
	for i, null := range v.Nulls[:min(to.n, len(v.Nulls))] {
		if null {
			b.zero(unsafe.Pointer(at[byte](to, i)))
		}
	}
}

func zero[V any](p unsafe.Pointer) { *(*V)(p) = *new(V) }

var scalarBindings = map[reflect.Kind]binding{
	reflect.Bool:    bindInt[uint8](Type{Kind: Boolean}), // a bool is a byte that is 0 or 1
	reflect.Int8:    bindInt[int8](Type{Kind: TinyInt}),
	reflect.Int16:   bindInt[int16](Type{Kind: SmallInt}),
	reflect.Int32:   bindInt[int32](Type{Kind: Int}),
	reflect.Int64:   bindInt[int64](Type{Kind: BigInt}),
	reflect.Int:     bindInt[int](Type{Kind: BigInt}),
	reflect.Uint8:   bindInt[uint8](Type{Kind: SmallInt, Unsigned: 8}),
	reflect.Uint16:  bindInt[uint16](Type{Kind: Int, Unsigned: 16}),
	reflect.Uint32:  bindInt[uint32](Type{Kind: BigInt, Unsigned: 32}),
	reflect.Uint64:  bindUnsigned[uint64](),
	reflect.Uint:    bindUnsigned[uint](),
	reflect.Float32: bindFloat[float32](Float),
	reflect.Float64: bindFloat[float64](Double),
	reflect.String:  bindString(),
}

type number interface {
	int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | float32 | float64
}

func scatter[V, C number](column []C, to values) {
	for i, x := range column[:to.n] {
		*at[V](to, i) = V(x)
	}
}

func gather[V, C number](column []C, from values) []C {
	column = slices.Grow(column, from.n)
	for i := range from.n {
		column = append(column, C(*at[V](from, i)))
	}
	return column
}

func bindInt[V number](t Type) binding {
	return binding{typ: t, load: func(v *Vector, to values) { scatter[V](v.Ints, to) }, zero: zero[V], write: func(v *Vector, from values) error {
		v.Ints = gather[V](v.Ints, from)
		return nil
	}}
}

func bindFloat[V number](k Kind) binding {
	return binding{typ: Type{Kind: k}, load: func(v *Vector, to values) { scatter[V](v.Floats, to) }, zero: zero[V], write: func(v *Vector, from values) error {
		v.Floats = gather[V](v.Floats, from)
		return nil
	}}
}

// bindEach binds a type whose values are converted one at a time.
func bindEach[V any](t Type, get func(v *Vector, row int) V, add func(v *Vector, x *V) error) binding {
	load := func(v *Vector, to values) {
		for i := range to.n {
			*at[V](to, i) = get(v, i)
		}
	}
	return binding{typ: t, load: load, zero: zero[V], write: func(v *Vector, from values) error {
		for i := range from.n {
			if err := add(v, at[V](from, i)); err != nil {
				return err
			}
		}
		return nil
	}}
}

func bindUnsigned[V uint | uint64]() binding {
	return bindEach(Type{Kind: Decimal, Precision: 20, Unsigned: 64},
		func(v *Vector, row int) V { return V(v.Wide[row].Lo) },
		func(v *Vector, x *V) error {
			v.Wide = append(v.Wide, decimal.Int128{Lo: uint64(*x)})
			return nil
		})
}

func bindTime() binding {
	return bindEach(Type{Kind: Timestamp},
		func(v *Vector, row int) time.Time { return time.UnixMicro(v.Ints[row]).UTC() },
		func(v *Vector, t *time.Time) error {
			v.Ints = append(v.Ints, t.UnixMicro())
			return nil
		})
}

func bindDuration() binding {
	return bindEach(Type{Kind: Interval},
		func(v *Vector, row int) time.Duration { return time.Duration(v.Ints[row]) * time.Microsecond },
		func(v *Vector, d *time.Duration) error {
			v.Ints = append(v.Ints, d.Microseconds())
			return nil
		})
}

func bindDecimal(t Type) binding {
	return bindEach(t,
		func(v *Vector, row int) decimal.Decimal {
			return decimal.Decimal{Unscaled: v.Decimal(row), Scale: t.Scale}
		},
		func(v *Vector, d *decimal.Decimal) error {
			if x, ok := d.Unscaled.Rescale(d.Scale, t.Scale); !ok || !v.AppendDecimal(x) {
				return fmt.Errorf("%v does not fit %v", d, t)
			}
			return nil
		})
}

func bindString() binding {
	load := func(v *Vector, to values) {
		all, from := string(v.Data), int32(0)
		for i, end := range v.Offsets[1 : to.n+1] {
			*at[string](to, i), from = all[from:end], end
		}
	}
	return binding{typ: Type{Kind: String}, load: load, zero: zero[string], write: writeStrings}
}

func bindBytes() binding {
	load := func(v *Vector, to values) {
		all, from := append([]byte{}, v.Data...), int32(0)
		for i, end := range v.Offsets[1 : to.n+1] {
			*at[[]byte](to, i), from = all[from:end:end], end
		}
	}
	b := bindEach(Type{Kind: Binary}, nil, func(v *Vector, value *[]byte) error {
		if *value == nil {
			v.AppendNull()
		} else {
			v.AppendBytes(*value)
		}
		return nil
	})
	b.load = load
	return b
}

func writeStrings(v *Vector, from values) error {
	for i := range from.n {
		v.Data = append(v.Data, *at[string](from, i)...)
		v.EndBytes()
	}
	return nil
}

func bindPointer(t reflect.Type, target binding) binding {
	b := bindEach(target.typ, nil, func(v *Vector, p *unsafe.Pointer) error {
		if *p == nil {
			v.AppendNull()
			return nil
		}
		return target.write(v, values{base: *p, n: 1})
	})
	b.parts, b.pointer = target.parts, true
	b.load = func(v *Vector, to values) {
		targets := newValues(t, to.n)
		target.load(v, targets)
		for i := range to.n {
			*at[*byte](to, i) = at[byte](targets, i)
		}
	}
	return b
}

// slice is how Go holds a slice of any type.
type slice struct {
	data     unsafe.Pointer
	len, cap int
}

func bindSlice(t reflect.Type, element binding) binding {
	stride := t.Size()
	b := bindEach(ArrayOf(element.typ), nil, func(v *Vector, s *slice) (err error) {
		if s.data == nil {
			v.AppendNull()
			return nil
		}
		if s.len > 0 {
			err = element.write(v.Children[0], values{s.data, stride, s.len})
		}
		v.EndList()
		return err
	})
	b.parts = fieldBindings{{binding: element}}
	b.load = func(v *Vector, to values) {
		elements := newValues(t, v.Children[0].Len())
		element.read(v.Children[0], elements)
		for i := range to.n {
			*at[slice](to, i) = slice{data: elements.base} // empty, and not nil
			if from, end := v.Span(i); from < end {
				*at[slice](to, i) = slice{unsafe.Pointer(at[byte](elements, from)), end - from, end - from}
			}
		}
	}
	return b
}

type fieldBindings []fieldBinding

type fieldBinding struct {
	binding
	name   string
	offset uintptr
}

func (f *fieldBinding) in(structs values) values {
	structs.base = unsafe.Add(structs.base, f.offset)
	return structs
}

func (fs fieldBindings) schema() Schema {
	schema := make(Schema, len(fs))
	for i, f := range fs {
		schema[i] = Field{f.name, f.typ}
	}
	return schema
}

func (fs fieldBindings) read(columns []*Vector, to values) {
	for i := range fs {
		fs[i].read(columns[i], fs[i].in(to))
	}
}

func (fs fieldBindings) write(columns []*Vector, from values) error {
	for i := range fs {
		if err := fs[i].write(columns[i], fs[i].in(from)); err != nil {
			return &FieldError{fs[i].name, err}
		}
	}
	return nil
}

func bindStruct(fields fieldBindings) binding {
	return binding{
		typ:   StructOf(fields.schema()),
		parts: fields,
		load:  func(v *Vector, to values) { fields.read(v.Children, to) },
		zero: func(p unsafe.Pointer) {
			for i := range fields {
				fields[i].zero(unsafe.Add(p, fields[i].offset))
			}
		},
		write: func(v *Vector, from values) error {
			v.EndStructs(from.n)
			return fields.write(v.Children, from)
		},
	}
}
