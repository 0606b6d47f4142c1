package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"fmt"

	"github.com/streamd/streamd/connectors/internal/staging"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// These bound a task's memory and open files, whatever the number of folders.
const (
	mostWaiting   = 32 << 20 // bytes of runs
	mostOpenFiles = 16
)

// rowWriter is a task's attempt at one partition.
type rowWriter struct {
	ctx  context.Context
	area staging.Area
	layout
	out       connector.Output
	batch     int64
	rollBytes int64
	encode    func([]byte, *record.Batch) []byte

	folders   map[string]*folder
	order     []*folder
	waiting   int
	openFiles int
	finished  []segment

	picked     []*folder // those that have rows in the batch at hand
	view, part *record.Batch
	name, text []byte
}

// folder collects a task's rows for one folder: in a run while they are few, and then in a file.
type folder struct {
	name    string
	rows    []int32 // of the batch at hand
	run     []byte
	segment *staging.Upload
	file    fileWriter
}

func (s *sink) Begin(ctx context.Context, out connector.Output, batch int64, _ int) (connector.Writer, error) {
	area, l, err := s.locate(out)
	if err != nil {
		return nil, err
	}
	return &rowWriter{
		ctx: ctx, area: area, layout: l, out: out, batch: batch, rollBytes: s.config.RollBytes, encode: l.runEncoder(),
		folders: map[string]*folder{}, view: &record.Batch{}, part: record.NewBatch(l.Columns),
	}, nil
}

func (w *rowWriter) Write(b *record.Batch) error {
	if b.Len == 0 {
		return nil
	}
	if len(w.inFolders) == 0 && w.Kind != textFiles {
		return w.add(w.folder(), b)
	}
	if err := w.assignFolders(b); err != nil {
		return err
	}
	w.view.Len, w.view.Columns = b.Len, w.view.Columns[:0]
	for _, i := range w.inFiles {
		w.view.Columns = append(w.view.Columns, b.Columns[i])
	}
	for _, f := range w.picked {
		rows := w.view
		if len(f.rows) < b.Len {
			rows = w.part
			rows.Take(w.view, f.rows)
		}
		f.rows = f.rows[:0]
		if err := w.add(f, rows); err != nil {
			return err
		}
	}
	return nil
}

// assignFolders assigns each row of a batch to its folder, and rejects the rows that cannot be written.
func (w *rowWriter) assignFolders(b *record.Batch) error {
	w.picked = w.picked[:0]
	for row := range b.Len {
		if err := cmp.Or(w.nameFolder(b, row), w.admit(b.Columns[w.inFiles[0]], row)); err != nil {
			if err := b.Origin.RejectOrFail(row, record.Refused, err); err != nil {
				return err
			}
			continue
		}
		f := w.folder()
		f.rows = append(f.rows, int32(row))
		if len(f.rows) == 1 {
			w.picked = append(w.picked, f)
		}
	}
	return nil
}

// nameFolder puts the path of a row's folder in w.name.
func (w *rowWriter) nameFolder(b *record.Batch, row int) error {
	w.name = w.name[:0]
	for _, i := range w.inFolders {
		start, v := len(w.name), b.Columns[i]
		w.name = append(appendEscaped(w.name, []byte(w.out.Schema[i].Name)), '=')
		w.text = record.AppendText(w.text[:0], v, row)
		switch {
		case v.IsNull(row):
			w.name = append(w.name, nullFolder...)
		case string(w.text) == nullFolder:
			w.name = append(w.name, "%5F"+nullFolder[1:]...)
		default:
			w.name = appendEscaped(w.name, w.text)
		}
		if len(w.name)-start > longestFolder {
			return fmt.Errorf("its %s would make a folder's name of more than %d bytes", w.out.Schema[i].Name, longestFolder)
		}
		w.name = append(w.name, '/')
	}
	return nil
}

// folder returns the folder that w.name names.
func (w *rowWriter) folder() *folder {
	f := w.folders[string(w.name)]
	if f == nil {
		f = &folder{name: string(w.name)}
		w.folders[f.name], w.order = f, append(w.order, f)
	}
	return f
}

func (w *rowWriter) add(f *folder, rows *record.Batch) error {
	// Without partition_by, lines go straight to a file, since a roll can concatenate such files.
	enough := int64(len(f.run)) >= fairFile(w.rollBytes) || len(w.inFolders) == 0 && w.Kind != parquetFiles
	if f.file == nil && enough && w.openFiles < mostOpenFiles {
		f.segment = w.area.NewSegment(w.ctx, w.out.Epoch, w.batch)
		f.file = w.newFile(f.segment)
		run := f.run
		f.run, w.waiting, w.openFiles = nil, w.waiting-len(run), w.openFiles+1
		if err := f.file.writeRun(run); err != nil {
			return err
		}
	}
	if f.file != nil {
		if err := f.file.writeRows(rows); err != nil || f.file.size() < w.rollBytes {
			return err
		}
		return w.closeFile(f)
	}
	w.waiting -= len(f.run)
	f.run = w.encode(f.run, rows)
	w.waiting += len(f.run)
	if w.waiting < mostWaiting {
		return nil
	}
	return w.spill()
}

func (w *rowWriter) closeFile(f *folder) error {
	err := f.segment.End(f.file.close())
	w.finished, w.openFiles = append(w.finished, segment{Segment: f.segment.Segment, Folder: f.name}), w.openFiles-1
	f.segment, f.file = nil, nil
	return err
}

// spill puts all the runs in one mixed segment.
func (w *rowWriter) spill() (err error) {
	if w.waiting == 0 {
		return nil
	}
	s := w.area.NewSegment(w.ctx, w.out.Epoch, w.batch)
	for _, f := range w.order {
		if len(f.run) > 0 && err == nil {
			err = writeRun(s, f.name, f.run)
		}
		f.run = nil
	}
	w.finished, w.waiting = append(w.finished, segment{Segment: s.Segment, Mixed: true}), 0
	return s.End(err)
}

func (w *rowWriter) Finish() ([]byte, error) {
	err := w.spill()
	for _, f := range w.order {
		if f.file != nil && err == nil {
			err = w.closeFile(f)
		}
	}
	if err != nil || w.finished == nil {
		return nil, err
	}
	return stdjson.Marshal(w.finished)
}

// Abort leaves the segments that were finished to a later sweep.
func (w *rowWriter) Abort() {
	for _, f := range w.order {
		if f.file != nil {
			_ = f.segment.End(staging.ErrAborted) // End only returns that same error
			f.segment, f.file = nil, nil
		}
	}
}
