package protobuf

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/internal/ascii"
	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// Reader reads messages of one type into vectors. It is not safe for concurrent use.
type Reader struct {
	// Missing has a warning for each column that the message lacks. Such a column is null.
	Missing []string
	// Incomplete says that the message lacks a column, or a field of a struct. Other versions may know it by another name.
	Incomplete bool

	root *message
	room int
}

// Options says how a [Reader] reads.
type Options struct {
	Converter record.Converter
	// Versions are other versions of the schema, oldest first. They tell which fields were renamed.
	Versions []*Schema
	// Events is set for the messages of Kafka Connect's converter, whose times are bare numbers.
	Events *connect.Notation
	// Row, if it is not empty, names the column that holds a table's row, which the converter's Inferred describes.
	Row string
}

// put appends one value, which is a number or bytes as its wire type says.
type put func(x uint64, data []byte) error

// column says how one vector gets its value from a scanned message.
type column struct {
	*slot
	v       *record.Vector
	step    step
	present put
	absent  func() error
}

// step says how a value that is present reaches its column. The most common types are copied directly, with no function call.
type step uint8

const (
	putNumber step = iota
	putBytes
	copyInt64
	copyInt32
	copyDouble
	copyText
)

func stepOf(f field, t record.Type) step {
	own := kinds[f.Kind()].own
	switch kind, holds := f.Kind(), t.Holds(own); {
	case holds && (kind == protoreflect.Int64Kind || kind == protoreflect.Sfixed64Kind):
		return copyInt64
	case holds && (kind == protoreflect.Int32Kind || kind == protoreflect.Sfixed32Kind):
		return copyInt32
	case holds && kind == protoreflect.DoubleKind:
		return copyDouble
	case t.Kind == record.String && kind == protoreflect.StringKind:
		return copyText
	case f.Message() != nil || kinds[kind].wire == protowire.BytesType:
		return putBytes
	}
	return putNumber
}

type compiler struct {
	Options
	reader  *Reader
	room    *int
	connect connect.Values
}

// NewReader returns a reader that appends to a vector for each of the columns.
func NewReader(m Message, columns record.Schema, into []*record.Vector, options Options) (r *Reader, err error) {
	r = &Reader{}
	c := &compiler{Options: options, reader: r, room: &r.room, connect: connect.Values{Exact: options.Converter.Inferred != nil}}
	place := tableRow
	if options.Row != "" {
		place = event
	}
	r.root, err = c.fields(m, columns, into, place)
	return r, err
}

// Read appends one value to each vector. After an error the caller must truncate the vectors, since some may have a value and others not.
func (r *Reader) Read(data []byte) error {
	if len(data) > record.MaxRecordBytes {
		return record.ErrTooLarge
	}
	r.room = mostListBytes
	return r.root.read(data)
}

func (m *message) read(data []byte) error {
	err := m.scan(data)
	if err != nil {
		return err
	}
	for i := range m.columns {
		c := &m.columns[i]
		s, v := c.slot, c.v
		switch {
		case s.turn != m.turn:
			err = c.absent()
		case c.step == copyText:
			text := data[s.from : s.from+int(s.x)]
			v.AppendPadded(text)
			if !ascii.Valid(text) && !utf8.Valid(text) {
				err = errNotUTF8
			}
		case c.step == copyInt64:
			v.Ints = append(v.Ints, int64(s.x))
		case c.step == copyInt32:
			v.Ints = append(v.Ints, int64(int32(s.x)))
		case c.step == copyDouble:
			v.Floats = append(v.Floats, math.Float64frombits(s.x))
		case c.step == putBytes:
			err = c.present(0, s.bytes(data))
		default:
			err = c.present(s.x, nil)
		}
		if err != nil {
			return s.blame(err)
		}
	}
	return nil
}

// place says which part of a table a message holds.
type place uint8

const (
	inColumn  place = iota // a value of a struct column
	tableRow               // a whole row
	event                  // one of Debezium's events
	eventPart              // a field of an event, other than its row
)

// fields returns a reader of some of a message's fields.
func (c *compiler) fields(of Message, columns record.Schema, into []*record.Vector, at place) (*message, error) {
	m := c.newMessage(of)
	var taken []field
	for i, wanted := range columns {
		v, f := into[i], c.find(of, wanted.Name, columns)
		if f == nil || slices.Contains(taken, f) {
			m.columns = append(m.columns, column{slot: new(slot), absent: appendNull(v)})
			c.reader.Incomplete = true
			if at == tableRow {
				hint := suggest.Hint(wanted.Name, FieldNames(of))
				c.reader.Missing = append(c.reader.Missing, fmt.Sprintf("has no field %q, so that column is null%s", wanted.Name, hint))
			}
			continue
		}
		inner := inColumn
		if at == event && wanted.Name == c.Row {
			inner = tableRow
		} else if at == event {
			inner = eventPart
		}
		if err := c.addColumn(m, f, v, inner); err != nil {
			return nil, &record.FieldError{Field: wanted.Name, Err: err}
		}
		taken = append(taken, f)
	}
	if c.Converter.Inferred != nil && at == tableRow {
		c.markExtras(m, c.Converter.Inferred.Columns)
	} else if c.Converter.Inferred != nil && at == inColumn {
		c.markExtras(m, columns)
	}
	return m, nil
}

// markExtras marks the fields that none of the inferred columns holds.
func (c *compiler) markExtras(m *message, inferred record.Schema) {
	held := map[field]bool{}
	for _, column := range inferred {
		held[c.find(m.of, column.Name, inferred)] = true
	}
	for i := range m.slots {
		if s := &m.slots[i]; !held[s.field] {
			s.plainTag, s.extra = 0, c.Converter.Inferred
			c.reader.Incomplete = true
		}
	}
}

// find returns the field that holds one of the columns, or nil. If the message has no field of that name, the field may have been renamed. So
// find looks for the name in another version of the schema, and takes the field with the same number and type.
func (c *compiler) find(m Message, name string, columns record.Schema) field {
	if f := fieldNamed(m, name); f != nil {
		return f
	}
	for _, version := range c.Versions {
		other := version.message(m.FullName())
		if other == nil || fieldNamed(other, name) == nil {
			continue
		}
		named := fieldNamed(other, name)
		f := m.Fields().ByNumber(named.Number())
		// If the other version has both names, the fields were renumbered, and not renamed.
		if f == nil || widened(spell(f)) != widened(spell(named)) || other.Fields().ByName(f.Name()) != nil || columns.Index(string(f.Name())) >= 0 {
			return nil
		}
		return f
	}
	return nil
}

func appendNull(v *record.Vector) func() error {
	return func() error {
		v.AppendNull()
		return nil
	}
}

var errRequired = errors.New("it is required, and the message lacks it")

// addColumn makes a message append one value of a field to a vector, each time that it is read.
func (c *compiler) addColumn(m *message, f field, v *record.Vector, at place) (err error) {
	if v.Type.Unread {
		m.columns = append(m.columns, column{slot: new(slot), absent: appendNull(v)})
		return nil
	}
	s := &m.slots[f.Index()]
	col := column{slot: s, v: v, step: stepOf(f, v.Type)}
	if isRepeated(f) {
		s.plainTag, s.cost = 0, costOf(f, v.Type)
		s.add, col.absent, err = c.list(v, f) // the slot is never present
		m.columns = append(m.columns, col)
		return err
	}
	present, err := c.value(v, f, at)
	col.present = present
	switch {
	case err != nil:
		return err
	case f.Cardinality() == protoreflect.Required:
		col.absent = func() error { return errRequired }
	case !f.HasPresence() || f.HasDefault() || m.of.IsMapEntry():
		x, data := defaultOf(f)
		col.absent = func() error { return present(x, data) }
	default:
		col.absent = appendNull(v)
	}
	m.columns = append(m.columns, col)
	return nil
}

// list returns how to add an element of a repeated field, and how to end the list.
func (c *compiler) list(v *record.Vector, f field) (add put, end func() error, err error) {
	key, value, isMap := entryOf(f)
	switch {
	case v.Type.Kind == record.Array:
		add, err = c.value(v.Children[0], f, inColumn)
		return add, func() error {
			v.EndList()
			return nil
		}, err
	case v.Type.Kind != record.Map || !isMap:
		return nil, nil, errMismatch(v.Type, spell(f))
	}
	entry := c.newMessage(f.Message())
	err = errors.Join(c.addColumn(entry, key, v.Children[0], inColumn), c.addColumn(entry, value, v.Children[1], inColumn))
	return func(_ uint64, data []byte) error { return entry.read(data) }, (&mapEnder{v: v}).end, err
}

// costOf returns about how much memory one value of a field can take as columns, even if it has no bytes in the message.
func costOf(f field, t record.Type) int {
	const perValue = 16
	cost := perValue
	switch {
	case f == nil:
	case t.Kind == record.Map && f.IsMap():
		return costOf(f.MapKey(), t.Fields[0].Type) + costOf(f.MapValue(), t.Fields[1].Type)
	case t.Kind == record.Array:
		return costOf(f, t.Fields[0].Type)
	case f.Enum() != nil:
		for i, values := 0, f.Enum().Values(); i < values.Len(); i++ {
			cost = max(cost, len(values.Get(i).Name()))
		}
	case f.HasDefault():
		_, data := defaultOf(f)
		cost += len(data)
	}
	for _, part := range t.Fields {
		var inner field
		if f != nil && f.Message() != nil {
			inner = fieldNamed(f.Message(), part.Name)
		}
		cost += costOf(inner, part.Type)
	}
	return cost
}

// value returns how to append one value of a field to a vector of any type.
func (c *compiler) value(v *record.Vector, f field, at place) (put, error) {
	if err := checkDefined(f); err != nil {
		return nil, err
	}
	of, kind := f.Message(), v.Type.Kind
	switch {
	case of == nil && !kind.IsNested():
		return c.scalar(v, f), nil
	case of == nil:
	case kind == record.Struct:
		m, err := c.fields(of, v.Type.Fields, v.Children, at)
		return func(_ uint64, data []byte) error {
			v.EndStructs(1)
			return m.read(data)
		}, err
	case unwraps(of, v.Type):
		m := c.newMessage(of)
		return func(_ uint64, data []byte) error { return m.read(data) }, c.addColumn(m, of.Fields().Get(0), v, inColumn)
	case knownTypeOf(of) != nil && !kind.IsNested():
		return c.readKnown(v, f, knownTypeOf(of)), nil
	case kind == record.String:
		return readAsJSON(v, of), nil
	case kind == record.Binary:
		return appendBytes(v), nil
	case kind == record.Boolean:
		return c.presence(v, of), nil
	}
	return nil, errMismatch(v.Type, strings.TrimPrefix(spell(f), "repeated "))
}

// presence returns how to read a message into a BOOLEAN column, as true. It is for a message with no fields, which says only that it is there.
func (c *compiler) presence(v *record.Vector, of Message) put {
	m := c.newMessage(of)
	if c.Converter.Inferred != nil {
		c.markExtras(m, nil)
	}
	return func(_ uint64, data []byte) error {
		v.Ints = append(v.Ints, 1)
		return m.scan(data)
	}
}
