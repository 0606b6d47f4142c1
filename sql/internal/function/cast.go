package function

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Cast converts e to a type. With try, a value that does not convert becomes null.
func Cast(e expr.Expr, to record.Type, try bool) (*expr.Call, error) {
	switch {
	case isTime(to):
		e = namedTime(e)
	case to.Kind == record.CalendarInterval && !Assignable(e.Type(), to) && !spellsPeriod(e):
		to = record.Type{Kind: record.Interval} // as INTERVAL means in a table's columns
	}
	convert := converter(e.Type(), to, try)
	if convert == nil {
		return nil, fmt.Errorf("%s cannot be cast to %s", e.Type(), to)
	}
	c := &expr.Call{Name: "cast", Args: []expr.Expr{e}, T: to}
	c.Kernel = eachRow(func(f *expr.Frame, row int) error { return convert(f.Out, f.Args[0], row) })
	switch from := e.Type(); {
	case from.Equal(to) || isInteger(from) && isInteger(to) && from.Kind < to.Kind || from.Kind == to.Kind && from.Kind != record.Decimal && to.Holds(from):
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

// converter returns nil if there is no such cast. With try, an element or a field that does not convert becomes null.
func converter(from, to record.Type, try bool) conversion {
	switch {
	case from.Kind == record.Null || from.Equal(to) || from.Layout() == record.InBytes && to.Layout() == record.InBytes:
		return func(out, in *record.Vector, i int) error { out.AppendRange(in, i, i+1); return nil }
	case to.Kind == record.String:
		return func(out, in *record.Vector, i int) error {
			out.Data = record.AppendString(out.Data, in, i)
			out.EndBytes()
			return nil
		}
	case from.Kind == record.String:
		return textConverter(to)
	case isNested(from):
		return nestedConverter(from, to, try)
	case from.IsInterval() || to.IsInterval():
		return intervalConverter(from, to)
	case isTime(from) || isTime(to):
		return timeConverter(from, to)
	case from.Kind <= record.Decimal && to.Kind <= record.Decimal && to.Kind != record.Null:
		return fromNumber(from)
	}
	return nil
}

func fromNumber(t record.Type) conversion {
	if isFloat(t) {
		return fromFloat
	}
	return fromExact
}

func textConverter(to record.Type) conversion {
	if isNested(to) {
		return nil
	}
	parse := textParser(to)
	return func(out, in *record.Vector, i int) error { return parse(out, in.Bytes(i)) }
}

// textParser returns how a cast reads text as a type that is not nested.
func textParser(t record.Type) func(out *record.Vector, text []byte) error {
	switch {
	case isTime(t):
		return appendTime
	case isFloat(t):
		return appendFloat
	}
	return (*record.Vector).AppendParsed
}

var javaFloat = regexp.MustCompile(`^\s*([+-]?[\d.]+(?:[eE][+-]?\d+)?)[dDfF]?\s*$`)

// appendFloat parses a float as a cast does. It also takes Java's suffixes, such as 1.5f, and gives an infinity for a number that is too large.
func appendFloat(out *record.Vector, text []byte) error {
	err := out.AppendParsed(text)
	if err == nil {
		return nil
	}
	if m := javaFloat.FindSubmatch(text); m != nil {
		if x, wrong := strconv.ParseFloat(string(m[1]), 64); wrong == nil || math.IsInf(x, 0) {
			out.Floats = append(out.Floats, narrow(x, out.Type.Kind))
			return nil
		}
	}
	return err
}

// timeConverter returns the casts from and to dates and timestamps, other than those of strings.
func timeConverter(from, to record.Type) conversion {
	switch {
	case from.Kind == to.Kind:
		return func(out, in *record.Vector, i int) error { return appendInt(out, in.Ints[i], true, in, i) }
	case from.Kind == record.Date && to.Kind == record.Timestamp:
		return func(out, in *record.Vector, i int) error {
			micros, ok := multiplyInts(in.Ints[i], microsPerDay)
			return appendInt(out, micros, ok, in, i)
		}
	case from.Kind == record.Timestamp && to.Kind == record.Date:
		return func(out, in *record.Vector, i int) error {
			return appendInt(out, floorDiv(in.Ints[i], microsPerDay), true, in, i)
		}
	case from.Equal(timestamp) && isInteger(to):
		return func(out, in *record.Vector, i int) error {
			return appendInt(out, floorDiv(in.Ints[i], microsPerSecond), true, in, i)
		}
	case from.IsNumber() && to.Equal(timestamp), from.Equal(timestamp) && to.IsNumber():
		return fromNumber(from)
	}
	return nil
}

// scaleOf returns a type's decimal scale. A timestamp counts as a number of seconds with six places.
func scaleOf(t record.Type) int {
	if t.Kind == record.Timestamp {
		return 6
	}
	return t.Scale
}

func fromExact(out, in *record.Vector, i int) error {
	return fromDigits(out, in.Decimal(i), scaleOf(in.Type), in, i)
}

// fromDigits appends the decimal x, converted to out's type. x is the value of row i of in, which an error quotes.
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

func (convert conversion) orNull() conversion {
	return func(out, in *record.Vector, i int) error {
		if before := out.Len(); convert(out, in, i) != nil {
			out.Truncate(before)
			out.AppendNull()
		}
		return nil
	}
}

func nestedConverter(from, to record.Type, try bool) conversion {
	if from.Kind != to.Kind || len(from.Fields) != len(to.Fields) {
		return nil
	}
	parts := make([]conversion, len(to.Fields))
	for k := range parts {
		parts[k] = converter(from.Fields[k].Type, to.Fields[k].Type, try)
		if parts[k] == nil {
			return nil
		}
		if try && (to.Kind != record.Map || k > 0) { // a key cannot be null
			parts[k] = parts[k].orNull()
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
