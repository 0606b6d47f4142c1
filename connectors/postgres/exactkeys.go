package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// If the table took two keys of a changing result for one, the deletion of either would lose the other's row. So a key must be stored
// as it is. Where its column has another type than the output's, the stages get the value twice, and refuse a row unless they agree.

// A keyTwin is a column of the stages that holds a column of the key in the output's own type.
type keyTwin struct {
	column
	of    column
	field int // of the output
}

// findTwins refuses the key columns whose types take different texts for equal, and gives twins to those that convert their values.
func (t *target) findTwins(schema record.Schema) (err error) {
	for i, c := range t.written {
		own := schema[i].Type
		switch {
		case !slices.Contains(t.key, c.name) || isNested(own):
		case own.Kind == record.String && c.loose:
			err = errors.Join(err, mend(fmt.Sprintf("its key column %q takes some different texts for equal, so two rows of the result could replace or delete "+
				"each other", c.name), `ALTER TABLE %s ALTER COLUMN %s TYPE text COLLATE "default"`, t.name, quote(c.name)))
		case c.typeName != typeName(own):
			twin := column{name: fmt.Sprint("streamd_key_", i), typeName: typeName(own)}
			if record.TinyInt <= own.Kind && own.Kind <= record.BigInt { // so that 5.00 is 5
				twin.typeName = "numeric"
			}
			t.twins = append(t.twins, keyTwin{twin, c, i})
		}
	}
	return err
}

// twinDefinitions returns the twins' columns, each with its constraint. The constraint's name is what a rejected row is told.
func (t target) twinDefinitions() (definitions []string) {
	for _, twin := range t.twins {
		text := quote(twin.of.name) + "::text"
		if twin.of.typeName == "inet" { // whose cast adds a netmask
			text = "abbrev(" + quote(twin.of.name) + ")"
		}
		name := fmt.Sprintf("key column %d would be stored as another value", twin.field+1)
		definitions = append(definitions, fmt.Sprintf("%[1]s %[2]s CONSTRAINT %[3]s CHECK (%[4]s::%[2]s = %[1]s)", twin.name, twin.typeName, quote(name), text))
	}
	return definitions
}

// staging is how some of an output's columns, and then the twins, are copied into a stage.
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
