package avro

import (
	"maps"
	"slices"

	"github.com/twmb/avro"

	"github.com/streamd/streamd/record"
)

// constantProp is the property of a node that is not in the records, and always has its default. It holds that default, encoded.
const constantProp = "streamd.constant"

func constantOf(n *node) ([]byte, bool) {
	data, ok := n.Props[constantProp].([]byte)
	return data, ok
}

// Has reports whether the schema has each of the columns as a scalar, and so needs no defaults.
func (s *Schema) Has(columns record.Schema) bool {
	return !slices.ContainsFunc(columns, func(c record.Field) bool { return field(s.root, c.Name) < 0 || c.Type.Kind.IsNested() })
}

// WithDefaults returns s with what another version of the schema adds: the fields that s lacks and that have a default
// there, and that version's names for its fields. The result reads the same records as s.
func (s *Schema) WithDefaults(other *Schema) *Schema {
	return &Schema{root: new(complete(*s.root, other.root)), named: s.named}
}

func complete(n node, other *node) node {
	switch {
	case n.Branches != nil:
		n.Branches = slices.Clone(n.Branches)
		for i, branch := range n.Branches {
			if twin := branchLike(&branch, other); twin != nil {
				n.Branches[i] = complete(branch, twin)
			}
		}
	case other.Branches != nil:
		if twin := branchLike(&n, other); twin != nil {
			return complete(n, twin)
		}
	case n.Type != other.Type:
	case n.Type == "array":
		n.Items = new(complete(*n.Items, other.Items))
	case n.Type == "map":
		n.Values = new(complete(*n.Values, other.Values))
	case n.Type == "record":
		n.Fields = slices.Clone(n.Fields)
		for i := range other.Fields {
			addField(&n, &other.Fields[i])
		}
	}
	return n
}

// branchLike returns the branch of a union, or else the node itself, that is a version of n.
func branchLike(n, union *node) *node {
	branches := union.Branches
	if branches == nil {
		branches = []node{*union}
	}
	if i := slices.IndexFunc(branches, func(b node) bool { return b.Type == n.Type && b.Name == n.Name }); i >= 0 {
		return &branches[i]
	}
	return nil
}

func addField(n *node, f *avro.SchemaField) {
	for _, name := range append([]string{f.Name}, f.Aliases...) {
		if at := field(n, name); at >= 0 {
			own := &n.Fields[at]
			own.Type, own.Aliases = complete(own.Type, &f.Type), append(slices.Clip(own.Aliases), f.Name)
			return
		}
	}
	if _, err := typeOf(&f.Type); err != nil || !f.HasDefault {
		return
	}
	if data, err := defaultOf(*f); err == nil {
		constant := f.Type
		constant.Props = map[string]any{constantProp: data}
		maps.Copy(constant.Props, f.Type.Props)
		n.Fields = append(n.Fields, avro.SchemaField{Name: f.Name, Type: constant})
	}
}
