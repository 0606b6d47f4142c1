package function

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/syntax"
)

// Literal gives a written constant its type and value.
func Literal(written *syntax.Literal) (*expr.Literal, error) {
	l, err := parseLiteral(written.Kind, written.Text)
	switch {
	case written.Masked == "":
		return l, err
	case err != nil:
		return nil, fmt.Errorf("%s is not a valid %s", expr.Quote(written.Masked), written.Kind)
	}
	return &expr.Literal{Value: l.Value, Masked: expr.Quote(written.Masked)}, nil
}

func parseLiteral(kind record.Kind, text string) (*expr.Literal, error) {
	switch kind {
	case record.Null:
		return expr.Null(record.Type{}), nil
	case record.Decimal:
		return parseNumber(strings.ToUpper(text))
	case record.Interval:
		return parseInterval(text)
	case record.Binary:
		decoded, err := hex.DecodeString(text)
		if err != nil {
			return nil, errors.New("a binary literal is pairs of hexadecimal digits")
		}
		text = string(decoded)
	}
	return parseAs(record.Type{Kind: kind}, text)
}

func parseAs(t record.Type, text string) (*expr.Literal, error) {
	v := record.NewVector(t)
	return &expr.Literal{Value: v}, v.AppendParsed([]byte(text))
}

var numberSuffixes = map[string]record.Kind{"Y": record.TinyInt, "S": record.SmallInt, "L": record.BigInt, "F": record.Float, "D": record.Double}

func parseNumber(text string) (*expr.Literal, error) {
	digits := strings.TrimRight(text, "YSLFDB")
	if kind, ok := numberSuffixes[text[len(digits):]]; ok {
		return parseAs(record.Type{Kind: kind}, digits)
	}
	if strings.Contains(text, "E") && digits == text {
		return parseAs(double, text)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n < math.MinInt32 || n > math.MaxInt32 {
			return expr.Int(record.BigInt, n), nil
		}
		return expr.Int(record.Int, n), nil
	}
	d, err := decimal.FromString(digits)
	if err != nil {
		return nil, fmt.Errorf("this number has %w", err)
	}
	return parseAs(record.DecimalOf(max(precisionOf(d.Unscaled), d.Scale), d.Scale), digits)
}

func precisionOf(x decimal.Int128) int { return len(decimal.Append(nil, x.Abs(), 0)) }

var intervalUnits = map[string]struct {
	kind record.Kind
	size int64
}{
	"year": {record.MonthInterval, 12}, "month": {record.MonthInterval, 1},
	"week": {record.Interval, 7 * microsPerDay}, "day": {record.Interval, microsPerDay},
	"hour": {record.Interval, microsPerHour}, "minute": {record.Interval, microsPerMinute},
	"second": {record.Interval, microsPerSecond}, "millisecond": {record.Interval, 1000}, "microsecond": {record.Interval, 1},
}

// parseInterval reads text such as "1 hour 30 minutes".
func parseInterval(text string) (*expr.Literal, error) {
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(text), "interval"))
	invalid := fmt.Errorf("%q is not a length of time, such as '90 seconds' or '1 hour 30 minutes'", text)
	if len(words) == 0 || len(words)%2 != 0 {
		return nil, invalid
	}
	var kind record.Kind
	var total decimal.Int128
	for ; len(words) > 0; words = words[2:] {
		unit, known := intervalUnits[strings.TrimSuffix(words[1], "s")]
		amount, err := decimal.FromString(words[0])
		if !known || err != nil || amount.Scale > 0 && unit.kind == record.MonthInterval {
			return nil, invalid
		}
		if kind != record.Null && kind != unit.kind {
			return nil, errors.New("an interval has either years and months, or smaller units; add two intervals instead")
		}
		part, multiplied := decimal.Mul(amount.Unscaled, decimal.FromInt64(unit.size), amount.Scale)
		if !multiplied || !part.Fits(18) {
			return nil, invalid
		}
		kind = unit.kind
		total, _ = total.Add(part)
	}
	n, ok := total.Int64()
	if !ok || !fitsIn(n, spareBits(kind)) {
		return nil, invalid
	}
	return expr.Int(kind, n), nil
}

// duration returns the microseconds in a constant interval, or in a string that spells one.
func duration(e expr.Expr) (int64, error) {
	l, err := expr.Constant(e)
	if err == nil && l.Type().Kind == record.String {
		l, err = parseInterval(string(l.Value.Bytes(0)))
	}
	if err != nil {
		return 0, expr.Redact(err, e)
	}
	if l.Type().Kind != record.Interval || l.Value.IsNull(0) {
		return 0, errors.New("this must be a fixed length of time, in weeks or smaller units")
	}
	return l.Value.Ints[0], nil
}

// Length is [Duration] for a length of time that cannot be negative.
func Length(e expr.Expr) (time.Duration, error) {
	micros, err := duration(e)
	length := time.Duration(micros) * time.Microsecond
	if length < 0 || length.Microseconds() != micros {
		return 0, errors.New("this length of time must be from zero to 292 years")
	}
	return length, err
}
