package iceberg

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

var (
	timeTransform  = regexp.MustCompile(`(?i)^(year|month|day|hour)s?\s*\(\s*(.*?)\s*\)$`)
	widthTransform = regexp.MustCompile(`(?i)^(bucket|truncate)\s*\(\s*([1-9]\d{0,8})\s*,\s*(.*?)\s*\)$`)
)

// parsePartitioning reads columns and transforms as Spark writes them.
func parsePartitioning(items []string, schema *iceberg.Schema) (spec iceberg.PartitionSpec, err error) {
	var fields []iceberg.PartitionField
	columns := schema.Fields()
	for i, item := range items {
		name, column, suffix := "identity", item, ""
		if parts := timeTransform.FindStringSubmatch(item); parts != nil {
			name, column, suffix = parts[1], parts[2], "_"+parts[1]
		} else if parts := widthTransform.FindStringSubmatch(item); parts != nil {
			name, column, suffix = parts[1]+"["+parts[2]+"]", parts[3], "_"+parts[1]
		} else if strings.Contains(item, "(") {
			return spec, option.Errorf("partition_by", "takes columns, years(c), months(c), days(c), hours(c), bucket(N, c) and truncate(N, c), not %q", item)
		}
		at := named(columns, column)
		if at < 0 {
			return spec, option.Errorf("partition_by", "names %q, which is not a column%s", column, suggest.Hint(column, readableColumns(schema).Names()))
		}
		source := columns[at]
		f := iceberg.PartitionField{SourceIDs: []int{source.ID}, FieldID: iceberg.PartitionDataIDStart + i, Name: source.Name + strings.ToLower(suffix)}
		f.Transform, err = iceberg.ParseTransform(strings.ToLower(name))
		switch {
		case err != nil || partsOf(source.Type) != nil || !f.Transform.CanTransform(source.Type):
			return spec, option.Errorf("partition_by", "cannot have %s, since that column is %s", item, typeOf(source.Type))
		case slices.ContainsFunc(fields, func(other iceberg.PartitionField) bool {
			return other.Name == f.Name || other.SourceID() == source.ID && isOfTime(other.Transform) && isOfTime(f.Transform)
		}):
			return spec, option.Errorf("partition_by", "has %s beside another of its kind for that column", item)
		case suffix != "" && named(columns, f.Name) >= 0:
			f.Name = fmt.Sprint(f.Name, "_", f.FieldID)
		}
		fields = append(fields, f)
	}
	spec = iceberg.NewPartitionSpec(fields...)
	return spec, checkWritable(spec, schema)
}

// checkWritable finds out before any row is written whether iceberg-go can write the manifests of a partitioning.
func checkWritable(spec iceberg.PartitionSpec, schema *iceberg.Schema) error {
	_, err := iceberg.NewManifestWriter(writtenVersion, io.Discard, spec, schema, 0)
	if err != nil {
		return fmt.Errorf("streamd cannot partition by '%s', as it cannot by two decimals of different types: %w", describePartitioning(spec, schema), err)
	}
	return nil
}

func isOfTime(t iceberg.Transform) bool {
	_, ok := t.(iceberg.TimeTransform)
	return ok
}

// describePartitioning returns a spec in the syntax of the option partition_by.
func describePartitioning(spec iceberg.PartitionSpec, schema *iceberg.Schema) string {
	var items []string
	for _, f := range spec.Fields() {
		column, _ := schema.FindColumnName(f.SourceID())
		switch name, width, hasWidth := strings.Cut(strings.TrimSuffix(f.Transform.String(), "]"), "["); {
		case hasWidth:
			items = append(items, fmt.Sprintf("%s(%s, %s)", name, width, column))
		case isOfTime(f.Transform):
			items = append(items, fmt.Sprintf("%ss(%s)", name, column))
		case name != "void":
			items = append(items, column)
		}
	}
	return strings.Join(items, ", ")
}

// A partition is the encoded values of a spec's partition fields. Each value is a zero byte for null. Otherwise it is a byte of 1, a
// length, and the value in Iceberg's binary form.
type partition string

var widenedFrom = map[string]iceberg.Type{"long": primitives.Int32, "double": primitives.Float32}

// values decodes the partition's values, by the ids of the spec's fields.
func (p partition) values(spec iceberg.PartitionSpec, schema *iceberg.Schema) (map[int]any, error) {
	values, rest := map[int]any{}, []byte(p)
	for _, f := range spec.PartitionType(schema).FieldList {
		isNull := rest[0] == 0
		rest, values[f.ID] = rest[1:], nil
		if isNull {
			continue
		}
		var value []byte
		value, rest, _ = wire.Bytes(rest)
		if narrower := widenedFrom[f.Type.String()]; narrower != nil && len(value) == 4 { // another writer has widened it since
			f.Type = narrower
		}
		literal, err := iceberg.LiteralFromBytes(f.Type, value)
		if err != nil {
			return nil, err
		}
		values[f.ID] = literal.Any()
	}
	return values, nil
}

// partitionField computes one field of the partitions of rows. Each task needs its own.
type partitionField struct {
	column    int // -1 if it is always null
	source    iceberg.Type
	kind      record.Kind
	transform iceberg.Transform
	byHour    bool // all times of one hour have the same result

	input, result []byte // for the last row
	next          []byte
}

func newPartitionFields(t *table, columns record.Schema) (fields []partitionField, err error) {
	all := t.schema.Fields()
	for _, f := range t.spec.Fields() {
		p := partitionField{column: -1, transform: f.Transform}
		at := slices.IndexFunc(all, func(column iceberg.NestedField) bool { return column.ID == f.SourceID() })
		if _, isVoid := f.Transform.(iceberg.VoidTransform); !isVoid {
			if _, isUnknown := f.Transform.(iceberg.UnknownTransform); at < 0 || isUnknown {
				return nil, fmt.Errorf("streamd cannot compute its partition field %s, which is of a nested field or has an unknown transform", f.Name)
			}
			p.column, p.source, p.kind = columns.Index(all[at].Name), all[at].Type, typeOf(all[at].Type).Kind
			p.byHour = p.kind == record.Timestamp && isOfTime(f.Transform)
		}
		fields = append(fields, p)
	}
	return fields, nil
}

// append appends the field's value for a row to an encoded partition.
func (p *partitionField) append(dst []byte, b *record.Batch, row int) ([]byte, error) {
	if p.column < 0 || b.Columns[p.column].IsNull(row) {
		return append(dst, 0), nil
	}
	v := b.Columns[p.column]
	if p.byHour {
		p.next = wire.AppendInt(p.next[:0], time.UnixMicro(v.Ints[row]).Truncate(time.Hour).Unix())
	} else {
		p.next = appendValue(p.next[:0], p.kind, v, row)
	}
	if _, isIdentity := p.transform.(iceberg.IdentityTransform); isIdentity {
		return wire.AppendBytes(append(dst, 1), p.next), nil
	}
	if p.result == nil || !bytes.Equal(p.next, p.input) {
		literal, err := iceberg.LiteralFromBytes(p.source, appendValue([]byte{}, p.kind, v, row)) // LiteralFromBytes refuses a nil slice
		if err != nil {
			return nil, err
		}
		result := p.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true})
		if !result.Valid {
			return nil, fmt.Errorf("the transform %s has no result for %s", p.transform, literal)
		}
		p.result, err = result.Val.MarshalBinary()
		if err != nil {
			return nil, err
		}
		p.input, p.next = p.next, p.input
	}
	return wire.AppendBytes(append(dst, 1), p.result), nil
}
