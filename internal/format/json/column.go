package json

import (
	"bytes"
	"fmt"

	"github.com/streamd/streamd/record"
)

// column decodes values of one type into a vector.
type column struct {
	*record.Vector
	// decode adds the value at p to the vector. Each type's function handles the usual spelling itself, and leaves all others to anyValue.
	decode func(d *decoder, c *column, p int) int

	depth    int      // how many arrays and objects are around the value
	limit    int64    // the largest integer, or unscaled decimal, that the fast path takes
	object   *object  // of a struct
	children []column // of an array or map
	entry    int      // the least memory that one element of an array, or one value of a map, takes
}

func newColumn(v *record.Vector, depth int) column {
	c := column{Vector: v, decode: anyValue, depth: depth}
	switch t := v.Type; t.Kind {
	case record.String:
		c.decode = stringValue
	case record.TinyInt, record.SmallInt, record.Int, record.BigInt:
		c.decode, c.limit = integerValue, 1<<(8<<(t.Kind-record.TinyInt)-1)-1
		if t.Unsigned > 0 {
			c.limit = 1<<t.Unsigned - 1
		}
	case record.Decimal:
		if v.Layout == record.InInts {
			c.decode, c.limit = fractionValue, tens[t.Precision]-1
		}
	case record.Double:
		c.decode = fractionValue
	case record.Timestamp:
		c.decode = timestampValue
	case record.Struct:
		c.decode, c.object = structValue, newObject(t.Fields, v.Children, depth+1)
	case record.Array, record.Map:
		for _, child := range v.Children {
			c.children = append(c.children, newColumn(child, depth+1))
			c.entry = record.LeastSize(child.Type)
		}
	}
	return c
}

func stringValue(d *decoder, c *column, p int) int {
	if d.at(p) == '"' {
		if end := d.nextMark(p + 1); d.at(end) == '"' {
			c.AppendPadded(d.text[p+1 : end])
			return end + 1
		}
	}
	return anyValue(d, c, p)
}

func structValue(d *decoder, c *column, p int) int {
	if d.at(p) != '{' {
		return anyValue(d, c, p)
	}
	c.EndStructs(1)
	return d.object(c.object, p)
}

// goesOn marks the bytes that can continue a number.
var goesOn = func() (table [256]bool) {
	for _, c := range "0123456789.eE" {
		table[c] = true
	}
	return table
}()

// isWhole reports whether so many digits at p are all of a number, and have no leading zero.
func (s *scanner) isWhole(p, digits int) bool {
	return !goesOn[s.at(p+digits)] && (digits <= 1 || s.at(p) != '0')
}

// whole reads an integer of up to 16 digits that has no sign and no leading zero, in quotes or not. For any other value it returns 0 digits.
func (s *scanner) whole(p int) (value int64, digits, end int) {
	quoted := s.at(p) == '"'
	if quoted {
		p++
	}
	value, digits = s.digits(p)
	end = p + digits
	switch {
	case !s.isWhole(p, digits):
	case !quoted:
		return value, digits, end
	case s.at(end) == '"' && !s.strict:
		return value, digits, end + 1
	}
	return 0, 0, p
}

func integerValue(d *decoder, c *column, p int) int {
	value, digits := d.digits(p)
	end := p + digits
	if digits == 0 || !d.isWhole(p, digits) {
		value, digits, end = d.whole(p)
	}
	if digits == 0 || value > c.limit {
		return anyValue(d, c, p)
	}
	c.Ints = append(c.Ints, value)
	return end
}

func timestampValue(d *decoder, c *column, p int) int {
	if d.notation.Times != nil {
		return anyValue(d, c, p)
	}
	if d.at(p) == '"' && d.at(p+5) == '-' {
		if end := d.nextMark(p + 1); d.at(end) == '"' {
			if micros, ok := record.UsualTimestamp(d.text[p+1 : end]); ok {
				c.Ints = append(c.Ints, micros)
				return end + 1
			}
		}
	} else {
		value, digits, end := d.whole(p)
		if micros, ok := d.notation.Epoch.Usual(value, digits); ok {
			c.Ints = append(c.Ints, micros)
			return end
		}
	}
	return anyValue(d, c, p)
}

// fractionValue decodes a double or a narrow decimal, in quotes or not.
func fractionValue(d *decoder, c *column, p int) int {
	quotes, sign := 0, int64(1)
	if d.at(p) == '"' {
		quotes = 1
	}
	from := p + quotes
	if d.at(from) == '-' {
		from, sign = from+1, -1
	}
	value, whole := d.digits(from)
	end, places := from+whole, 0
	if d.at(end) == '.' {
		var fraction int64
		fraction, places = d.digits(end + 1)
		if places > 0 {
			value, end = value*tens[places]+fraction, end+1+places
		}
	}
	switch scale := c.Type.Scale; {
	case whole == 0 || whole > 1 && d.at(from) == '0' || goesOn[d.at(end)] || quotes > 0 && (d.at(end) != '"' || d.strict):
	case c.Layout == record.InFloats:
		if whole+places <= 15 { // both sides of the division are then exact
			c.Floats = append(c.Floats, float64(value)/float64(sign*tens[places]))
			return end + quotes
		}
	case places <= scale && whole+scale <= record.MaxNarrowPrecision:
		value *= tens[scale-places]
		if value <= c.limit {
			c.Ints = append(c.Ints, sign*value)
			return end + quotes
		}
	}
	return anyValue(d, c, p)
}

func anyValue(d *decoder, c *column, p int) int {
	p = d.space(p)
	first, kind := d.at(p), c.Type.Kind
	switch {
	case first == 'n' || kind == record.Null:
		c.AppendNull()
		return d.skip(p, c.depth)
	case first == '{' && kind == record.Struct:
		return structValue(d, c, p)
	case first == '{' && kind == record.Map, first == '[' && kind == record.Array:
		return d.list(c, p)
	case len(c.Children) > 0 || kind == record.Struct:
		return d.mismatch(p, c)
	case first == '"':
		content, end := d.str(p)
		if end == failed {
			return failed
		}
		if d.strict && isBare(kind, content) {
			return d.mismatch(p, c)
		}
		if len(content) == 0 && c.Layout != record.InBytes {
			c.AppendNull()
			return end
		}
		return d.scalar(c, content, end)
	case kind == record.Binary, (first == '{' || first == '[') && kind != record.String:
		return d.mismatch(p, c)
	}
	end := d.skip(p, c.depth)
	if end == failed {
		return failed
	}
	return d.scalar(c, d.text[p:end], end)
}

// isBare reports whether JSON writes a value without quotes. NaN and the infinities need quotes, and a
// decimal may have them to keep its digits.
func isBare(kind record.Kind, text []byte) bool {
	if kind == record.Float || kind == record.Double {
		return !bytes.ContainsAny(text, "NI")
	}
	return record.Boolean <= kind && kind <= record.BigInt
}

func (d *decoder) scalar(c *column, text []byte, end int) int {
	if err := c.AppendField(text, d.notation); err != nil {
		return d.fail(err)
	}
	return end
}

// MaxListBytes bounds the memory of one record's arrays and maps. Each {} in an array takes the room of all its struct's fields.
const MaxListBytes = 256 << 20

var errLongLists = fmt.Errorf("the record's arrays and maps would take more than the limit of %d MiB as columns", MaxListBytes>>20)

// countEntries counts the entries of the array or object at p, up to any that is not valid.
func (s *scanner) countEntries(p, depth int) (n int) {
	opener, more := s.at(p), false
	for p, more = s.first(p); more; p, more = s.following(s.skip(p, depth+1), opener) {
		if opener == '{' {
			_, p = s.key(p)
			if p == failed {
				break
			}
		}
		n++
	}
	return n
}

// list decodes an array or a map.
func (d *decoder) list(c *column, p int) int {
	opener, item, more := d.at(p), &c.children[len(c.children)-1], false
	if (d.end-p)/2*c.entry > d.room && d.countEntries(p, c.depth)*c.entry > d.room { // an entry has at least two bytes of text
		return d.fail(errLongLists)
	}
	for p, more = d.first(p); more; p, more = d.following(p, opener) {
		d.room -= c.entry
		if d.room < 0 {
			return d.fail(errLongLists)
		}
		if opener == '{' {
			var key []byte
			key, p = d.key(p)
			if p == failed || d.scalar(&c.children[0], key, p) == failed {
				return failed
			}
		}
		p = item.decode(d, item, p)
	}
	c.EndList()
	return p
}
