package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// A piece is the row groups of a data file that start in a range of its bytes, with the files that delete rows of it.
type piece struct {
	File       string           `json:"file"`
	From       int64            `json:"from,omitempty"`
	To         int64            `json:"to"`
	Rows       int64            `json:"rows"` // of the whole file
	Spec       int              `json:"spec,omitempty"`
	Positions  []positionDelete `json:"positions,omitempty"`
	Equalities []equalityDelete `json:"equalities,omitempty"`
}

// A positionDelete is a file whose rows are the paths and positions of the rows that it deletes.
type positionDelete struct {
	File   string `json:"file"`
	Shared bool   `json:"shared,omitempty"` // it may have rows of other data files too
}

// An equalityDelete is a file whose rows are the values, in some columns, of the rows that it deletes. Flink writes them.
type equalityDelete struct {
	File string `json:"file"`
	IDs  []int  `json:"ids"`
}

// whole returns all of a data file.
func (e *entry) whole() piece {
	p := piece{File: e.FilePath(), To: math.MaxInt64, Rows: e.Count(), Spec: int(e.SpecID())}
	for _, d := range e.deletes {
		if d.ContentType() == iceberg.EntryContentPosDeletes {
			p.Positions = append(p.Positions, positionDelete{d.FilePath(), d.onlyFile() == ""})
		} else {
			p.Equalities = append(p.Equalities, equalityDelete{d.FilePath(), d.EqualityFieldIDs()})
		}
	}
	return p
}

// A mayWant reports whether a file or row group with the given bounds may hold a wanted row.
type mayWant func(boundsOf func(record.Field) record.Bounds) bool

// scanner reads a table's files by one of its schemas.
type scanner struct {
	*table
	fields  map[int]record.Field
	mayWant mayWant // may be nil
}

func newScanner(t *table, schema *iceberg.Schema, wants mayWant) *scanner {
	return &scanner{t, fieldsByID(schema), wants}
}

// withFile opens a Parquet file, and calls use with it.
func (s *scanner) withFile(ctx context.Context, location string, use func(*parquet.File) error) error {
	f, err := s.open(ctx, location)
	if err != nil {
		return err
	}
	defer f.Close()
	opened, err := parquet.Open(f, f.Size())
	if err != nil {
		return fmt.Errorf("%s is not a whole Parquet file, the only format that streamd reads: %w", location, err)
	}
	return use(opened)
}

// readGroups calls emit with each batch of the row groups that pass a test, and with the position of the batch's first record.
func readGroups(
	ctx context.Context, location string, f *parquet.File, columns record.Schema,
	test func(group int) bool, emit func(*record.Batch, int64) error,
) error {
	rows := f.NewReader(location, columns, record.Converter{})
	var stopped error
	for group := range f.Groups {
		if !test(group) {
			continue
		}
		err := rows.Read(group, func(b *record.Batch) error {
			stopped = ctx.Err()
			if stopped == nil {
				stopped = emit(b, rows.First())
			}
			return stopped
		})
		if err != nil {
			return cmp.Or(stopped, fmt.Errorf("%s: %w", location, err))
		}
	}
	return nil
}

// strictly wraps emit so that a malformed row is an error. It is for compaction and deletes, which must not skip a row.
func strictly(emit func(*record.Batch, int64) error) func(*record.Batch, int64) error {
	return func(b *record.Batch, first int64) error {
		if raw := b.Origin.Raw; len(raw.Rejections) > 0 {
			return fmt.Errorf("%s: %w", raw.Locate(raw.Rejections[0].Index), raw.Rejections[0].Err)
		}
		return emit(b, first)
	}
}

func everyGroup(int) bool { return true }

// readAll gives the rows of a piece, deleted ones too.
func (s *scanner) readAll(ctx context.Context, p piece, columns record.Schema, emit func(*record.Batch, int64) error) error {
	return s.withFile(ctx, p.File, func(f *parquet.File) error {
		f.UseIDs(s.fields)
		if mapping := s.Properties["schema.name-mapping.default"]; mapping != "" && !f.HasIDs() {
			var aliases []parquet.Alias
			if err := json.Unmarshal([]byte(mapping), &aliases); err != nil {
				return fmt.Errorf("%s has no field ids, and the table's name mapping cannot be read: %w", p.File, err)
			}
			f.UseAliases(aliases, s.fields)
		}
		spec, _ := s.specWithID(p.Spec)
		for _, field := range spec.Fields() {
			name := s.fields[field.SourceID()].Name
			if field.Transform.String() == "identity" && columns.Index(name) >= 0 && f.Columns().Index(name) < 0 && !f.HasIDs() {
				return fmt.Errorf("%s was imported from a Hive table, and lacks the partition column %s; have Spark rewrite the table's data files", p.File, name)
			}
		}
		return readGroups(ctx, p.File, f, columns, func(group int) bool {
			offset := f.Groups[group].Offset
			return p.From <= offset && offset < p.To && (s.mayWant == nil || s.mayWant(func(c record.Field) record.Bounds { return f.Bounds(group, c) }))
		}, emit)
	})
}

// read gives the rows of a piece that have not been deleted.
func (s *scanner) read(ctx context.Context, p piece, columns record.Schema, emit func(*record.Batch, int64) error) error {
	if len(p.Positions)+len(p.Equalities) == 0 {
		return s.readAll(ctx, p, columns, emit)
	}
	positions, err := s.deletedPositions(ctx, p)
	if err != nil {
		return err
	}
	needed := slices.Clone(columns)
	equalities, err := s.deletedKeys(ctx, p, &needed)
	if err != nil {
		return err
	}
	out := record.NewBatch(columns)
	var kept []int32
	return s.readAll(ctx, p, needed, func(b *record.Batch, first int64) error {
		kept = positions.others(kept, first, b.Origin.Index)
		for _, keys := range equalities {
			kept = keys.without(b, kept)
		}
		if len(kept) == b.Len && len(equalities) == 0 {
			return emit(b, first)
		}
		out.Take(b, kept)
		return emit(out, first)
	})
}

// equalitySet is the keys that some files of equality deletes have.
type equalitySet struct {
	keySet
	ids []int
	at  []int32 // where the columns are in the batches that are tested
}

func (k *equalitySet) without(b *record.Batch, rows []int32) []int32 {
	numbers := k.find(record.Gather(nil, b.Columns, k.at), b.Len)
	return slices.DeleteFunc(rows, func(row int32) bool { return numbers[row] >= 0 })
}

// maxKeys is within what a state.Index holds.
const maxKeys = 16_000_000

// deletedKeys reads a piece's equality deletes, and appends the columns that they compare to needed.
func (s *scanner) deletedKeys(ctx context.Context, p piece, needed *record.Schema) (sets []*equalitySet, err error) {
	for _, d := range p.Equalities {
		var columns record.Schema
		for _, id := range d.IDs {
			column := s.fields[id]
			if f, _ := s.schema.FindColumnName(id); f != column.Name || f == "" || column.Type.Kind.IsNested() {
				return nil, fmt.Errorf("%s deletes rows by a field that is nested or has been dropped; have Spark rewrite the table's data files", d.File)
			}
			columns = append(columns, column)
		}
		set := find(sets, func(k *equalitySet) bool { return slices.Equal(k.ids, d.IDs) })
		if set == nil {
			set = &equalitySet{ids: d.IDs}
			for i := range columns {
				set.at = append(set.at, int32(len(*needed)+i))
			}
			sets, *needed = append(sets, set), append(*needed, columns...)
		}
		err := s.withFile(ctx, d.File, func(f *parquet.File) error {
			f.UseIDs(s.fields)
			return readGroups(ctx, d.File, f, columns, everyGroup, strictly(func(b *record.Batch, _ int64) error {
				if set.count+b.Len > maxKeys {
					return fmt.Errorf("%s has more than the limit of 16 million equality deletes; have Spark rewrite the table's data files", p.File)
				}
				set.add(b.Columns, b.Len)
				return nil
			}))
		})
		if err != nil {
			return nil, err
		}
	}
	return sets, nil
}
