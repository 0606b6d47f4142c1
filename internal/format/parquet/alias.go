package parquet

import (
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/streamd/streamd/record"
)

// An Alias gives a field id to the columns of some names, in files that have no ids. Its JSON is that of Iceberg's name mappings.
type Alias struct {
	Names []string `json:"names"`
	ID    int      `json:"field-id"`
	Parts []Alias  `json:"fields"` // a struct's fields, a list's element, or a map's key and value
}

// UseAliases gives each column and nested field that has an alias the name that a table now has for its id.
func (f *File) UseAliases(aliases []Alias, fields map[int]record.Field) {
	f.renamed = map[*parquet.Column]string{}
	f.rename(f.file.Root(), record.Struct, aliases, fields)
	f.describe()
}

// rename applies aliases to the children of parent, whose type has the given kind.
func (f *File) rename(parent *parquet.Column, kind record.Kind, aliases []Alias, fields map[int]record.Field) {
	parts := parent.Columns()
	if kind != record.Struct && len(parts) == 1 && (kind == record.Map || !isItem(parts[0])) {
		parts = parts[0].Columns()
	}
	for _, c := range parts {
		name := c.Name()
		if kind == record.Array {
			name = "element" // writers have several names for it
		}
		if at := slices.IndexFunc(aliases, func(a Alias) bool { return slices.Contains(a.Names, name) }); at >= 0 {
			field := fields[aliases[at].ID]
			f.renamed[c] = field.Name
			f.rename(c, field.Type.Kind, aliases[at].Parts, fields)
		}
	}
}
