package sql

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/operators"
)

// This file reads what a CREATE TABLE says about change: its primary key, and the options 'envelope' and 'ttl'.

func (d *declared) hasEnvelope() bool {
	_, given := d.spec.Options["envelope"]
	return given
}

func (d *declared) checkEnvelope() error {
	if _, err := d.spec.Options.OneOf("envelope", "debezium"); err != nil {
		return err
	}
	if d.hasEnvelope() && d.mode == operators.Complete {
		return &table.OptionError{Name: "envelope", Problem: "writes each change of the result, so it does not go with mode 'complete'"}
	}
	return nil
}

// keyIn returns the names of a key's columns, as the table spells them.
func (d *declared) keyIn(columns record.Schema, key []syntax.Ident) (names []string, err error) {
	for _, name := range key {
		at := columns.Index(name.Name)
		if at < 0 {
			return nil, d.script.Locate(errorAt(name.Pos, "the PRIMARY KEY of %s has %q, which is not one of its columns%s",
				d.Name, name.Name, suggest.Hint(name.Name, columns.Names())))
		}
		if !slices.Contains(names, columns[at].Name) {
			names = append(names, columns[at].Name)
		}
	}
	return names, nil
}

// changesOf says how a table's rows change, for a stream or for a batch query. It returns nil if rows are only added.
func (c *catalog) changesOf(d *declared, stream bool) (*plan.Changes, error) {
	if known, ok := d.changes[stream]; ok {
		return known, nil
	}
	replicated, key := d.connector.PrimaryKey != nil, d.Key
	changes := &plan.Changes{Edits: replicated || d.hasEnvelope() || key != nil && slices.Contains(d.connector.Options, "envelope")}
	var err, unknown error
	if stream {
		changes.TTL = d.ttl
	}
	if stream && replicated && key == nil {
		key, err = c.inferKey(d)
	}
	changes.Key, unknown = d.keyIn(d.spec.Columns, key)
	// A batch query reads a database's current rows directly, and has no changes to apply.
	if replicated && !stream || !changes.Edits && key == nil && changes.TTL == 0 {
		changes = nil
	}
	if err := cmp.Or(err, unknown); err != nil {
		return nil, err
	}
	if d.changes == nil {
		d.changes = map[bool]*plan.Changes{}
	}
	d.changes[stream] = changes
	return changes, nil
}

// inferKey asks a database for a table's primary key. A pipeline asks once, and keeps the answer in its checkpoint.
func (c *catalog) inferKey(d *declared) (key []syntax.Ident, err error) {
	memo := "key of " + strings.ToLower(d.Name)
	var text string
	var known bool
	if c.pipeline != nil {
		text, known = c.pipeline.Recall(memo)
	}
	if !known && !c.Offline {
		text, err = rdd.Outside(c.rc, func() (string, error) {
			names, err := d.connector.PrimaryKey(c.ctx, d.spec)
			return strings.Join(names, "\n"), d.blame(err)
		})
	}
	if err == nil && c.pipeline != nil {
		c.pipeline.Remember(memo, text)
	}
	for name := range strings.Lines(text) {
		key = append(key, syntax.Ident{Pos: d.Pos, Name: strings.TrimSuffix(name, "\n")})
	}
	return key, err
}

// sinkKey returns the names of the columns that a sink's PRIMARY KEY, or its option 'key', has.
func (d *declared) sinkKey() ([]string, error) {
	option, given := d.spec.Options["key"]
	if d.Key == nil {
		return strings.FieldsFunc(option, func(r rune) bool { return r == ',' }), nil
	}
	names, err := d.keyIn(d.spec.Columns, d.Key)
	if err == nil && given && !strings.EqualFold(strings.ReplaceAll(option, " ", ""), strings.Join(names, ",")) {
		err = d.blame(&table.OptionError{Name: "key", Problem: "differs from the table's PRIMARY KEY; give just one of them"})
	}
	return names, err
}

// sinkSpec gives a sink its primary key as the option 'key', and the columns of its envelope if it has one.
func (d *declared) sinkSpec() (table.Spec, error) {
	spec := d.spec
	key, err := d.sinkKey()
	switch {
	case err != nil || d.Key == nil:
	case slices.Contains(d.connector.Options, "key"):
		spec.Options = maps.Clone(spec.Options)
		spec.Options["key"] = strings.Join(key, ",")
	case !d.hasEnvelope():
		err = d.script.Locate(errorAt(d.Key[0].Pos, "a %s table cannot replace a row by its key; leave out PRIMARY KEY, "+
			"or add envelope 'debezium' to its OPTIONS to write each change", d.connector.Name))
	}
	if d.hasEnvelope() {
		spec.Columns = connector.Envelope(spec.Columns)
	}
	return spec, err
}
