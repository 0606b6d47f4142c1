package parquet

import (
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
)

// shape describes how a value is stored in the leaf columns below it. Each leaf has an entry for every place where a
// value is, or would be if nothing above it were null or empty. The entry's definition level says how many fields of its
// path are present, and its repetition level says which list it adds an item to.
type shape struct {
	record.Type             // as it is read
	nearest     record.Type // Type, but with each foreign leaf as its nearest type and not as text
	present     byte        // the definition level from which it is not null
	repeats     byte        // of a list: the repetition level of its items after the first
	children    []*shape
	leaves      []*leaf
}

// shapeOf returns the shape of a column. With raw, foreign values are read as the bytes that are stored.
func (f *File) shapeOf(c *parquet.Column, raw bool) *shape {
	if c.Repeated() { // a list with no group around it
		return listOf(record.Array, c, f.itemShape(c, raw))
	}
	return f.itemShape(c, raw)
}

// itemShape is the shape of one value of a column, whether or not that repeats.
func (f *File) itemShape(c *parquet.Column, raw bool) *shape {
	s := &shape{present: byte(c.MaxDefinitionLevel())}
	if c.Leaf() {
		t, decode := decoderOf(c)
		// If the table knows the field by its id, use the table's type: a FLOAT may have been widened, and a timestamp's zone may differ.
		if now := f.byID[c.ID()].Type; t.Kind == record.Float && now.Kind == record.Double || t.Kind == record.Timestamp && now.Kind == t.Kind {
			t = now
		}
		s.Type, s.nearest = t, t
		if other, isForeign := foreignOf(c); isForeign && !raw {
			s.Type, s.nearest, decode = record.Type{Kind: record.String}, other.nearest, other.decoder()
		}
		s.leaves = []*leaf{newLeaf(c, s.Type, decode)}
		return s
	}
	if inner := c.Columns(); len(inner) == 1 && inner[0].Repeated() {
		entry, parts := inner[0], inner[0].Columns()
		switch logicalType(c).(type) {
		case *format.MapType:
			if len(parts) == 1 { // with no values it is a set, which Arrow too reads as a list
				return listOf(record.Array, entry, f.shapeOf(parts[0], raw))
			}
			if len(parts) == 2 {
				return listOf(record.Map, entry, f.shapeOf(parts[0], raw), f.shapeOf(parts[1], raw))
			}
		case *format.ListType:
			if isItem(entry) {
				return f.shapeOf(entry, raw)
			}
			return listOf(record.Array, entry, f.shapeOf(parts[0], raw))
		}
	}
	s.Kind, s.nearest.Kind = record.Struct, record.Struct
	for _, field := range c.Columns() {
		s.add(f.nameOf(field), f.shapeOf(field, raw))
	}
	return s
}

// isItem reports whether the repeated field of a list is the item itself, as older writers make it.
func isItem(repeated *parquet.Column) bool {
	return len(repeated.Columns()) != 1 || repeated.Name() == "array" || strings.HasSuffix(repeated.Name(), "_tuple")
}

func listOf(kind record.Kind, repeated *parquet.Column, parts ...*shape) *shape {
	s := &shape{
		Type:    record.Type{Kind: kind},
		nearest: record.Type{Kind: kind},
		present: byte(repeated.MaxDefinitionLevel() - 1),
		repeats: byte(repeated.MaxRepetitionLevel()),
	}
	for i, part := range parts {
		s.add(map[record.Kind][]string{record.Array: {"element"}, record.Map: {"key", "value"}}[kind][i], part)
	}
	return s
}

func (s *shape) add(name string, child *shape) {
	s.Fields = append(s.Fields, record.Field{Name: name, Type: child.Type})
	s.nearest.Fields = append(s.nearest.Fields, record.Field{Name: name, Type: child.nearest})
	s.children, s.leaves = append(s.children, child), append(s.leaves, child.leaves...)
}

func logicalType(c *parquet.Column) format.LogicalTypeValue {
	if t := c.Type().LogicalType(); t != nil {
		return t.Value
	}
	return nil
}

// readRows appends the next values of a column of the table.
func (s *shape) readRows(v *record.Vector, rows int) {
	if !s.Kind.IsNested() {
		s.leaves[0].readRows(v, rows)
		return
	}
	for range rows {
		s.read(v)
	}
}

func (s *shape) read(v *record.Vector) {
	if len(s.leaves) == 0 { // a group with no fields
		v.AppendNull()
		return
	}
	first := s.leaves[0]
	switch defined := first.definition(); {
	case defined < int(s.present):
		s.pass()
		v.AppendNull()
	case !s.Kind.IsNested():
		first.take(v, 1)
	case s.Kind == record.Struct:
		s.readChildren(v)
		v.EndStructs(1)
	case defined == int(s.present):
		s.pass()
		v.EndList()
	default:
		for s.readChildren(v); first.more() && first.repetitions[first.at] == s.repeats; {
			s.readChildren(v)
		}
		v.EndList()
	}
}

func (s *shape) readChildren(v *record.Vector) {
	for i, child := range s.children {
		child.read(v.Children[i])
	}
}

// pass skips the one entry that each leaf has for a null or an empty list.
func (s *shape) pass() {
	for _, l := range s.leaves {
		if l.definition() >= 0 {
			l.at++
		}
	}
}
