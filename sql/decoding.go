package sql

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/ledger"
)

// This file finds the options that decide which rows a source gives. An option has the same name in every connector that has it.
// Logins, servers and tuning are left out, so they can change freely and no secret reaches a checkpoint.

// decodingOptions change the values that one record is decoded to.
var decodingOptions = append([]string{
	"format", "key_format", "envelope", "decimal_handling", "encoding", "charset", "multiline", "header", "sep", "delimiter",
	"decimal", "thousands", "nullvalue", "quote", "escape", "comment", "ignoreleadingwhitespace", "ignoretrailingwhitespace",
	"file_name_column",
}, table.TimeOptions...)

// inputOptions choose the records, or name their schema. An ordinary edit, such as a new version of the schema, changes these too.
var inputOptions = []string{
	"path", "pathglobfilter", "recursivefilelookup", "table", "topic", "topic_pattern", "start", "end",
	"metadata_prefix", "schema", "message", "key_message",
}

// digestOf returns a short digest of the table's connector and of its values for the named options.
func (d *declared) digestOf(options []string) string {
	text := d.connector.Name
	for _, name := range slices.Sorted(slices.Values(options)) {
		if value, given := d.spec.Options[name]; given {
			text += fmt.Sprintf(" %s %q", name, value)
		}
	}
	return ledger.Digest(text)[:8]
}

// dependOnDecoding makes a new value for a variable in one of a source's decodingOptions count as an edit of the pipeline.
func (c *catalog) dependOnDecoding(name string) {
	e := c.named(name)
	if e == nil || e.declared == nil {
		return
	}
	hasVariable := func(option string) bool { return len(e.declared.spec.Variables[option]) > 0 }
	if slices.ContainsFunc(decodingOptions, hasVariable) {
		c.pipeline.DependOn(e.table.Decoding)
	}
}
