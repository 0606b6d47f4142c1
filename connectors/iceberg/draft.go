package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/streamd/streamd/record"
)

// A manifest with at least fullManifest files is rewritten only if it loses a file. Smaller manifests are merged once a manifestKind
// has more than maxSmallManifests of them. A manifest with fewer than tinyManifest files costs a reader more to open than to decode,
// so it is merged into the next new manifest of its kind.
const tinyManifest, fullManifest, maxSmallManifests = 50, 2000, 8

// draft is the next snapshot of a table, while it is put together.
type draft struct {
	*table
	id        int64
	manifests []iceberg.ManifestFile // the current snapshot's
	entries   []*entry               // the files of the manifests that were read, and the files that the draft adds
	written   []string               // the files that the draft wrote, which are removed if it is not committed
}

// newDraft starts the next snapshot. With everything, it reads all manifests. Otherwise it skips the full data manifests, which
// appends and their compaction do not change.
func newDraft(ctx context.Context, t *table, everything bool) (d *draft, err error) {
	d = &draft{table: t, id: 1 + rand.Int64N(math.MaxInt64-1)}
	d.manifests, err = t.manifestsOf(ctx, t.current)
	if err != nil {
		return nil, err
	}
	d.manifests = slices.DeleteFunc(d.manifests, func(m iceberg.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() })
	d.entries, err = t.liveEntries(ctx, slices.DeleteFunc(slices.Clone(d.manifests), func(m iceberg.ManifestFile) bool {
		return !everything && !isSmall(m) && m.ManifestContent() == iceberg.ManifestContentData
	}))
	return d, err
}

func filesOf(m iceberg.ManifestFile) int32 { return m.AddedDataFiles() + m.ExistingDataFiles() }

func isSmall(m iceberg.ManifestFile) bool { return filesOf(m) < fullManifest }

// dataFiles returns the data files that the draft has read or added, and has not removed.
func (d *draft) dataFiles() []*entry {
	return slices.DeleteFunc(slices.Clone(d.entries), func(e *entry) bool { return !e.isData() || e.removed })
}

func (d *draft) add(f iceberg.DataFile) *entry {
	e := &entry{DataFile: f, listed: iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &d.id, nil, nil, f), sequence: d.LastSequence + 1}
	d.entries = append(d.entries, e)
	return e
}

func (d *draft) addData(f *dataFile) error {
	spec, _ := d.specWithID(f.Spec)
	values, err := partition(f.Partition).values(spec, d.schema)
	if err != nil {
		return err
	}
	builder, err := f.builder(spec, iceberg.EntryContentData, values)
	if err == nil {
		d.add(builder.Build())
	}
	return err
}

// addRows writes data files, and adds them.
func (d *draft) addRows(ctx context.Context, l *layout, rows func(write func(*record.Batch) error) error) error {
	out, err := newFanout(ctx, l)
	if err != nil {
		return err
	}
	var files []*dataFile
	err = rows(out.write)
	if err == nil {
		files, err = out.close()
	}
	if err != nil {
		out.abort()
		return err
	}
	for _, f := range files {
		d.written, err = append(d.written, f.Location), cmp.Or(err, d.addData(f))
	}
	return err
}

// dropDeletes removes the delete files that are for one data file alone.
func (e *entry) dropDeletes() {
	e.deletes = slices.DeleteFunc(e.deletes, func(d *entry) bool {
		d.removed = d.onlyFile() != ""
		return d.removed
	})
}

// drop removes a data file.
func (e *entry) drop() {
	e.removed = true
	e.dropDeletes()
}

// A manifestKind is what all the files of one manifest have in common.
type manifestKind struct {
	spec    int32
	content iceberg.ManifestContent
}

func (e *entry) kind() manifestKind {
	if e.isData() {
		return manifestKind{e.SpecID(), iceberg.ManifestContentData}
	}
	return manifestKind{e.SpecID(), iceberg.ManifestContentDeletes}
}

// replacedManifests returns the paths of the manifests that must be rewritten, because they lose a file or are merged.
func (d *draft) replacedManifests() map[string]bool {
	replaced, changed, small := map[string]bool{}, map[manifestKind]bool{}, map[manifestKind][]iceberg.ManifestFile{}
	for _, e := range d.entries {
		if e.manifest == nil || e.removed {
			changed[e.kind()] = true
		}
		if e.manifest != nil && e.removed {
			replaced[e.manifest.FilePath()] = true
		}
	}
	for _, m := range d.manifests {
		if kind := (manifestKind{m.PartitionSpecID(), m.ManifestContent()}); isSmall(m) {
			small[kind] = append(small[kind], m)
		}
	}
	for kind, manifests := range small {
		for _, m := range manifests {
			if len(manifests) > maxSmallManifests || changed[kind] && filesOf(m) < tinyManifest {
				replaced[m.FilePath()] = true
			}
		}
	}
	return replaced
}

// finish writes the manifests and their list, and returns the snapshot.
func (d *draft) finish(ctx context.Context, summary map[string]string) (*snapshot, error) {
	// A file that was both added and removed is in no manifest.
	for _, e := range d.entries {
		if e.manifest == nil && e.removed {
			if err := d.remove(ctx, e.FilePath()); err != nil {
				return nil, err
			}
		}
	}
	d.entries = slices.DeleteFunc(d.entries, func(e *entry) bool { return e.manifest == nil && e.removed })
	replaced, byKind := d.replacedManifests(), map[manifestKind][]*entry{}
	for _, e := range d.entries {
		if e.manifest == nil || replaced[e.manifest.FilePath()] {
			byKind[e.kind()] = append(byKind[e.kind()], e)
		}
	}
	list := slices.DeleteFunc(slices.Clone(d.manifests), func(m iceberg.ManifestFile) bool { return replaced[m.FilePath()] })
	bySpecAndContent := func(a, b manifestKind) int {
		return cmp.Or(cmp.Compare(a.spec, b.spec), cmp.Compare(a.content, b.content))
	}
	for _, kind := range slices.SortedFunc(maps.Keys(byKind), bySpecAndContent) {
		for entries := range slices.Chunk(byKind[kind], 2*fullManifest) {
			m, err := d.writeManifest(ctx, kind, entries)
			if err != nil {
				return nil, err
			}
			list = append(list, m)
		}
	}
	for i, m := range list {
		list[i] = keepingEmptyBounds(m)
	}
	s := &snapshot{ID: d.id, Sequence: d.LastSequence + 1, Time: max(time.Now().UnixMilli(), d.LastUpdated), SchemaID: &d.SchemaID}
	s.Summary, _ = json.Marshal(merged(d.summary(list), summary)) // marshalling strings cannot fail
	var parent *int64
	if d.current != nil {
		s.Parent, parent = d.current.ID, &d.current.ID
	}
	var encoded bytes.Buffer
	err := iceberg.WriteManifestList(writtenVersion, &encoded, d.id, parent, &s.Sequence, 0, list)
	if err == nil {
		s.ManifestList, err = d.put(ctx, fmt.Sprintf("snap-%d-%s.avro", d.id, uuid.NewString()), encoded.Bytes())
	}
	return s, err
}

// keepingEmptyBounds stops iceberg-go from writing the bound of an empty string as a null.
// Spark would take that to mean that all the partitions are null, and skip the manifest.
func keepingEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries, changed := m.Partitions(), false
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound, changed = []byte{}, true
			}
		}
	}
	if !changed {
		return m
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).KeyMetadata(m.KeyMetadata()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}

// manifestFolder keeps the thousands of manifests and their lists out of the folder that is listed to open a table at a path.
const manifestFolder = "metadata/manifests/"

func (d *draft) put(ctx context.Context, file string, contents []byte) (location string, err error) {
	location = d.locationOf(manifestFolder + file)
	d.written = append(d.written, location)
	return location, put(ctx, d.tree, manifestFolder+file, contents)
}

func (d *draft) writeManifest(ctx context.Context, kind manifestKind, entries []*entry) (iceberg.ManifestFile, error) {
	var encoded bytes.Buffer
	spec, _ := d.specWithID(int(kind.spec))
	w, err := iceberg.NewManifestWriter(writtenVersion, &encoded, spec, d.schema, d.id, iceberg.WithManifestWriterContent(kind.content))
	for i := 0; i < len(entries) && err == nil; i++ {
		switch e := entries[i]; {
		case e.manifest == nil:
			err = w.Add(e.listed)
		case e.removed:
			err = w.Delete(e.listed)
		default:
			err = w.Existing(e.listed)
		}
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return nil, err
	}
	location, err := d.put(ctx, uuid.NewString()+"-m0.avro", encoded.Bytes())
	if err != nil {
		return nil, err
	}
	return w.ToManifestFile(location, int64(encoded.Len()))
}

// summary counts what the snapshot changes and holds, as other engines do.
func (d *draft) summary(list []iceberg.ManifestFile) map[string]string {
	counts, operation := map[string]int64{"total-data-files": 0, "total-delete-files": 0, "total-records": 0}, "append"
	for _, e := range d.entries {
		files, rows := "added-data-files", "added-records"
		switch {
		case e.manifest != nil && !e.removed:
			continue
		case e.isData() && e.removed:
			files, rows = "deleted-data-files", "deleted-records"
		case e.removed:
			files, rows = "removed-delete-files", "removed-position-deletes"
		case !e.isData():
			files, rows = "added-delete-files", "added-position-deletes"
		}
		counts[files], counts[rows] = counts[files]+1, counts[rows]+e.Count()
		if e.removed || !e.isData() {
			operation = "overwrite"
		}
	}
	for _, m := range list {
		if files := int64(filesOf(m)); m.ManifestContent() == iceberg.ManifestContentData {
			counts["total-data-files"] += files
			counts["total-records"] += m.AddedRows() + m.ExistingRows()
		} else {
			counts["total-delete-files"] += files
		}
	}
	summary := map[string]string{"operation": operation, "engine-name": "streamd"}
	for name, count := range counts {
		summary[name] = strconv.FormatInt(count, 10)
	}
	return summary
}
