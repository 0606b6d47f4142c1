package protobuf

import (
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// scalar returns how to append the value of a scalar field to a vector of any scalar type.
func (c *compiler) scalar(v *record.Vector, f field) put {
	kind, to := f.Kind(), v.Type
	own := kinds[kind].own
	if kind == protoreflect.EnumKind && to.IsNumber() {
		kind, own = protoreflect.Int32Kind, record.Type{Kind: record.Int}
	}
	switch {
	case own.Kind == record.Decimal && to.Kind == record.BigInt && to.Unsigned == 0:
		return func(x uint64, _ []byte) error {
			v.Ints = append(v.Ints, int64(x))
			if x > math.MaxInt64 {
				return errRange
			}
			return nil
		}
	case own.Kind == record.Float && to.Kind == record.Double:
		return direct(v, f, kind)
	case isInteger(own) && c.Events != nil && (to.Kind == record.Date || to.Kind == record.Timestamp || to.Kind == record.Interval):
		if count := c.count(v, kind); count != nil {
			return count
		}
	}
	read := c.converted(v, own, func(v *record.Vector) put { return direct(v, f, kind) })
	if kind != protoreflect.StringKind || v.Layout == record.InBytes {
		return read
	}
	return func(_ uint64, text []byte) error {
		if len(text) == 0 { // which is how a string is left unset
			v.AppendNull()
			return nil
		}
		return read(0, text)
	}
}

// converted returns the put that direct makes for a vector of the type own, followed by a conversion if v needs one.
func (c *compiler) converted(v *record.Vector, own record.Type, direct func(*record.Vector) put) put {
	if v.Type.Holds(own) {
		return direct(v)
	}
	scratch := record.NewVector(own)
	read := direct(scratch)
	return func(x uint64, data []byte) error {
		scratch.Reset()
		if err := read(x, data); err != nil {
			return err
		}
		return c.Converter.Append(v, scratch, 0)
	}
}

var errNoUnit = errors.New("it is a number, and Protobuf does not say of what; set the option epoch to 'micros' or 'millis', as Debezium's type for the column has it")

// count returns how to append a time that one of Debezium's events has as a bare number. It returns
// nil if the unit has to be guessed from the size of the number.
func (c *compiler) count(v *record.Vector, kind protoreflect.Kind) put {
	unit := connect.Days
	if v.Type.Kind != record.Date {
		switch {
		case c.Events.Epoch != record.EpochAuto:
			unit = connect.UnitOf(v.Type.Kind, c.Events.Epoch)
		case c.Events.GuessEpoch && v.Type.Kind == record.Timestamp:
			return nil
		default:
			return func(uint64, []byte) error { return errNoUnit }
		}
	}
	return func(x uint64, _ []byte) error { return c.connect.AppendCount(v, integerOf(kind, x), unit) }
}

func integerOf(kind protoreflect.Kind, x uint64) int64 {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return int64(int32(x))
	case protoreflect.Uint32Kind:
		return int64(uint32(x))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(x & math.MaxUint32)
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(x)
	case protoreflect.BoolKind:
		return int64(min(x, 1))
	}
	return int64(x)
}

var errNotUTF8 = errors.New("it is not UTF-8")

// direct returns the put for a vector that holds the values of a kind as they are.
func direct(v *record.Vector, f field, kind protoreflect.Kind) put {
	switch kind {
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return func(x uint64, _ []byte) error {
			v.Wide = append(v.Wide, decimal.Int128{Lo: x})
			return nil
		}
	case protoreflect.FloatKind:
		return func(x uint64, _ []byte) error {
			v.Floats = append(v.Floats, float64(math.Float32frombits(uint32(x))))
			return nil
		}
	case protoreflect.DoubleKind:
		return func(x uint64, _ []byte) error {
			v.Floats = append(v.Floats, math.Float64frombits(x))
			return nil
		}
	case protoreflect.StringKind, protoreflect.BytesKind:
		if v.Type.Kind == record.Binary {
			return appendBytes(v)
		}
		return func(_ uint64, text []byte) error {
			v.AppendPadded(text)
			if !utf8.Valid(text) {
				return errNotUTF8
			}
			return nil
		}
	case protoreflect.EnumKind:
		return appendEnum(v, f.Enum().Values())
	}
	return func(x uint64, _ []byte) error {
		v.Ints = append(v.Ints, integerOf(kind, x))
		return nil
	}
}

func appendBytes(v *record.Vector) put {
	return func(_ uint64, data []byte) error {
		v.AppendPadded(data)
		return nil
	}
}

// appendEnum gives a value its name, or its number as text if the schema has no name for it.
func appendEnum(v *record.Vector, values protoreflect.EnumValueDescriptors) put {
	var first [][]byte // the names of 0, 1, 2, …
	for values.ByNumber(protoreflect.EnumNumber(len(first))) != nil {
		first = append(first, record.Padded([]byte(values.ByNumber(protoreflect.EnumNumber(len(first))).Name())))
	}
	return func(x uint64, _ []byte) error {
		if x < uint64(len(first)) {
			v.AppendPadded(first[x])
			return nil
		}
		if value := values.ByNumber(protoreflect.EnumNumber(x)); value != nil {
			v.Data = append(v.Data, value.Name()...)
		} else {
			v.Data = strconv.AppendInt(v.Data, int64(int32(x)), 10)
		}
		v.EndBytes()
		return nil
	}
}

// defaultOf returns the value of a field that is absent, as the wire would hold it.
func defaultOf(f field) (x uint64, data []byte) {
	if f.Message() != nil {
		return 0, nil
	}
	switch value := f.Default(); f.Kind() {
	case protoreflect.StringKind:
		return 0, []byte(value.String())
	case protoreflect.BytesKind:
		return 0, value.Bytes()
	case protoreflect.BoolKind:
		return protowire.EncodeBool(value.Bool()), nil
	case protoreflect.EnumKind:
		return uint64(value.Enum()), nil
	case protoreflect.FloatKind:
		return uint64(math.Float32bits(float32(value.Float()))), nil
	case protoreflect.DoubleKind:
		return math.Float64bits(value.Float()), nil
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return protowire.EncodeZigZag(value.Int()), nil
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return value.Uint(), nil
	default:
		return uint64(value.Int()), nil
	}
}
