package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/streamd/streamd/internal/ascii"
	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// Reader reads records of one schema into vectors. It is not safe for concurrent use.
type Reader struct {
	// Missing has a warning for each column that the schema lacks. Such a column is null.
	Missing []string

	steps []step
	names []string // the name of each step's field
	in    input
}

// NewReader returns a reader that appends to a vector for each of the columns.
func (s *Schema) NewReader(columns record.Schema, into []*record.Vector, converter record.Converter) (*Reader, error) {
	var inferred record.Schema
	if converter.Inferred != nil {
		inferred = converter.Inferred.Columns
	}
	return (&compiler{Converter: converter, schema: s}).fields(s.root, columns, into, inferred)
}

// fields returns a reader of some of a record's fields. If the table's columns were inferred, inferred
// has them, and a value in any other field is reported as extra.
func (c *compiler) fields(of *node, columns record.Schema, into []*record.Vector, inferred record.Schema) (*Reader, error) {
	r, s := &Reader{}, c.schema
	for i, f := range of.Fields {
		r.steps, r.names = append(r.steps, s.skipper(&of.Fields[i].Type)), append(r.names, f.Name)
	}
	var taken []int
	for i, column := range columns {
		v, at := into[i], field(of, column.Name)
		if at < 0 || slices.Contains(taken, at) || r.names[at] != column.Name && slices.Contains(columns.Names(), r.names[at]) {
			hint := suggest.Hint(column.Name, r.names[:len(of.Fields)])
			r.Missing = append(r.Missing, fmt.Sprintf("has no field %q, so that column is null%s", column.Name, hint))
			r.steps, r.names = append(r.steps, func(*input) { v.AppendNull() }), append(r.names, column.Name)
			continue
		}
		n := &of.Fields[at].Type
		if _, err := typeOf(n); err != nil {
			return nil, &record.FieldError{Field: column.Name, Err: err}
		}
		r.steps[at], taken = c.into(v, n), append(taken, at)
	}
	if inferred != nil {
		for _, column := range inferred {
			taken = append(taken, field(of, column.Name))
		}
		for i := range of.Fields {
			if !slices.Contains(taken, i) {
				r.steps[i] = s.extra(&of.Fields[i].Type, r.names[i], c.Inferred)
			}
		}
	}
	return r, nil
}

// extra returns the step that skips a field which no inferred column holds, and reports its value as extra. A null,
// or a default that is not in the record, is not reported, since nothing is lost with it.
func (s *Schema) extra(n *node, name string, inferred *record.InferredRead) step {
	skip := s.skipper(n)
	if _, constant := constantOf(n); constant || n.Type == "null" {
		return skip
	}
	if n.Branches != nil {
		var branches []step
		for i := range n.Branches {
			branches = append(branches, s.extra(&n.Branches[i], name, inferred))
		}
		return oneOf(branches)
	}
	return func(in *input) {
		skip(in)
		if err := inferred.Extra(name); err != nil {
			in.fail(errors.Unwrap(err)) // Read names the field
		}
	}
}

// Read appends one value to each vector. After an error the caller must truncate the vectors, since some may have a value and others not.
func (r *Reader) Read(data []byte) error {
	if len(data) > record.MaxRecordBytes {
		return record.ErrTooLarge
	}
	in := r.start(data)
	r.readFields(in)
	if len(in.data) > 0 {
		return fmt.Errorf("%d bytes follow the record's last field", len(in.data))
	}
	return in.err
}

// itemsOfNoSize is how many more array items than bytes a record may have. An item such as a null
// takes no bytes, so without a limit a short record could fill memory.
const itemsOfNoSize = 1 << 16

func (r *Reader) start(data []byte) *input {
	r.in = input{data: data, items: int64(len(data)) + itemsOfNoSize}
	return &r.in
}

func (r *Reader) readFields(in *input) {
	for i, s := range r.steps {
		s(in)
		if in.err != nil {
			in.err = &record.FieldError{Field: r.names[i], Err: in.err}
			return
		}
	}
}

type compiler struct {
	record.Converter
	schema *Schema

	// These are set only for Connect's records.
	connect *connect.Values
	parts   map[*record.Vector]bool // has each top-level column, and is true of the one that holds the table's row
	missing []string                // Reader.Missing for the table's row
}

// into returns the step that appends a value to a vector of any type.
func (c *compiler) into(v *record.Vector, n *node) step {
	if v.Type.Unread {
		skip := c.schema.skipper(n)
		return func(in *input) {
			skip(in)
			v.AppendNull()
		}
	}
	data, constant := constantOf(n)
	if constant {
		return c.constant(v, *n, data)
	}
	if c.connect != nil {
		read := c.connectValue(v, n)
		if read != nil {
			return read
		}
	}
	own, _ := typeOf(n)
	switch {
	case n.Type == "null":
		return func(*input) { v.AppendNull() }
	case n.Branches != nil && (own.Kind != record.Struct || v.Type.Holds(own) || len(n.Branches) <= 2 && nullBranch(n) >= 0):
		return c.union(v, n, own)
	case isLong(n):
		return c.long(v, n, own)
	case v.Type.Holds(own):
		return c.direct(v, n)
	case n.Type == "record" && v.Type.Kind == record.Struct:
		return c.projection(v, n)
	}
	scratch := record.NewVector(own)
	read := c.into(scratch, n)
	return func(in *input) {
		scratch.Reset()
		read(in)
		if in.err == nil {
			if err := c.Append(v, scratch, 0); err != nil {
				in.fail(err)
			}
		}
	}
}

// projection returns the step that appends a record to a struct whose fields may differ. It skips the fields that the struct lacks.
func (c *compiler) projection(v *record.Vector, n *node) step {
	var inferred record.Schema
	isRow, isPart := c.parts[v]
	if c.Inferred != nil && isRow {
		inferred = c.Inferred.Columns
	} else if c.Inferred != nil && !isPart {
		inferred = append(record.Schema{}, v.Type.Fields...) // not nil, even if the struct has no fields
	}
	r, err := c.fields(n, v.Type.Fields, v.Children, inferred)
	if err != nil {
		return func(in *input) { in.fail(err) }
	}
	if isRow {
		c.missing = r.Missing
	}
	return func(in *input) {
		r.readFields(in)
		v.EndStructs(1)
	}
}

// constant returns the step that appends the value encoded in data, and reads nothing from the record.
func (c *compiler) constant(v *record.Vector, n node, data []byte) step {
	n.Props = maps.Clone(n.Props)
	delete(n.Props, constantProp)
	read, own := c.into(v, &n), new(input)
	return func(in *input) {
		*own = input{data: data, items: math.MaxInt64}
		read(own)
		if own.err != nil {
			in.fail(own.err)
		}
	}
}

func nullBranch(n *node) int {
	return slices.IndexFunc(n.Branches, func(b node) bool { return b.Type == "null" })
}

func (c *compiler) union(v *record.Vector, n *node, own record.Type) step {
	var branches []step
	hasMembers := own.Kind == record.Struct && len(n.Branches) > 1+min(1, nullBranch(n)+1)
	member := 0
	for i := range n.Branches {
		b := &n.Branches[i]
		if !hasMembers || b.Type == "null" {
			branches = append(branches, c.into(v, b))
			continue
		}
		chosen := v.Children[member]
		read := c.into(chosen, b)
		member++
		branches = append(branches, func(in *input) {
			read(in)
			for _, other := range v.Children {
				if other != chosen {
					other.AppendNull()
				}
			}
			v.EndStructs(1)
		})
	}
	return oneOf(branches)
}

var (
	errNotUTF8 = errors.New("it is not UTF-8")
	errRange   = errors.New("it is out of range")
)

// direct returns the step that appends a value to a vector which holds it with no conversion.
func (c *compiler) direct(v *record.Vector, n *node) step {
	switch n.Type {
	case "int", "long":
		return integer(v, n)
	case "boolean":
		return func(in *input) {
			if b := in.take(1); b != nil && b[0] <= 1 {
				v.Ints = append(v.Ints, int64(b[0]))
			} else {
				in.fail(errRange)
			}
		}
	case "float":
		return func(in *input) {
			if b := in.take(4); b != nil {
				v.Floats = append(v.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
			}
		}
	case "double":
		return func(in *input) {
			if b := in.take(8); b != nil {
				v.Floats = append(v.Floats, math.Float64frombits(binary.LittleEndian.Uint64(b)))
			}
		}
	case "string":
		return func(in *input) {
			text := in.take(in.long())
			v.AppendPadded(text)
			if !ascii.Valid(text) && !utf8.Valid(text) {
				in.fail(errNotUTF8)
			}
		}
	case "enum":
		return func(in *input) {
			if i, ok := in.choice(len(n.Symbols)); ok {
				v.Data = append(v.Data, n.Symbols[i]...)
				v.EndBytes()
			}
		}
	case "bytes", "fixed":
		return binaryOrDecimal(v, n)
	}
	return c.nested(v, n)
}

func (c *compiler) nested(v *record.Vector, n *node) step {
	var item step
	switch n.Type {
	case "array":
		item = c.into(v.Children[0], n.Items)
	case "map":
		item = inTurn([]step{c.into(v.Children[0], &node{Type: "string"}), c.into(v.Children[1], n.Values)})
	default:
		var fields []step
		for i := range n.Fields {
			fields = append(fields, c.into(v.Children[i], &n.Fields[i].Type))
		}
		return inTurn(append(fields, func(*input) { v.EndStructs(1) }))
	}
	return func(in *input) {
		in.each(item)
		v.EndList()
	}
}

func integer(v *record.Vector, n *node) step {
	least, most, factor := int64(math.MinInt64), int64(math.MaxInt64), int64(1)
	switch times[n.LogicalType].perSecond {
	case 1e9:
		return func(in *input) {
			nanos := in.long()
			v.Ints = append(v.Ints, nanos/1e3+(nanos%1e3)>>63) // rounded down
		}
	case 1e3:
		least, most, factor = least/1e3, most/1e3, 1e3
	}
	if n.Type == "int" {
		least, most = math.MinInt32, math.MaxInt32
	}
	return func(in *input) {
		x := in.long()
		v.Ints = append(v.Ints, x*factor)
		if x < least || x > most {
			in.fail(errRange)
		}
	}
}

func binaryOrDecimal(v *record.Vector, n *node) step {
	fixed := n.Type == "fixed"
	return func(in *input) {
		size := int64(n.Size)
		if !fixed {
			size = in.long()
		}
		if b := in.take(size); v.Layout == record.InBytes {
			v.AppendBytes(b)
		} else if x, ok := decimal.FromBigEndian(b); !ok || !v.AppendDecimal(x) {
			in.fail(errRange)
		}
	}
}
