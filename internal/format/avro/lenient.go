package avro

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// Confluent's registry and readers check neither names nor defaults, so topics hold records whose schemas have invalid names
// or defaults. Such records can still be read, since neither affects how a record is encoded.

var anyNames = avro.WithLaxNames(nil)

// uncheckedProp holds a field's default, as JSON, until it is known to fit the field.
const uncheckedProp = "streamd.unchecked"

func parseAll(texts []string, edit func(string) string) (parsed *avro.Schema, err error) {
	var cache avro.SchemaCache
	for i := 0; i < len(texts) && err == nil; i++ {
		parsed, err = cache.Parse(edit(texts[i]), anyNames)
	}
	return parsed, err
}

// parseLeniently parses schemas that may have ill-typed defaults, and leaves those out.
func parseLeniently(texts []string) (*node, error) {
	parsed, err := parseAll(texts, func(text string) string { return text })
	if err != nil {
		parsed, err = parseAll(texts, withDefaultsAside)
	}
	if err != nil {
		return nil, err
	}
	root := parsed.Root().ExpandReferences()
	restoreDefaults(root)
	return root, nil
}

func withDefaultsAside(text string) string {
	var schema any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&schema) != nil {
		return text // for the parser to refuse
	}
	setDefaultsAside(schema)
	edited, _ := json.Marshal(schema) // what was decoded can be encoded
	return string(edited)
}

func setDefaultsAside(schema any) {
	switch s := schema.(type) {
	case []any:
		for _, part := range s {
			setDefaultsAside(part)
		}
	case object:
		if value, has := s["default"]; has {
			text, _ := json.Marshal(value)
			s[uncheckedProp] = string(text)
			delete(s, "default")
		}
		for _, key := range []string{"type", "fields", "items", "values"} {
			setDefaultsAside(s[key])
		}
	}
}

// restoreDefaults works from the inside out, since a record's default may rely on those of its fields.
func restoreDefaults(n *node) {
	if n == nil {
		return
	}
	restoreDefaults(n.Items)
	restoreDefaults(n.Values)
	for i := range n.Branches {
		restoreDefaults(&n.Branches[i])
	}
	for i := range n.Fields {
		f := &n.Fields[i]
		restoreDefaults(&f.Type)
		if text, aside := f.Props[uncheckedProp].(string); aside && !f.HasDefault {
			f.Default, f.HasDefault = defaultIfItFits(&f.Type, text)
		}
	}
}

func defaultIfItFits(n *node, text string) (value any, fits bool) {
	fieldType, err := n.Schema(anyNames)
	if err != nil {
		return nil, false
	}
	const trial = `{"type":"record","name":"streamd-trial","fields":[{"name":"f","type":%s,"default":%s}]}`
	parsed, err := avro.Parse(fmt.Sprintf(trial, fieldType.String(), text), anyNames)
	if err != nil {
		return nil, false
	}
	return parsed.Root().Fields[0].Default, true
}
