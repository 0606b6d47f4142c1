package sql

import (
	"errors"
	"strings"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/infer"
	"github.com/streamd/streamd/sql/syntax"
)

// infer returns the columns of a table that was declared without any. A pipeline infers them once
// and keeps them in its checkpoint, so later data does not change them.
func (c *catalog) infer(d *declared) (record.Schema, error) {
	key := "columns of " + strings.ToLower(d.Name)
	if c.pipeline != nil {
		if text, ok := c.pipeline.Recall(key); ok {
			c.pipeline.Remember(key, text)
			t, err := syntax.ParseType(text)
			return t.Fields, err
		}
	}
	if c.Offline {
		return nil, d.blame(errNotInferred)
	}
	columns, err := rdd.Outside(c.rc, func() (record.Schema, error) {
		columns, err := infer.Columns(c.ctx, d.connector, d.spec)
		return columns, d.blame(err)
	})
	if err == nil && c.pipeline != nil {
		c.pipeline.Remember(key, spell(record.StructOf(columns)))
	}
	return columns, err
}

var errNotInferred = errors.New("the checkpoint does not say what its columns are")

// spell writes a type so that it can be parsed, whatever its fields are called.
func spell(t record.Type) string {
	if len(t.Fields) == 0 {
		return t.String()
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = spell(f.Type)
		if t.Kind == record.Struct {
			parts[i] = "`" + strings.ReplaceAll(f.Name, "`", "``") + "`: " + parts[i]
		}
	}
	return t.Kind.String() + "<" + strings.Join(parts, ", ") + ">"
}
