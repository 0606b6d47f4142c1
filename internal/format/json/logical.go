package json

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// This file reads the values of Kafka Connect's logical types.

type decodeFunc = func(d *decoder, c *column, p int) int

// unknownType stands for a field that a record's schema lacks.
var unknownType = &connect.Schema{}

// fieldOf returns the schema of a struct's field. It is nil only if the record has no schema.
func fieldOf(schema *connect.Schema, name string) *connect.Schema {
	if schema == nil {
		return nil
	}
	found := schema.Find(name)
	if found != nil {
		return found
	}
	return unknownType
}

var errNoScale = errors.New("its schema gives the decimal no scale")

// adapt makes a column read values of the given schema, which is nil if the records have none.
func (d *ConnectDecoder) adapt(c *column, schema *connect.Schema) {
	switch t := c.Type; {
	case t.Kind == record.Struct:
		for i := range c.object.fields {
			f := &c.object.fields[i]
			d.adapt(&f.column, fieldOf(schema, f.name))
		}
	case t.Kind.IsNested() && schema == nil:
		d.adapt(&c.children[len(c.children)-1], nil)
	case t.Kind == record.Array:
		d.adapt(&c.children[0], schema.Items)
	case t.Kind == record.Map:
		d.adapt(&c.children[1], schema.Values)
	case schema == nil:
		d.adaptToNoSchema(c)
	case connect.Units[schema.Name].Converts(t):
		c.decode = d.count(connect.Units[schema.Name], c.decode)
	case schema.Name == connect.VariableDecimal:
		c.decode = d.variableDecimal(c.decode)
	case schema.Name == connect.Decimal && t.Kind != record.Binary:
		scale, known := schema.Scale()
		c.decode = d.preciseDecimal(scale, c.decode)
		if !known {
			c.decode = func(d *decoder, _ *column, _ int) int { return d.fail(errNoScale) }
		}
	}
}

// adaptToNoSchema makes a column read values by its declared type alone. It refuses a value that could mean two things.
func (d *ConnectDecoder) adaptToNoSchema(c *column) {
	notation := d.options.Notation
	switch kind := c.Type.Kind; kind {
	case record.Date:
		c.decode = d.count(connect.Days, c.decode)
	case record.Timestamp, record.Interval:
		if notation.Epoch != record.EpochAuto {
			c.decode = d.count(connect.UnitOf(kind, notation.Epoch), c.decode)
		} else if kind == record.Interval || !notation.GuessEpoch {
			c.decode = noCount(c.decode)
		}
	case record.Float, record.Double:
		c.decode = d.variableDecimal(c.decode)
	case record.Decimal:
		switch notation.Decimals {
		case connect.PreciseDecimals:
			c.decode = d.preciseDecimal(c.Type.Scale, c.decode)
		case connect.EitherDecimals:
			c.decode = d.eitherDecimal(c.decode)
		}
		c.decode = d.variableDecimal(c.decode)
	}
}

func startsNumber(c byte) bool { return c == '-' || c-'0' <= 9 }

// integer reads a whole number that is not in quotes.
func (s *scanner) integer(p int) (value int64, end int) {
	value, digits, end := s.whole(p)
	if digits > 0 {
		return value, end
	}
	end = s.skipNumber(p)
	if end == failed {
		return 0, failed
	}
	value, err := strconv.ParseInt(string(s.text[p:end]), 10, 64)
	if err != nil {
		return 0, s.fail(fmt.Errorf("expected a whole number, found %.64s", s.text[p:end]))
	}
	return value, end
}

func (d *ConnectDecoder) orFail(end int, err error) int {
	if err != nil {
		return d.fail(err)
	}
	return end
}

// Each of the following functions returns a decoder for one spelling of a value, which passes any other spelling to other.

func (d *ConnectDecoder) count(unit connect.Unit, other decodeFunc) decodeFunc {
	return func(_ *decoder, c *column, p int) int {
		p = d.space(p)
		if !startsNumber(d.at(p)) {
			return other(&d.decoder, c, p)
		}
		n, end := d.integer(p)
		if end == failed {
			return failed
		}
		return d.orFail(end, d.values.AppendCount(c.Vector, n, unit))
	}
}

var errNoUnit = errors.New("it is a number, and the event has no schema to give its unit; set the option epoch to 'micros', " +
	"or to 'millis' for a column with up to three digits after the second, or turn on schemas.enable in Debezium's converter")

func noCount(other decodeFunc) decodeFunc {
	return func(d *decoder, c *column, p int) int {
		if startsNumber(d.at(d.space(p))) {
			return d.fail(errNoUnit)
		}
		return other(d, c, p)
	}
}

// base64 decodes the string at p into d.binary, and reports whether it could.
func (d *ConnectDecoder) base64(p int) (text []byte, end int, ok bool) {
	text, end = d.str(p)
	var err error
	d.binary, err = base64.StdEncoding.AppendDecode(d.binary[:0], text)
	return text, end, err == nil && len(d.binary) > 0
}

func (d *ConnectDecoder) preciseDecimal(scale int, other decodeFunc) decodeFunc {
	return func(_ *decoder, c *column, p int) int {
		p = d.space(p)
		if d.at(p) != '"' {
			return other(&d.decoder, c, p)
		}
		text, end, ok := d.base64(p)
		switch {
		case end == failed:
			return failed
		case !ok:
			return d.fail(fmt.Errorf("%.64q is not a decimal in base64", text))
		}
		return d.orFail(end, d.values.AppendDecimal(c.Vector, d.binary, scale))
	}
}

func (d *ConnectDecoder) eitherDecimal(other decodeFunc) decodeFunc {
	return func(_ *decoder, c *column, p int) int {
		p = d.space(p)
		if d.at(p) != '"' || d.at(p+1+leadingDigits(d.word(p+1))) == '.' { // base64 has no point
			return other(&d.decoder, c, p)
		}
		text, end, ok := d.base64(p)
		if !ok {
			return other(&d.decoder, c, p)
		}
		if isDigits(text) {
			x, fits := decimal.FromBigEndian(d.binary)
			if !fits || !x.Fits(c.Type.Precision) {
				return other(&d.decoder, c, p)
			}
			return d.fail(fmt.Errorf("%.64q could be digits or base64, and the event has no schema to say which; "+
				"set the option decimal_handling to 'precise' or 'string', as Debezium's decimal.handling.mode is", text))
		}
		return d.orFail(end, d.values.AppendDecimal(c.Vector, d.binary, c.Type.Scale))
	}
}

func isDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return true
}

var errVariableDecimal = errors.New("it is an object, but not a decimal's scale and value")

func (d *ConnectDecoder) variableDecimal(other decodeFunc) decodeFunc {
	return func(_ *decoder, c *column, p int) int {
		p = d.space(p)
		if d.at(p) != '{' {
			return other(&d.decoder, c, p)
		}
		var scale int64
		var hasScale, hasValue, more bool
		for p, more = d.first(p); more; p, more = d.following(p, '{') {
			var name []byte
			name, p = d.key(p)
			switch {
			case p == failed:
				return failed
			case string(name) == "scale" && startsNumber(d.at(p)):
				scale, p = d.integer(p)
				hasScale = true
			case string(name) == "value" && d.at(p) == '"':
				_, p, hasValue = d.base64(p)
			default:
				return d.fail(errVariableDecimal)
			}
		}
		switch {
		case p == failed:
			return failed
		case !hasScale || !hasValue:
			return d.fail(errVariableDecimal)
		}
		return d.orFail(p, d.values.AppendDecimal(c.Vector, d.binary, int(scale)))
	}
}
