package iceberg

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/record"
)

// entry is a data file or a delete file of a snapshot.
type entry struct {
	iceberg.DataFile
	listed   iceberg.ManifestEntry
	manifest iceberg.ManifestFile // nil if a draft has added it
	sequence int64
	removed  bool // by a draft

	deletes []*entry // for a data file, the delete files that may apply to it
}

func (t *table) manifestsOf(ctx context.Context, s *snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	return decode(ctx, t.store, s.ManifestList, iceberg.ReadManifestList)
}

// entriesOf returns the entries of some manifests that have one of the given statuses.
func (t *table) entriesOf(ctx context.Context, manifests []iceberg.ManifestFile, statuses ...iceberg.ManifestEntryStatus) (entries []*entry, err error) {
	for _, m := range manifests {
		all, err := decode(ctx, t.store, m.FilePath(), func(r io.Reader) ([]iceberg.ManifestEntry, error) { return iceberg.ReadManifest(m, r, false) })
		if err != nil {
			return nil, err
		}
		for _, e := range all {
			if slices.Contains(statuses, e.Status()) {
				entries = append(entries, &entry{DataFile: e.DataFile(), listed: e, manifest: m, sequence: e.SequenceNum()})
			}
		}
	}
	return entries, nil
}

// liveEntries returns the files that some manifests have, with each data file's deletes.
func (t *table) liveEntries(ctx context.Context, manifests []iceberg.ManifestFile) ([]*entry, error) {
	entries, err := t.entriesOf(ctx, manifests, iceberg.EntryStatusADDED, iceberg.EntryStatusEXISTING)
	byFile, byPartition := map[string][]*entry{}, map[string][]*entry{}
	var global []*entry
	for _, e := range entries {
		switch file := e.onlyFile(); {
		case e.isData():
		case file != "":
			byFile[file] = append(byFile[file], e)
		case e.ContentType() == iceberg.EntryContentEqDeletes && t.isUnpartitioned(e):
			global = append(global, e)
		default:
			byPartition[e.partitionName()] = append(byPartition[e.partitionName()], e)
		}
	}
	for _, e := range entries {
		if e.isData() {
			e.deletes = slices.DeleteFunc(slices.Concat(byFile[e.FilePath()], byPartition[e.partitionName()], global), func(d *entry) bool {
				return d.sequence < e.sequence || d.sequence == e.sequence && d.ContentType() == iceberg.EntryContentEqDeletes
			})
		}
	}
	return entries, err
}

func (t *table) isUnpartitioned(e *entry) bool {
	spec, _ := t.specWithID(int(e.SpecID()))
	return spec.IsUnpartitioned()
}

func (e *entry) isData() bool { return e.ContentType() == iceberg.EntryContentData }

// onlyFile returns the path of the data file that a position delete file applies to. It returns "" if there may be several, or for
// another kind of file.
func (e *entry) onlyFile() string {
	if e.ContentType() != iceberg.EntryContentPosDeletes {
		return ""
	} else if file := e.ReferencedDataFile(); file != nil {
		return *file
	}
	if lower := string(e.LowerBoundValues()[deletedFileID]); lower == string(e.UpperBoundValues()[deletedFileID]) {
		return lower
	}
	return ""
}

// partitionName is the same for two files only if their specs and their partitions are.
func (e *entry) partitionName() string {
	var name strings.Builder
	fmt.Fprint(&name, e.SpecID())
	values := e.Partition()
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if values[id] != nil {
			fmt.Fprintf(&name, " %d=%q", id, fmt.Sprint(values[id]))
		}
	}
	return name.String()
}

// bounds returns a function that tells what the manifest says of each of the file's columns.
func (e *entry) bounds(schema *iceberg.Schema) func(record.Field) record.Bounds {
	lower, upper, nulls, fields := e.LowerBoundValues(), e.UpperBoundValues(), e.NullValueCounts(), schema.Fields()
	return func(column record.Field) (b record.Bounds) {
		at := named(fields, column.Name)
		if at < 0 || partsOf(fields[at].Type) != nil || !column.Type.Holds(typeOf(fields[at].Type)) {
			return b
		}
		f := fields[at]
		if count, known := nulls[f.ID]; known {
			b.NoNulls, b.OnlyNulls = count == 0, count == e.Count()
		}
		within := record.NewVector(column.Type)
		usable := lower[f.ID] != nil && len(upper[f.ID]) > 0 && !f.Type.Equals(primitives.UUID)
		if usable && decodeValue(within, lower[f.ID]) && decodeValue(within, upper[f.ID]) {
			b.Range = within
		}
		return b
	}
}
