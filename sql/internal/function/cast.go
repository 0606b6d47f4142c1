package function

import (
	"bytes"
	"fmt"
	"math"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Cast converts e to a type. With try, a value that does not convert becomes null.
func Cast(e expr.Expr, to record.Type, try bool) (*expr.Call, error) {
	convert := converter(e.Type(), to)
	if to.IsNumber() && e.Type().Kind == record.Interval {
		convert = countUnits(e)
	}
	if convert == nil {
		return nil, fmt.Errorf("%s cannot be cast to %s", e.Type(), to)
	}
	c := &expr.Call{Name: "cast", Args: []expr.Expr{e}, T: to}
	c.Kernel = eachRow(func(f *expr.Frame, row int) error { return convert(f.Out, f.Args[0], row) })
	switch from := e.Type(); {
	case from.Equal(to) || isInteger(from) && isInteger(to) && from.Kind < to.Kind:
		c.Kernel, c.Traits = func(f *expr.Frame) { f.Out.AppendRange(f.Args[0], 0, f.N) }, expr.Total
	case isInteger(from) && to.Kind == record.Double:
		c.Kernel, c.Traits = intsToDoubles, expr.Total
	case to.Kind == record.String || from.IsNumber() && isFloat(to) || isTime(from) && isTime(to):
		c.Traits = expr.Total
	}
	if try {
		c.Name, c.Traits = "try_cast", expr.Lenient
	}
	return c, nil
}

func intsToDoubles(f *expr.Frame) {
	out := f.Floats()
	for i, x := range f.Args[0].Ints[:f.N] {
		out[i] = float64(x)
	}
}

// A conversion appends row i of in, which is not null, to out.
type conversion func(out, in *record.Vector, i int) error

// converter returns nil if there is no such cast.
func converter(from, to record.Type) conversion {
	switch {
	case from.Kind == record.Null || from.Equal(to) || from.Layout() == record.InBytes && to.Layout() == record.InBytes:
		return func(out, in *record.Vector, i int) error { out.AppendRange(in, i, i+1); return nil }
	case to.Kind == record.String:
		return func(out, in *record.Vector, i int) error {
			out.Data = appendString(out.Data, in, i)
			out.EndBytes()
			return nil
		}
	case from.Kind == record.String && !isNested(to):
		return func(out, in *record.Vector, i int) error { return out.AppendParsed(in.Bytes(i)) }
	case isNested(from):
		return nestedConverter(from, to)
	case from.Kind == record.Date && to.Kind == record.Timestamp:
		return func(out, in *record.Vector, i int) error {
			micros, ok := multiplyInts(in.Ints[i], microsPerDay)
			return appendInt(out, micros, ok, in, i)
		}
	case from.Kind == record.Timestamp && to.Kind == record.Date:
		return func(out, in *record.Vector, i int) error {
			return appendInt(out, floorDiv(in.Ints[i], microsPerDay), true, in, i)
		}
	case from.Kind == record.Timestamp && isInteger(to):
		return func(out, in *record.Vector, i int) error {
			return appendInt(out, floorDiv(in.Ints[i], microsPerSecond), true, in, i)
		}
	case from.IsNumber() && (to.IsNumber() || to.Kind == record.Boolean || to.Kind == record.Timestamp),
		to.IsNumber() && (from.Kind == record.Boolean || from.Kind == record.Timestamp):
		if isFloat(from) {
			return fromFloat
		}
		return fromExact
	}
	return nil
}

// countUnits converts a difference of dates to days, and one of timestamps to
// seconds. Of any other interval Spark counts the unit that it was written in,
// which is not kept, so there is no such cast.
func countUnits(interval expr.Expr) conversion {
	c, ok := interval.(*expr.Call)
	switch {
	case !ok || c.Name != "-":
		return nil
	case c.Args[0].Type().Kind == record.Date:
		return func(out, in *record.Vector, i int) error {
			return fromDigits(out, decimal.FromInt64(in.Ints[i]/microsPerDay), 0, in, i)
		}
	case c.Args[0].Type().Kind == record.Timestamp:
		return func(out, in *record.Vector, i int) error { return fromDigits(out, in.Decimal(i), 6, in, i) }
	}
	return nil
}

// scaleOf lets a timestamp stand for a decimal number of seconds.
func scaleOf(t record.Type) int {
	if t.Kind == record.Timestamp {
		return 6
	}
	return t.Scale
}

func fromExact(out, in *record.Vector, i int) error {
	return fromDigits(out, in.Decimal(i), scaleOf(in.Type), in, i)
}

// fromDigits converts x, which stands for row i of in.
func fromDigits(out *record.Vector, x decimal.Int128, scale int, in *record.Vector, i int) error {
	switch out.Type.Kind {
	case record.Boolean:
		return appendInt(out, bit(!x.IsZero()), true, in, i)
	case record.Float, record.Double:
		out.Floats = append(out.Floats, narrow(x.Float64(scale), out.Type.Kind))
	case record.Decimal:
		if x, ok := x.Rescale(scale, out.Type.Scale); !ok || !out.AppendDecimal(x) {
			return outOfRange(out, in, i)
		}
	default:
		dropped := max(scale-scaleOf(out.Type), 0)
		x, scaled := x.Truncate(dropped).Rescale(scale-dropped, scaleOf(out.Type))
		n, fits := x.Int64()
		return appendInt(out, n, scaled && fits, in, i)
	}
	return nil
}

func fromFloat(out, in *record.Vector, i int) error {
	switch x := in.Floats[i]; out.Type.Kind {
	case record.Boolean:
		return appendInt(out, bit(x != 0), true, in, i)
	case record.Float, record.Double:
		out.Floats = append(out.Floats, narrow(x, out.Type.Kind))
	case record.Decimal:
		if x, ok := decimal.FromFloat64(x, out.Type.Scale); !ok || !out.AppendDecimal(x) {
			return outOfRange(out, in, i)
		}
	default:
		x *= math.Pow10(scaleOf(out.Type))
		return appendInt(out, int64(x), -0x1p63 <= x && x < 0x1p63, in, i)
	}
	return nil
}

// narrow rounds x to the precision of a FLOAT or DOUBLE.
func narrow(x float64, kind record.Kind) float64 {
	if kind == record.Float {
		return float64(float32(x))
	}
	return x
}

// spareBits returns how many of an int64's high bits the kind does not have.
func spareBits(kind record.Kind) uint {
	switch kind {
	case record.TinyInt:
		return 56
	case record.SmallInt:
		return 48
	case record.Int, record.Date, record.MonthInterval:
		return 32
	default:
		return 0
	}
}

func fitsIn(x int64, spare uint) bool { return x<<spare>>spare == x }

func appendInt(out *record.Vector, x int64, ok bool, in *record.Vector, i int) error {
	if !ok || !fitsIn(x, spareBits(out.Type.Kind)) {
		return outOfRange(out, in, i)
	}
	out.Ints = append(out.Ints, x)
	return nil
}

func outOfRange(out, in *record.Vector, i int) error {
	return fmt.Errorf("%s is out of the range of %s", record.AppendText(nil, in, i), out.Type)
}

func nestedConverter(from, to record.Type) conversion {
	if from.Kind != to.Kind || len(from.Fields) != len(to.Fields) {
		return nil
	}
	parts := make([]conversion, len(to.Fields))
	for k := range parts {
		if parts[k] = converter(from.Fields[k].Type, to.Fields[k].Type); parts[k] == nil {
			return nil
		}
	}
	return func(out, in *record.Vector, row int) error {
		first, end := row, row+1
		if in.Layout == record.InLists {
			first, end = in.Span(row)
		}
		for i := first; i < end; i++ {
			for k, convert := range parts {
				if in.Children[k].IsNull(i) {
					out.Children[k].AppendNull()
				} else if err := convert(out.Children[k], in.Children[k], i); err != nil {
					return err
				}
			}
		}
		if in.Layout == record.InLists {
			out.EndList()
		} else {
			out.EndStructs(1)
		}
		return nil
	}
}

// appendString spells a value as a cast does, which for a timestamp is not as output does.
func appendString(dst []byte, v *record.Vector, row int) []byte {
	start := len(dst)
	dst = record.AppendText(dst, v, row)
	if v.Type.Kind == record.Timestamp {
		dst[start+bytes.IndexByte(dst[start:], 'T')] = ' '
		return dst[:len(dst)-1]
	}
	return dst
}
