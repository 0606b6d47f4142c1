package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/streamd/streamd/connectors/internal/staging"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// dataFile is a Parquet file that has been written, and is not yet in a snapshot.
type dataFile struct {
	Location  string  `json:"location"`
	Size      int64   `json:"size"`
	Rows      int64   `json:"rows"`
	Groups    []int64 `json:"groups"` // where each row group starts
	Spec      int     `json:"spec"`
	Partition []byte  `json:"partition,omitempty"`
	// These are by field id, for the columns that are not nested.
	Nulls map[int]int64  `json:"nulls"`
	NaNs  map[int]int64  `json:"nans,omitempty"`
	Lower map[int][]byte `json:"lower"`
	Upper map[int][]byte `json:"upper"`
}

// builder starts the file's entry in a manifest.
func (f *dataFile) builder(spec iceberg.PartitionSpec, content iceberg.ManifestEntryContent, partition map[int]any) (*iceberg.DataFileBuilder, error) {
	b, err := iceberg.NewDataFileBuilder(spec, content, f.Location, iceberg.ParquetFile, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	counts := map[int]int64{}
	for id := range f.Nulls {
		counts[id] = f.Rows
	}
	return b.ValueCounts(counts).NullValueCounts(f.Nulls).NaNValueCounts(f.NaNs).
		LowerBoundValues(f.Lower).UpperBoundValues(f.Upper).SplitOffsets(f.Groups), nil
}

// fileWriter writes one Parquet file. It must be closed or aborted.
type fileWriter struct {
	dataFile
	*layout
	upload  *staging.Upload
	parquet *parquet.Writer
	// boundBytes is the length at which the bounds of strings and binary values are truncated.
	boundBytes int
}

func newFileWriter(ctx context.Context, l *layout) *fileWriter {
	const boundBytes = 64
	name := fmt.Sprintf("data/%s.parquet", uuid.Must(uuid.NewV7()))
	w := &fileWriter{layout: l, upload: staging.NewUpload(ctx, l.table.tree, name), boundBytes: boundBytes}
	w.dataFile = dataFile{
		Location: l.table.locationOf(name), Spec: l.table.SpecID,
		Nulls: map[int]int64{}, NaNs: map[int]int64{}, Lower: map[int][]byte{}, Upper: map[int][]byte{},
	}
	w.parquet = parquet.NewWriter(w.upload, l.columns, l.table.config.Compression, l.ids...)
	return w
}

func (w *fileWriter) write(b *record.Batch) error {
	w.Rows += int64(b.Len)
	return w.parquet.Write(b)
}

func (w *fileWriter) close() (*dataFile, error) {
	if err := w.upload.End(w.parquet.Close()); err != nil {
		return nil, err
	}
	w.Size, w.Groups = w.upload.Size, w.parquet.Groups()
	for i, column := range w.columns {
		if column.Type.Kind.IsNested() {
			continue
		}
		id, summary := w.ids[i].Number, w.parquet.Summary(i)
		w.Nulls[id] = summary.Nulls
		if column.Type.Layout() == record.InFloats {
			w.NaNs[id] = summary.NaNs
		}
		if summary.Range != nil {
			w.setBounds(id, column.Type.Kind, summary.Range)
		}
	}
	f := w.dataFile
	return &f, nil
}

func (w *fileWriter) setBounds(id int, kind record.Kind, within *record.Vector) {
	lower, upper := appendValue([]byte{}, kind, within, 0), appendValue([]byte{}, kind, within, 1)
	if kind == record.String && (!utf8.Valid(lower) || !utf8.Valid(upper)) {
		return
	}
	if len(lower) > w.boundBytes {
		end := w.boundBytes
		for kind == record.String && !utf8.RuneStart(lower[end]) {
			end--
		}
		lower = lower[:end]
	}
	if len(upper) > w.boundBytes {
		// A prefix is an upper bound once its last character is raised, which is simple only for ASCII.
		last := bytes.LastIndexFunc(upper[:w.boundBytes], func(r rune) bool { return r < utf8.RuneSelf-1 })
		if last < 0 {
			return
		}
		upper = append(slices.Clip(upper[:last]), upper[last]+1)
	}
	w.Lower[id], w.Upper[id] = lower, upper
}

func (w *fileWriter) abort() { _ = w.upload.End(staging.ErrAborted) } // End only returns that same error
