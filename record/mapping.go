package record

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/streamd/streamd/record/decimal"
)

// Mapping converts between Go values and rows. It is safe for concurrent use.
//
// Each exported field of a struct is a column, named by its json tag or else as
// it is in Go; the fields of an embedded struct count as the outer one's. Any
// other T is one column, named "value".
//
//	bool, string, []byte         BOOLEAN, STRING, BINARY
//	int8, int16, int32           TINYINT, SMALLINT, INT
//	int, int64                   BIGINT
//	uint8, uint16, uint32        SMALLINT, INT, BIGINT
//	uint, uint64                 DECIMAL(20,0)
//	float32, float64             FLOAT, DOUBLE
//	time.Time, time.Duration     TIMESTAMP and INTERVAL, to the microsecond
//	decimal.Decimal              DECIMAL(10,2), given the tag `decimal:"10,2"`
//	slices, structs              ARRAY, STRUCT
//
// A null or a missing field becomes a nil pointer or slice, and a nil becomes a null. A field of any other type
// accepts a null only if its json tag says omitempty or omitzero, and then gets its zero value.
type Mapping[T any] struct {
	fields fieldBindings
}

// MappingOf compiles the mapping of a type.
func MappingOf[T any]() (*Mapping[T], error) {
	t := reflect.TypeFor[T]()
	var c compiler
	fields, err := c.field(reflect.StructField{Name: "value", Type: t, Anonymous: true})
	if err == nil {
		err = fields.check(t)
	}
	if err != nil {
		return nil, fmt.Errorf("%v cannot be a row: %w", t, err)
	}
	return &Mapping[T]{fields}, nil
}

// Schema returns the columns.
func (m *Mapping[T]) Schema() Schema { return m.fields.schema() }

// IsPointer reports whether a column's Go type is a pointer.
func (m *Mapping[T]) IsPointer(column int) bool { return m.fields[column].pointer }

// Rows appends the rows of b, which has the mapping's schema, to dst. They share no memory with b. The rows of one call share
// an allocation for each column, so clone a string that you keep much longer than the other rows.
//
// A row with a null that T cannot hold is rejected for the given reason and left
// out of the origin that is returned. If b has no origin, it is an error.
func (m *Mapping[T]) Rows(dst []T, b *Batch, reason Reason) ([]T, Origin, error) {
	if !m.fields.mayRefuse(b.Columns) {
		return m.Lenient(dst, b), b.Origin, nil
	}
	keep := make([]int32, 0, b.Len)
	for row := range b.Len {
		if err := m.Refusal(b, row); err == nil {
			keep = append(keep, int32(row))
		} else if err := b.Origin.RejectOrFail(row, reason, err); err != nil {
			return dst, Origin{}, err
		}
	}
	kept := NewBatch(m.Schema())
	kept.Take(b, keep)
	return m.Lenient(dst, kept), kept.Origin, nil
}

// Refusal returns why T cannot hold a row of b, or nil.
func (m *Mapping[T]) Refusal(b *Batch, row int) error { return m.fields.refusal(b.Columns, row) }

// Lenient is Rows with a zero value for every null, for a caller that asks for each Refusal itself.
func (m *Mapping[T]) Lenient(dst []T, b *Batch) []T {
	if b.Len == 0 {
		return dst
	}
	base := len(dst)
	dst = slices.Grow(dst, b.Len)[:base+b.Len]
	clear(dst[base:])
	m.fields.read(b.Columns, valuesOf(dst[base:]))
	return dst
}

// Fill replaces the rows of b, which has the mapping's schema, and clears its
// origin. If a value does not fit its column, it leaves b empty.
func (m *Mapping[T]) Fill(b *Batch, rows []T) error {
	b.Reset()
	if len(rows) == 0 {
		return nil
	}
	if err := m.fields.write(b.Columns, valuesOf(rows)); err != nil {
		b.Reset()
		return err
	}
	b.Len = len(rows)
	return nil
}

// compiler makes bindings. It lists the enclosing types, to detect a type that contains itself.
type compiler []reflect.Type

// field returns the columns of one struct field: none, one, or those embedded in it.
func (c compiler) field(f reflect.StructField) (fields fieldBindings, err error) {
	name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
	switch {
	case f.Tag.Get("json") == "-":
		return nil, nil
	case f.Anonymous && name == "" && isRecord(f.Type):
		fields, err = c.fields(f.Type)
		for i := range fields {
			fields[i].offset += f.Offset
		}
		return fields, err
	case f.Anonymous && name == "" && f.Type.Kind() == reflect.Pointer && isRecord(f.Type.Elem()):
		return nil, fmt.Errorf("use %v in place of the pointer to it", f.Type.Elem())
	case !f.IsExported():
		return nil, nil
	}
	b, err := c.bind(f.Type, f.Tag)
	if err != nil {
		return nil, &FieldError{f.Name, err}
	}
	for option := range strings.SplitSeq(options, ",") {
		b.nullable = b.nullable || option == "omitempty" || option == "omitzero"
	}
	return fieldBindings{{b, cmp.Or(name, f.Name), f.Offset}}, nil
}

func isRecord(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]() && t != reflect.TypeFor[decimal.Decimal]()
}

func (c compiler) fields(t reflect.Type) (all fieldBindings, err error) {
	for f := range t.Fields() {
		fields, err := c.field(f)
		if err != nil {
			return nil, err
		}
		all = append(all, fields...)
	}
	return all, nil
}

func (fs fieldBindings) check(t reflect.Type) error {
	if len(fs) == 0 && t.Size() > 0 {
		return fmt.Errorf("%v has no exported fields", t)
	}
	names := fs.schema().Names()
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("two fields are named %q", name)
		}
	}
	return nil
}

func (c compiler) bind(t reflect.Type, tag reflect.StructTag) (binding, error) {
	if slices.Contains(c, t) {
		return binding{}, fmt.Errorf("%v contains itself", t)
	}
	c = append(c, t)
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return bindTime(), nil
	case t == reflect.TypeFor[time.Duration]():
		return bindDuration(), nil
	case t == reflect.TypeFor[decimal.Decimal]():
		var precision, scale int
		if _, err := fmt.Sscanf(tag.Get("decimal"), "%d,%d", &precision, &scale); err != nil ||
			precision < 1 || precision > decimal.MaxPrecision || scale < 0 || scale > precision {
			return binding{}, errors.New(`a decimal needs its precision, up to 38, and scale in a tag such as decimal:"10,2"`)
		}
		return bindDecimal(DecimalOf(precision, scale)), nil
	case kind == reflect.Struct:
		fields, err := c.fields(t)
		if err == nil {
			err = fields.check(t)
		}
		return bindStruct(fields), err
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return bindBytes().orNil(), nil
	case kind == reflect.Slice:
		element, err := c.bind(t.Elem(), tag)
		return bindSlice(t.Elem(), element).orNil(), err
	case kind == reflect.Pointer:
		target, err := c.bind(t.Elem(), tag)
		return bindPointer(t.Elem(), target).orNil(), err
	}
	if b, ok := scalarBindings[t.Kind()]; ok {
		return b, nil
	}
	return binding{}, fmt.Errorf("%v has no column type; leave it out with the tag json:\"-\"", t)
}

// values is n Go values of one type, stride bytes apart.
type values struct {
	base   unsafe.Pointer
	stride uintptr
	n      int
}

func valuesOf[T any](s []T) values {
	return values{unsafe.Pointer(&s[0]), unsafe.Sizeof(s[0]), len(s)}
}

func newValues(t reflect.Type, n int) values {
	return values{reflect.MakeSlice(reflect.SliceOf(t), n, n).UnsafePointer(), t.Size(), n}
}

func at[V any](vs values, i int) *V { return (*V)(unsafe.Add(vs.base, uintptr(i)*vs.stride)) }
