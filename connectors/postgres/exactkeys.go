package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// If the table treated two keys of a changing result as equal, deleting either would remove the other's row. So the table must store
// each key unchanged. Where a key column's type differs from the output's, the stages get the value in both types, and a CHECK
// constraint refuses the row unless the two agree.

// A keyTwin is an extra column of the stages, which holds a key column's value in the output's own type.
type keyTwin struct {
	column
	of    column
	field int // of the output
}

// findTwins adds a twin for each key column whose type differs from the output's. It refuses a column in which different texts can be equal.
func (t *target) findTwins(schema record.Schema) (err error) {
	for i, c := range t.written {
		own := schema[i].Type
		switch {
		case !slices.Contains(t.key, c.name) || isNested(own):
		case own.Kind == record.String && c.loose:
			problem := fmt.Sprintf("its key column %q takes some different texts for equal, "+
				"so two rows of the result could replace or delete each other", c.name)
			err = errors.Join(err, errorWithFix(problem, `ALTER TABLE %s ALTER COLUMN %s TYPE text COLLATE "default"`, t.name, quote(c.name)))
		case c.typeName != typeName(own):
			twin := column{name: fmt.Sprint("streamd_key_", i), typeName: typeName(own)}
			if record.TinyInt <= own.Kind && own.Kind <= record.BigInt { // so that a stored 5.00 equals 5
				twin.typeName = "numeric"
			}
			t.twins = append(t.twins, keyTwin{twin, c, i})
		}
	}
	return err
}

// twinDefinitions returns the twins' column definitions. A constraint's name is a sentence, because it appears in the message of a
// rejected row.
func (t target) twinDefinitions() (definitions []string) {
	for _, twin := range t.twins {
		text := quote(twin.of.name) + "::text"
		if twin.of.typeName == "inet" { // casting an inet to text adds a netmask
			text = "abbrev(" + quote(twin.of.name) + ")"
		}
		name := fmt.Sprintf("key column %d would be stored as another value", twin.field+1)
		const definition = "%[1]s %[2]s CONSTRAINT %[3]s CHECK (%[4]s::%[2]s = %[1]s)"
		definitions = append(definitions, fmt.Sprintf(definition, twin.name, twin.typeName, quote(name), text))
	}
	return definitions
}

// staging encodes the rows for a stage: some of the output's columns, and then the twins.
type staging struct {
	*encoder
	fields []int // of the output
	batch  record.Batch
}

func (t target) newStaging(schema record.Schema, columns []column) *staging {
	s, all := &staging{}, slices.Clone(columns)
	for _, c := range columns {
		s.fields = append(s.fields, slices.Index(t.written, c))
	}
	for _, twin := range t.twins {
		s.fields, all = append(s.fields, twin.field), append(all, twin.column)
	}
	var staged record.Schema
	for _, field := range s.fields {
		staged = append(staged, schema[field])
	}
	s.encoder = newEncoder(staged, all)
	return s
}

// pick returns the columns of b that are copied.
func (s *staging) pick(b *record.Batch) *record.Batch {
	s.batch.Len, s.batch.Columns = b.Len, s.batch.Columns[:0]
	for _, field := range s.fields {
		s.batch.Columns = append(s.batch.Columns, b.Columns[field])
	}
	return &s.batch
}

func (t target) keyStageColumns() string {
	return strings.Join(append([]string{eachColumn(t.keyColumns(), ", ", "%[1]s %[2]s")}, t.twinDefinitions()...), ", ")
}
