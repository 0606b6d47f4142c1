package syntax

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

var typeNames = map[string]record.Kind{
	"VOID": record.Null, "BOOLEAN": record.Boolean,
	"TINYINT": record.TinyInt, "BYTE": record.TinyInt, "SMALLINT": record.SmallInt, "SHORT": record.SmallInt,
	"INT": record.Int, "INTEGER": record.Int, "BIGINT": record.BigInt, "LONG": record.BigInt,
	"FLOAT": record.Float, "REAL": record.Float, "DOUBLE": record.Double,
	"DECIMAL": record.Decimal, "DEC": record.Decimal, "NUMERIC": record.Decimal,
	"STRING": record.String, "VARCHAR": record.String, "CHAR": record.String, "CHARACTER": record.String, "BINARY": record.Binary,
	"DATE": record.Date, "TIMESTAMP": record.Timestamp, "TIMESTAMP_LTZ": record.Timestamp, "TIMESTAMP_NTZ": record.Timestamp, "INTERVAL": record.Interval,
	"ARRAY": record.Array, "MAP": record.Map, "STRUCT": record.Struct,
}

func (p *parser) dataType() record.Type {
	defer p.restore(p.depth)
	p.descend()
	if p.peek().kind != wordToken {
		p.fail("a type")
	}
	name := p.ident()
	kind, ok := typeNames[strings.ToUpper(name.Name)]
	if !ok {
		Failf(name.Pos, "unknown type %q%s", name.Name, suggest.Hint(name.Name, slices.Sorted(maps.Keys(typeNames))))
	}
	switch kind {
	case record.Decimal:
		return p.decimalType(name.Pos)
	case record.Array, record.Map, record.Struct:
		if kind == record.Struct && p.accept("<>") {
			return record.StructOf(nil)
		}
		p.expect("<")
		t := p.nestedType(kind)
		p.expect(">")
		return t
	case record.String:
		if p.accept("(") {
			p.integer()
			p.expect(")")
		}
	case record.Interval:
		if slices.ContainsFunc(intervalFields, p.peek().is) {
			return p.intervalType()
		}
	}
	return record.Type{Kind: kind, NoZone: strings.EqualFold(name.Name, "TIMESTAMP_NTZ")}
}

// castType is dataType, but an INTERVAL with no units is a calendar interval.
func (p *parser) castType() record.Type {
	if p.peek().is("INTERVAL") && !slices.ContainsFunc(intervalFields, p.ahead(1).is) {
		p.next()
		return record.Type{Kind: record.CalendarInterval}
	}
	return p.dataType()
}

// intervalType reads units such as HOUR, or DAY TO MINUTE.
func (p *parser) intervalType() record.Type {
	at, first := p.pos(), p.timeUnit()
	if !p.accept("TO") {
		return record.IntervalOf(first, first)
	}
	last := p.timeUnit()
	if last <= first || first <= record.Month && last > record.Month {
		Failf(at, "there is no interval of %s TO %s; write YEAR TO MONTH, or two of DAY, HOUR, MINUTE and SECOND in that order", first, last)
	}
	return record.IntervalOf(first, last)
}

func (p *parser) timeUnit() record.TimeUnit {
	unit := record.TimeUnitNamed(p.acceptAny(intervalFields...))
	if unit == 0 {
		p.fail("a unit of time")
	}
	return unit
}

func (p *parser) nestedType(kind record.Kind) record.Type {
	switch kind {
	case record.Array:
		return record.ArrayOf(p.dataType())
	case record.Map:
		key := p.dataType()
		p.expect(",")
		return record.MapOf(key, p.dataType())
	default:
		return record.StructOf(p.fields())
	}
}

func (p *parser) decimalType(at Pos) record.Type {
	t := record.DecimalOf(10, 0)
	if p.accept("(") {
		t.Precision = p.integer()
		if p.accept(",") {
			t.Scale = p.integer()
		}
		p.expect(")")
	}
	if t.Precision < 1 || t.Precision > 38 || t.Scale > t.Precision {
		Failf(at, "a decimal has 1 to 38 digits, and no more than that after the point")
	}
	return t
}

func (p *parser) integer() int {
	n, err := strconv.Atoi(p.peek().text)
	if p.peek().kind != numberToken || err != nil || n < 0 {
		p.fail("a whole number")
	}
	p.next()
	return n
}

func (p *parser) fields() (all record.Schema) {
	for more := true; more; more = p.accept(",") {
		all = append(all, p.field(all))
	}
	return all
}

// field reads a struct's field or a partition column. earlier has the fields before it.
func (p *parser) field(earlier record.Schema) record.Field {
	field := p.nameAndType(earlier)
	if at := p.pos(); p.accept("NOT", "NULL") && !p.ignoresNotNull {
		Failf(at, "NOT NULL goes only on a column in a table's list of columns")
	}
	p.comment()
	return field
}

func (p *parser) nameAndType(earlier record.Schema) record.Field {
	name := p.ident()
	if slices.Contains(earlier.Names(), name.Name) {
		Failf(name.Pos, "column %q is declared twice", name.Name)
	}
	p.accept(":")
	return record.Field{Name: name.Name, Type: p.dataType()}
}
