package parquet

import (
	"errors"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/streamd/streamd/record"
)

// column turns values into the entries of its leaves; see shape.
type column struct {
	present, repeats int
	children, leaves []*column

	// Of a leaf.
	chunk  *chunkWriter
	source *record.Vector // the column's values in the current batch
	rows   []int32        // the rows of source that are not null
}

// group is parquet.Group, but keeps its fields in order.
type group struct {
	parquet.Group
	fields []parquet.Field
}

func (g group) Fields() []parquet.Field { return g.fields }

type field struct {
	parquet.Node
	name string
}

func (f field) Name() string                    { return f.name }
func (field) Value(reflect.Value) reflect.Value { return reflect.Value{} }

// compile returns the column and the schema node of a type. A value of it is present if its definition level is at least present.
func (w *Writer) compile(t record.Type, id ID, present, repeats int) (*column, parquet.Node) {
	c := &column{present: present, repeats: repeats}
	if !t.Kind.IsNested() {
		node, stored := scalarNode(t)
		c.chunk, c.leaves = newChunkWriter(stored, node.Type(), present, repeats, id.Ascending), []*column{c}
		w.chunks = append(w.chunks, c.chunk)
		return c, node
	}
	if len(t.Fields) == 0 { // it has no leaf to tell it from null
		w.err = errors.New("a struct with no fields cannot be written to Parquet; leave it out, or cast it to STRING")
	}
	if t.Kind != record.Struct {
		present, c.repeats = present+1, repeats+1
	}
	g := group{Group: parquet.Group{}}
	for i, f := range t.Fields {
		level, wrap := present+1, parquet.Optional
		if t.Kind == record.Map && i == 0 {
			level, wrap = present, parquet.Required
		}
		var part ID
		if id.Parts != nil {
			part = id.Parts[i]
		}
		child, node := w.compile(f.Type, part, level, c.repeats)
		node = parquet.FieldID(node, part.Number)
		c.children, c.leaves = append(c.children, child), append(c.leaves, child.leaves...)
		g.Group[f.Name], g.fields = wrap(node), append(g.fields, field{wrap(node), f.Name})
	}
	switch t.Kind {
	case record.Array:
		return c, parquet.List(g.Group[t.Fields[0].Name])
	case record.Map:
		return c, parquet.Map(g.Group[t.Fields[0].Name], g.Group[t.Fields[1].Name])
	}
	return c, g
}

// scalarNode returns the node of a type, and the type that its values are stored as.
func scalarNode(t record.Type) (parquet.Node, record.Type) {
	const digitsInInt32 = 9
	switch t.Kind {
	case record.Boolean:
		return parquet.Leaf(parquet.BooleanType), t
	case record.TinyInt, record.SmallInt, record.Int, record.BigInt:
		return parquet.Int(8 << (t.Kind - record.TinyInt)), t
	case record.Float:
		return parquet.Leaf(parquet.FloatType), t
	case record.Double:
		return parquet.Leaf(parquet.DoubleType), t
	case record.Decimal:
		physical := parquet.FixedLenByteArrayType(16)
		if t.Precision <= digitsInInt32 {
			physical = parquet.Int32Type
		} else if t.Layout() == record.InInts {
			physical = parquet.Int64Type
		}
		return parquet.Decimal(t.Scale, t.Precision, physical), t
	case record.Date:
		return parquet.Date(), t
	case record.Timestamp:
		return parquet.TimestampAdjusted(parquet.Microsecond, !t.NoZone), t
	case record.Binary:
		return parquet.Leaf(parquet.ByteArrayType), t
	}
	return parquet.String(), record.Type{Kind: record.String}
}

// addRows adds the values of one of the table's columns to the pages that are being filled.
func (c *column) addRows(v *record.Vector, rows int) {
	if page := c.chunk; page != nil && v.Layout == page.values.Layout && !slices.Contains(v.Nulls, true) { // the commonest
		first := len(page.definitions)
		page.definitions = slices.Grow(page.definitions, rows)[:first+rows]
		for levels := page.definitions[first:]; len(levels) > 0; {
			levels = levels[copy(levels, allPresent):]
		}
		page.values.AppendRange(v, 0, rows)
		return
	}
	for row := range rows {
		c.add(v, row, 0)
	}
	for _, leaf := range c.leaves {
		leaf.takeValues()
	}
}

// allPresent is the definition levels of a column that is not nested, and has no nulls.
var allPresent = slices.Repeat([]byte{1}, record.BatchRows)

// add makes the entries of one value, whose first has the given repetition level.
func (c *column) add(v *record.Vector, row, repetition int) {
	switch {
	case v.IsNull(row):
		c.absent(repetition, c.present-1)
	case c.chunk != nil:
		c.chunk.addLevels(repetition, c.present)
		c.source, c.rows = v, append(c.rows, int32(row))
	case v.Layout == record.InChildren:
		c.addChildren(v, row, repetition)
	default:
		from, to := v.Span(row)
		if from == to {
			c.absent(repetition, c.present)
		}
		for ; from < to; from, repetition = from+1, c.repeats {
			c.addChildren(v, from, repetition)
		}
	}
}

func (c *column) addChildren(v *record.Vector, row, repetition int) {
	for i, child := range c.children {
		child.add(v.Children[i], row, repetition)
	}
}

func (c *column) absent(repetition, definition int) {
	for _, leaf := range c.leaves {
		leaf.chunk.addLevels(repetition, definition)
	}
}

// takeValues copies the values of the entries that add has made for a leaf.
func (c *column) takeValues() {
	switch values := c.chunk.values; {
	case len(c.rows) == 0:
	case c.source.Layout == values.Layout:
		values.AppendRows(c.source, c.rows)
	case values.Layout == record.InWide:
		for _, row := range c.rows {
			values.Wide = append(values.Wide, c.source.Decimal(int(row)))
		}
	default:
		for _, row := range c.rows {
			values.Data = record.AppendText(values.Data, c.source, int(row))
			values.EndBytes()
		}
	}
	c.source, c.rows = nil, c.rows[:0]
}
