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
func Literal(written *syntax.Literal) (expr.Expr, error) {
	t := record.Type{Kind: written.Kind, NoZone: written.NoZone}
	if spelled := expr.Text(written.Text); isTime(t) && namedTime(spelled) != expr.Expr(spelled) {
		return Coerce(spelled, t)
	}
	l, err := parseLiteral(t, written.Text)
	switch {
	case written.Masked == "":
		return l, err
	case err != nil:
		return nil, fmt.Errorf("%s is not a valid %s", expr.Quote(written.Masked), t)
	}
	return &expr.Literal{Value: l.Value, Masked: expr.Quote(written.Masked)}, nil
}

func parseLiteral(t record.Type, text string) (*expr.Literal, error) {
	switch t.Kind {
	case record.Null:
		return expr.Null(record.Type{}), nil
	case record.Decimal:
		return parseNumber(strings.ToUpper(text))
	case record.Date, record.Timestamp:
		v := record.NewVector(t)
		return &expr.Literal{Value: v}, appendTime(v, []byte(text))
	case record.Interval:
		return parseInterval(text)
	case record.Binary:
		decoded, err := hex.DecodeString(strings.Repeat("0", len(text)%2) + text)
		if err != nil {
			return nil, errors.New("a binary literal is made of hexadecimal digits")
		}
		text = string(decoded)
	}
	return parseAs(t, text)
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

// Length returns a constant length of time, from an interval or a string that spells one. It refuses a negative length.
func Length(e expr.Expr) (time.Duration, error) {
	micros, err := duration(e)
	length := time.Duration(micros) * time.Microsecond
	if length < 0 || length.Microseconds() != micros {
		return 0, errors.New("this length of time must be from zero to 292 years")
	}
	return length, err
}
