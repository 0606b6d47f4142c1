package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/internal/ascii"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// Writer encodes rows as messages of one type. It writes the bytes that Protobuf's own libraries do, with fields
// in the order of their numbers and no needless zeros, so equal keys go to one partition. It is not safe for concurrent use.
type Writer struct {
	root      emitFields
	converter record.Converter
	err       error
}

type (
	// emit appends a value, or notes in the Writer why it cannot.
	emit       func(dst []byte, v *record.Vector, row int) []byte
	emitFields func(dst []byte, columns []*record.Vector, row int) []byte
)

// NewWriter returns a writer of rows whose columns are all among the message's fields.
func NewWriter(m Message, columns record.Schema) (w *Writer, err error) {
	w = &Writer{}
	w.root, err = w.fields(m, columns)
	return w, err
}

// Append appends a row, or fails if one of its values does not fit its field.
func (w *Writer) Append(dst []byte, b *record.Batch, row int) ([]byte, error) {
	w.err = nil
	dst = w.root(dst, b.Columns, row)
	return dst, w.err
}

// fieldPlan is how one column is written.
type fieldPlan struct {
	field  field
	column int
	emit   emit
	rivals []int // the earlier columns that are in its oneof
}

func (w *Writer) fields(m Message, columns record.Schema) (emitFields, error) {
	var plans []fieldPlan
	has := func(f field) bool { return slices.ContainsFunc(plans, func(p fieldPlan) bool { return p.field == f }) }
	for i, column := range columns {
		f := fieldNamed(m, column.Name)
		if f == nil || has(f) {
			return nil, fmt.Errorf("the message %s has no field %q%s", m.FullName(), column.Name, suggest.Hint(column.Name, FieldNames(m)))
		}
		e, err := w.field(f, column.Type)
		if err != nil {
			return nil, &record.FieldError{Field: column.Name, Err: err}
		}
		p := fieldPlan{field: f, column: i, emit: e}
		for _, earlier := range plans {
			if oneof := f.ContainingOneof(); oneof != nil && oneof == earlier.field.ContainingOneof() {
				p.rivals = append(p.rivals, earlier.column)
			}
		}
		plans = append(plans, p)
	}
	for i := range m.RequiredNumbers().Len() {
		if f := m.Fields().ByNumber(m.RequiredNumbers().Get(i)); !has(f) {
			return nil, fmt.Errorf("the message %s requires the field %q, and the output lacks it", m.FullName(), f.Name())
		}
	}
	slices.SortFunc(plans, func(a, b fieldPlan) int { return cmp.Compare(a.field.Number(), b.field.Number()) })
	return func(dst []byte, vectors []*record.Vector, row int) []byte {
		for i := range plans {
			p := &plans[i]
			dst = p.emit(dst, vectors[p.column], row)
			for _, rival := range p.rivals {
				if !vectors[rival].IsNull(row) && !vectors[p.column].IsNull(row) {
					w.err = fmt.Errorf("%s is not null either, and the oneof %s holds only one of them", columns[rival].Name, p.field.ContainingOneof().Name())
				}
			}
			if w.err != nil {
				w.err = &record.FieldError{Field: columns[p.column].Name, Err: w.err}
				break
			}
		}
		return dst
	}, nil
}

var (
	errNull        = errors.New("it is null, and the schema requires it")
	errNullElement = errors.New("it has a null in it, which no list or map of Protobuf can hold")
	errFalse       = errors.New("it is false, and a message with no fields can only be true or null")
)

// field returns how to write a whole field, with its tags. A null writes nothing.
func (w *Writer) field(f field, t record.Type) (emit, error) {
	if isRepeated(f) {
		return w.list(f, t)
	}
	value, err := w.afterTag(f, t)
	required, dropsZero := f.Cardinality() == protoreflect.Required, !f.HasPresence() && !f.ContainingMessage().IsMapEntry()
	tag := tagOf(f)
	return func(dst []byte, v *record.Vector, row int) []byte {
		if v.IsNull(row) {
			if required {
				w.err = errNull
			}
			return dst
		}
		start := len(dst)
		dst = appendVarint(dst, tag)
		valueStart := len(dst)
		dst = value(dst, v, row)
		if dropsZero && dst[valueStart] == 0 && slices.Max(dst[valueStart:]) == 0 {
			return dst[:start]
		}
		return dst
	}, err
}

func tagOf(f field) uint64 { return protowire.EncodeTag(f.Number(), kinds[f.Kind()].wire) }

// appendVarint appends a varint, with a fast path for a small number.
func appendVarint(dst []byte, x uint64) []byte {
	if x < 0x80 {
		return append(dst, byte(x))
	}
	return protowire.AppendVarint(dst, x)
}

func (w *Writer) list(f field, t record.Type) (emit, error) {
	var element emit // of the list's vector, and a row of its children
	var err error
	switch key, value, isMap := entryOf(f); {
	case t.Kind == record.Map && isMap:
		element, err = w.entry(f, key, value, t)
	case t.Kind == record.Array:
		var item emit
		item, err = w.afterTag(f, t.Fields[0].Type)
		element = func(dst []byte, v *record.Vector, at int) []byte { return item(dst, v.Children[0], at) }
	default:
		return nil, errMismatch(t, spell(f))
	}
	tag, packed := tagOf(f), f.IsPacked()
	elements := func(dst []byte, v *record.Vector, row int) []byte {
		last := v.Children[len(v.Children)-1]
		for at, end := v.Span(row); at < end && w.err == nil; at++ {
			switch {
			case last.IsNull(at):
				w.err = errNullElement
			case packed:
				dst = element(dst, v, at)
			default:
				dst = element(appendVarint(dst, tag), v, at)
			}
		}
		return dst
	}
	if packed {
		numbers := withLength(elements)
		elements = func(dst []byte, v *record.Vector, row int) []byte {
			return numbers(protowire.AppendTag(dst, f.Number(), protowire.BytesType), v, row)
		}
	}
	return func(dst []byte, v *record.Vector, row int) []byte {
		if from, to := v.Span(row); from == to || v.IsNull(row) {
			return dst
		}
		return elements(dst, v, row)
	}, err
}

func (w *Writer) entry(f, key, value field, t record.Type) (emit, error) {
	putKey, keyErr := w.field(key, t.Fields[0].Type)
	putValue, valueErr := w.field(value, t.Fields[1].Type)
	return delimited(f, func(dst []byte, v *record.Vector, at int) []byte {
		return putValue(putKey(dst, v.Children[0], at), v.Children[1], at)
	}), cmp.Or(keyErr, valueErr)
}

// afterTag returns how to write one value of a field, without its tag.
func (w *Writer) afterTag(f field, t record.Type) (emit, error) {
	value, err := w.value(f, t)
	if f.Message() != nil {
		value = delimited(f, value)
	}
	return value, err
}

// delimited marks where the fields of a message end.
func delimited(f field, fields emit) emit {
	if f.Kind() != protoreflect.GroupKind {
		return withLength(fields)
	}
	return func(dst []byte, v *record.Vector, row int) []byte {
		return protowire.AppendTag(fields(dst, v, row), f.Number(), protowire.EndGroupType)
	}
}

// withLength leaves one byte for the length, and moves the contents along if that is too little.
func withLength(contents emit) emit {
	return func(dst []byte, v *record.Vector, row int) []byte {
		start := len(dst)
		dst = contents(append(dst, 0), v, row)
		size := len(dst) - start - 1
		if size < 0x80 {
			dst[start] = byte(size)
			return dst
		}
		var length [10]byte
		return slices.Replace(dst, start, start+1, protowire.AppendVarint(length[:0], uint64(size))...)
	}
}

// value returns how to write a scalar, or the fields of a message, that is not null.
func (w *Writer) value(f field, t record.Type) (emit, error) {
	if err := checkDefined(f); err != nil {
		return nil, err
	}
	switch of := f.Message(); {
	case of == nil && !t.Kind.IsNested():
		return w.scalar(f, t), nil
	case of == nil:
	case t.Kind == record.Struct:
		fields, err := w.fields(of, t.Fields)
		return func(dst []byte, v *record.Vector, row int) []byte { return fields(dst, v.Children, row) }, err
	case unwraps(of, t):
		return w.field(of.Fields().Get(0), t)
	case knownTypeOf(of) != nil && !t.Kind.IsNested():
		return w.writeKnown(f, knownTypeOf(of), t), nil
	case t.Kind == record.String || t.Kind == record.Null:
		return w.writeFromJSON(of), nil
	case t.Kind == record.Binary:
		return func(dst []byte, v *record.Vector, row int) []byte { return append(dst, v.Bytes(row)...) }, nil
	case t.Kind == record.Boolean && of.Fields().Len() == 0:
		return func(dst []byte, v *record.Vector, row int) []byte {
			if v.Ints[row] == 0 {
				w.err = errFalse
			}
			return dst
		}, nil
	}
	return nil, errMismatch(t, spellValue(f))
}

// converted returns an emit of the type t, given one of the type own.
func (w *Writer) converted(own, t record.Type, direct emit) emit {
	if own.Holds(t) {
		return direct
	}
	scratch := record.NewVector(own)
	return func(dst []byte, v *record.Vector, row int) []byte {
		scratch.Reset()
		if err := w.converter.Append(scratch, v, row); err != nil {
			w.err = err
			return dst
		}
		return direct(dst, scratch, 0)
	}
}

func (w *Writer) scalar(f field, t record.Type) emit {
	kind := f.Kind()
	if kind == protoreflect.EnumKind && t.IsNumber() {
		kind = protoreflect.Int32Kind
	}
	own, wire := kinds[kind].own, kinds[kind].wire
	if wire == protowire.BytesType {
		isText := kind == protoreflect.StringKind
		return w.converted(own, t, func(dst []byte, v *record.Vector, row int) []byte {
			data := v.Bytes(row)
			if isText && !ascii.Valid(data) && !utf8.Valid(data) {
				w.err = errNotUTF8
			}
			return append(appendVarint(dst, uint64(len(data))), data...)
		})
	}
	if isInteger(t) && (isInteger(own) || own.Kind == record.Decimal) {
		own = record.Type{Kind: record.BigInt} // numberOf checks the range
	}
	number := w.numberOf(f, kind)
	return w.converted(own, t, func(dst []byte, v *record.Vector, row int) []byte {
		switch x := number(v, row); wire {
		case protowire.Fixed32Type:
			return protowire.AppendFixed32(dst, uint32(x))
		case protowire.Fixed64Type:
			return protowire.AppendFixed64(dst, x)
		default:
			return appendVarint(dst, x)
		}
	})
}

// numberOf returns how to get the number that the wire holds for a value of a kind.
func (w *Writer) numberOf(f field, kind protoreflect.Kind) func(v *record.Vector, row int) uint64 {
	least, most := int64(math.MinInt64), int64(math.MaxInt64)
	switch kind {
	case protoreflect.FloatKind:
		return func(v *record.Vector, row int) uint64 { return uint64(math.Float32bits(float32(v.Floats[row]))) }
	case protoreflect.DoubleKind:
		return func(v *record.Vector, row int) uint64 { return math.Float64bits(v.Floats[row]) }
	case protoreflect.EnumKind:
		return w.enumNumber(f.Enum())
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		least, most = math.MinInt32, math.MaxInt32
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		least, most = 0, math.MaxUint32
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		least = 0
	}
	zigzag := kind == protoreflect.Sint32Kind || kind == protoreflect.Sint64Kind
	return func(v *record.Vector, row int) uint64 {
		if v.Layout == record.InWide {
			if v.Wide[row].Hi != 0 {
				w.err = errRange
			}
			return v.Wide[row].Lo
		}
		n := v.Ints[row]
		if !within(n, least, most) {
			w.err = errRange
		}
		if zigzag {
			return protowire.EncodeZigZag(n)
		}
		return uint64(n)
	}
}

// enumNumber returns how to find the number of an enum's value from its name. An open enum also takes
// a number as text, since that is how a value with no name is read.
func (w *Writer) enumNumber(enum protoreflect.EnumDescriptor) func(v *record.Vector, row int) uint64 {
	numbers := map[string]uint64{}
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		numbers[string(value.Name())] = uint64(value.Number())
	}
	return func(v *record.Vector, row int) uint64 {
		if number, named := numbers[string(v.Bytes(row))]; named {
			return number
		}
		number, err := strconv.ParseInt(string(v.Bytes(row)), 10, 32)
		if err != nil || enum.IsClosed() {
			w.err = fmt.Errorf("%.64q is not a value of the enum %s", v.Bytes(row), enum.FullName())
		}
		return uint64(number)
	}
}
