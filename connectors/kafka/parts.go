package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// Prefix starts the names of the metadata columns: key, headers, timestamp, tombstone, topic, partition and offset. It is "_" by default.
type Prefix string

// part says which part of a record a column holds.
type part uint8

const (
	inValue part = iota
	keyPart
	headersPart
	timestampPart
	tombstonePart
	topicPart // this and the rest can only be read
	partitionPart
	offsetPart
)

var parts = [...]struct {
	name, types string
	fits        func(record.Type) bool
}{
	keyPart:       {"key", "STRING, BINARY, another scalar or a STRUCT", fitsKey},
	headersPart:   {"headers", "MAP<STRING, STRING> or MAP<STRING, BINARY>", fitsHeaders},
	timestampPart: {"timestamp", "TIMESTAMP", ofKind(record.Timestamp)},
	tombstonePart: {"tombstone", "BOOLEAN", ofKind(record.Boolean)},
	topicPart:     {"topic", "STRING", ofKind(record.String)},
	partitionPart: {"partition", "INT", ofKind(record.Int, record.BigInt)},
	offsetPart:    {"offset", "BIGINT", ofKind(record.BigInt)},
}

func ofKind(kinds ...record.Kind) func(record.Type) bool {
	return func(t record.Type) bool { return slices.Contains(kinds, t.Kind) }
}

func fitsKey(t record.Type) bool {
	return !t.Kind.IsNested() || t.Kind == record.Struct && len(t.Fields) > 0
}

func fitsHeaders(t record.Type) bool {
	return t.Kind == record.Map && t.Fields[0].Type.Kind == record.String && !t.Fields[1].Type.Kind.IsNested()
}

func (p Prefix) partOf(f record.Field) part {
	for i := keyPart; int(i) < len(parts); i++ {
		if strings.EqualFold(f.Name, string(cmp.Or(p, "_"))+parts[i].name) {
			return i
		}
	}
	return inValue
}

func (p Prefix) valueColumns(columns record.Schema) record.Schema {
	return slices.DeleteFunc(slices.Clone(columns), func(f record.Field) bool { return p.partOf(f) != inValue })
}

func (p Prefix) has(columns record.Schema, wanted part) bool {
	return slices.ContainsFunc(columns, func(f record.Field) bool { return p.partOf(f) == wanted })
}

func (p Prefix) check(columns record.Schema) error {
	for _, f := range columns {
		if i := p.partOf(f); i != inValue && !parts[i].fits(f.Type) {
			return fmt.Errorf("the column %s is a record's %s, so it must be %s; for a field of that name, set the option metadata_prefix to another prefix",
				f.Name, parts[i].name, parts[i].types)
		}
	}
	return nil
}
