package protobuf

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/record/decimal"
)

// A knownType is a message that stands for one scalar: a time, whose fields are varints numbered from 1, or a decimal.
type knownType struct {
	kind   record.Kind
	fields string // as the type's own file declares them

	// These turn a time's fields into its value in a vector, and back. They report whether it is in range.
	join  func(a, b, c, d int64) (int64, bool)
	split func(int64) (varints, bool)
}

// varints are the values of the fields numbered 1 to 4.
type varints [4]int64

// read is a fast path for a message that has only varints, in the fields numbered from first to 4. For any other message it returns false.
func (v *varints) read(data []byte, first byte) bool {
	at := 0
	for at < len(data) {
		number := data[at] >> 3
		if protowire.Type(data[at]&7) != protowire.VarintType || number < first || int(number) > len(v) {
			return false
		}
		var x uint64
		x, at = varint(data, at+1)
		v[number-1] = int64(x)
	}
	return at == len(data)
}

const (
	firstSecond, lastSecond = -62135596800, 253402300799 // of the years 1 and 9999
	longestDuration         = 315576000000               // in seconds
	microsPerDay            = 24 * 60 * 60 * 1e6
)

func within(n, least, most int64) bool { return least <= n && n <= most }

var knownTypes = map[protoreflect.FullName]*knownType{
	"google.protobuf.Timestamp": {
		record.Timestamp, "int64 seconds 1, int32 nanos 2",
		func(seconds, nanos, _, _ int64) (int64, bool) {
			return seconds*1e6 + nanos/1e3, within(seconds, firstSecond, lastSecond) && within(nanos, 0, 1e9-1)
		},
		func(micros int64) (varints, bool) {
			seconds := micros/1e6 + (micros%1e6)>>63 // rounded down
			return varints{seconds, (micros - seconds*1e6) * 1e3}, within(seconds, firstSecond, lastSecond)
		},
	},
	"google.protobuf.Duration": {
		record.Interval, "int64 seconds 1, int32 nanos 2",
		func(seconds, nanos, _, _ int64) (int64, bool) {
			return seconds*1e6 + nanos/1e3, within(seconds, -longestDuration, longestDuration) && within(nanos, 1-1e9, 1e9-1)
		},
		func(micros int64) (varints, bool) {
			return varints{micros / 1e6, micros % 1e6 * 1e3}, within(micros/1e6, -longestDuration, longestDuration)
		},
	},
	"google.type.Date": {
		record.Date, "int32 year 1, int32 month 2, int32 day 3",
		func(year, month, day, _ int64) (int64, bool) {
			days, exists := calendar.DayAt(year, month, day)
			return days, exists && within(year, 1, 9999)
		},
		func(days int64) (varints, bool) {
			year, month, day := calendar.CivilFromDays(days)
			return varints{int64(year), int64(month), int64(day)}, within(int64(year), 1, 9999)
		},
	},
	"google.type.TimeOfDay": {
		record.Interval, "int32 hours 1, int32 minutes 2, int32 seconds 3, int32 nanos 4",
		func(hours, minutes, seconds, nanos int64) (int64, bool) {
			return ((hours*60+minutes)*60+seconds)*1e6 + nanos/1e3,
				within(hours, 0, 24) && within(minutes, 0, 59) && within(seconds, 0, 60) && within(nanos, 0, 1e9-1)
		},
		func(micros int64) (varints, bool) {
			seconds := micros / 1e6
			return varints{seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1e6 * 1e3}, within(micros, 0, microsPerDay)
		},
	},
	"confluent.type.Decimal": {kind: record.Decimal, fields: "bytes value 1, uint32 precision 2, int32 scale 3"},
}

// variableDecimal is Debezium's. Kafka Connect declares it anew in each schema.
var variableDecimal = &knownType{kind: record.Decimal, fields: "int32 scale 1, bytes value 2"}

// knownTypeOf returns nil for an ordinary message, even if it has the name of a known type.
func knownTypeOf(m Message) *knownType {
	known := knownTypes[m.FullName()]
	if m.Name() == "VariableScaleDecimal" {
		known = variableDecimal
	}
	if known == nil {
		return nil
	}
	var fields []string
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		fields = append(fields, fmt.Sprint(spell(f), " ", f.Name(), " ", f.Number()))
	}
	if strings.Join(fields, ", ") != known.fields {
		return nil
	}
	return known
}

// own returns the type that holds the values of a field of this known type.
func (k *knownType) own(f field) record.Type {
	if k.kind != record.Decimal {
		return record.Type{Kind: k.kind}
	}
	if declared, has := declaredDecimal(f); has {
		return declared
	}
	return connect.VariableDecimalType
}

var errRange = errors.New("it is out of range")

// readKnown returns how to append the value of a known type.
func (c *compiler) readKnown(v *record.Vector, f field, known *knownType) put {
	m := c.newMessage(f.Message())
	if known.kind == record.Decimal {
		value, scale := m.slotNamed("value"), m.slotNamed("scale")
		return func(_ uint64, data []byte) error {
			if known != variableDecimal && len(data) > 2 && data[0] == 1<<3|byte(protowire.BytesType) && within(int64(data[1]), 1, min(0x7f, int64(len(data)-2))) {
				var numbers varints
				if end := 2 + int(data[1]); numbers.read(data[end:], 2) {
					return c.connect.AppendDecimal(v, data[2:end], int(int32(numbers[2])))
				}
			}
			if err := m.scan(data); err != nil {
				return err
			}
			unscaled := []byte{0}
			if m.number(value) > 0 {
				unscaled = value.bytes(data)
			}
			return c.connect.AppendDecimal(v, unscaled, int(int32(m.number(scale))))
		}
	}
	return c.converted(v, known.own(f), func(v *record.Vector) put {
		return func(_ uint64, data []byte) error {
			var parts varints
			if !parts.read(data, 1) {
				if err := m.scan(data); err != nil {
					return err
				}
				for i := range m.slots {
					parts[i] = int64(m.number(&m.slots[i]))
				}
			}
			n, valid := known.join(parts[0], parts[1], parts[2], parts[3])
			if !valid {
				return fmt.Errorf("it is not a valid %s", m.of.FullName())
			}
			v.Ints = append(v.Ints, n)
			return nil
		}
	})
}

// writeKnown returns how to write the fields of a known type.
func (w *Writer) writeKnown(f field, known *knownType, t record.Type) emit {
	own := known.own(f)
	if known.kind != record.Decimal {
		return w.converted(own, t, func(dst []byte, v *record.Vector, row int) []byte {
			parts, valid := known.split(v.Ints[row])
			if !valid {
				w.err = errRange
			}
			for i, n := range parts {
				dst = appendUnlessZero(dst, protowire.Number(i+1), n)
			}
			return dst
		})
	}
	if _, declared := declaredDecimal(f); !declared && t.Kind == record.Decimal {
		own = t
	}
	return w.converted(own, t, func(dst []byte, v *record.Vector, row int) []byte {
		digits, size := v.Decimal(row).BigEndian()
		unscaled := digits[len(digits)-size:]
		if known == variableDecimal {
			return protowire.AppendBytes(protowire.AppendTag(appendUnlessZero(dst, 1, int64(own.Scale)), 2, protowire.BytesType), unscaled)
		}
		dst = protowire.AppendBytes(protowire.AppendTag(dst, 1, protowire.BytesType), unscaled)
		return appendUnlessZero(appendUnlessZero(dst, 2, int64(own.Precision)), 3, int64(own.Scale))
	})
}

func appendUnlessZero(dst []byte, number protowire.Number, n int64) []byte {
	if n == 0 {
		return dst
	}
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), uint64(n))
}

// declaredDecimal returns the precision and scale that Confluent's option field_meta gives a field, if it has them.
func declaredDecimal(f field) (t record.Type, has bool) {
	params := metaParams(f)
	scale, err := strconv.Atoi(params["scale"])
	if err != nil || scale < 0 {
		return t, false
	}
	precision, err := strconv.Atoi(params["precision"])
	switch {
	case err != nil || precision < max(1, scale):
		return record.DecimalOf(decimal.MaxPrecision, min(scale, decimal.MaxPrecision)), true
	case precision > decimal.MaxPrecision:
		return record.DecimalOf(decimal.MaxPrecision, decimal.ScaleOfLong(precision, scale)), true
	}
	return record.DecimalOf(precision, scale), true
}

var metaMessage = sync.OnceValue(func() Message {
	file, _ := protodesc.NewFile(builtIn("confluent/meta.proto"), nil) // a test links it
	return file.Messages().Get(0)
})

// metaParams returns the parameters in a field's option field_meta. That is text if the schema came as text,
// and otherwise an extension. An option that cannot be read counts as none.
func metaParams(f field) map[string]string {
	const extension = 1088
	options, _ := f.Options().(*descriptorpb.FieldOptions)
	meta := dynamicpb.NewMessage(metaMessage())
	for _, option := range options.GetUninterpretedOption() {
		if strings.HasSuffix(optionName(option), "confluent.field_meta") {
			_ = prototext.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(option.GetAggregateValue()), meta)
		}
	}
	encoded, _ := proto.Marshal(options)
	for len(encoded) > 0 {
		number, wire, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		if number == extension && wire == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(encoded[protowire.SizeTag(extension):])
			_ = proto.Unmarshal(value, meta)
		}
		encoded = encoded[size:]
	}
	params := map[string]string{}
	meta.Get(meta.Descriptor().Fields().Get(0)).Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		params[key.String()] = value.String()
		return true
	})
	return params
}
