package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

func sizeOf(segments []segment) (size int64) {
	for _, s := range segments {
		size += s.Size
	}
	return size
}

// fairFile returns the size from which a segment is published as it is, and not merged with others.
func fairFile(rollBytes int64) int64 { return rollBytes / 16 }

// roll makes the pending segments visible. It merges them, saves the planned renames in the manifest, and then renames them.
func (s *sink) roll(ctx context.Context) error {
	s.driver.StopTimer()
	m := &s.manifest
	if len(m.Pending) == 0 {
		return s.area.Sweep(ctx, m.Header)
	}
	j := joiner{sink: s, ctx: ctx, parts: map[string][]part{}}
	for _, seg := range m.Pending {
		if err := j.add(seg); err != nil {
			return err
		}
	}
	if err := j.joinAll(); err != nil {
		return err
	}
	m.Pending = nil
	if err := s.area.Save(ctx, m); err != nil {
		return err
	}
	if err := s.publish(ctx); err != nil {
		return err
	}
	return s.area.Sweep(ctx, m.Header)
}

// joiner merges each folder's small segments and runs into one file, in the order in which they were written.
type joiner struct {
	*sink
	ctx   context.Context
	parts map[string][]part // by folder
	held  int64             // bytes of mixed segments
}

// part is a run, or else a segment of lines.
type part struct {
	run     []byte
	segment segment
}

func (j *joiner) add(s segment) error {
	switch {
	case s.Mixed:
		data := bytes.NewBuffer(make([]byte, 0, s.Size))
		if err := j.area.Read(j.ctx, s.Segment, 0, data); err != nil {
			return err
		}
		for rest := data.Bytes(); len(rest) > 0; {
			var folder string
			var run []byte
			folder, run, rest = nextRun(rest)
			j.parts[folder] = append(j.parts[folder], part{run: run})
		}
		j.held += s.Size
		if j.held > max(2*j.config.RollBytes, mostWaiting) {
			return j.joinAll()
		}
	case s.Size < fairFile(j.config.RollBytes) && j.manifest.Layout.Kind != parquetFiles:
		j.parts[s.Folder] = append(j.parts[s.Folder], part{segment: s})
	default:
		return errors.Join(j.join(s.Folder), j.keep(s))
	}
	return nil
}

func (j *joiner) joinAll() error {
	j.held = 0
	for _, folder := range slices.Sorted(maps.Keys(j.parts)) {
		if err := j.join(folder); err != nil {
			return err
		}
	}
	return nil
}

func (j *joiner) join(folder string) (err error) {
	parts, m := j.parts[folder], &j.manifest
	delete(j.parts, folder)
	if len(parts) == 0 {
		return nil
	}
	if len(parts) == 1 && parts[0].run == nil {
		return j.keep(parts[0].segment)
	}
	w := j.area.NewSegment(j.ctx, m.Epoch, m.Batch)
	file := m.Layout.newFile(w)
	for i := 0; i < len(parts) && err == nil; i++ {
		if p := parts[i]; p.run != nil {
			err = file.writeRun(p.run)
		} else {
			err = j.area.Read(j.ctx, p.segment.Segment, len(m.Layout.Header), runWriter{file})
		}
	}
	err = w.End(cmp.Or(err, file.close()))
	j.plan(segment{Segment: w.Segment}, folder)
	return err
}

// runWriter is an io.Writer for lines. Unlike Parquet's runs, lines may be written in arbitrary parts.
type runWriter struct{ fileWriter }

func (w runWriter) Write(lines []byte) (int, error) { return len(lines), w.writeRun(lines) }

// keep plans to publish a segment as it is.
func (j *joiner) keep(s segment) error {
	j.plan(s, s.Folder)
	name := j.area.NameOf(s.Segment)
	found, err := j.area.Stat(j.ctx, name)
	if err == nil && found.Size != s.Size {
		return &storage.DamagedError{Path: j.area.Path(name), Err: errors.New("its size has changed")}
	}
	return err
}

func (j *joiner) plan(s segment, folder string) {
	m := &j.manifest
	m.Stamp = time.UnixMilli(max(time.Now().UnixMilli(), m.Stamp.UnixMilli()+1)).UTC()
	m.Moves = append(m.Moves, move{s, folder + m.Stamp.Format("20060102T150405.000Z") + "-" + j.area.Writer + extensions[m.Layout.Kind]})
}

// publish carries out the manifest's moves that are not done yet.
func (s *sink) publish(ctx context.Context) error {
	for _, m := range s.manifest.Moves {
		from := s.area.NameOf(m.Segment.Segment)
		err := s.area.Move(ctx, from, m.Name)
		if errors.Is(err, fs.ErrNotExist) {
			err = s.checkGone(ctx, from, err)
		}
		if err != nil {
			return err
		}
	}
	s.manifest.Moves = nil
	return nil
}

// checkGone returns nil if a move failed because the segment had already been moved. It first checks that the manifest is still
// there, since an unmounted disk would make the segment look missing too.
func (s *sink) checkGone(ctx context.Context, segment string, failure error) error {
	if err := s.area.CheckSaved(ctx, s.manifest.Header); err != nil {
		return errors.Join(failure, err)
	}
	if _, err := s.area.Stat(ctx, segment); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, failure)
	}
	return nil
}

// verify checks the checksums of the segments that an earlier run left, since some are published without being read.
func (s *sink) verify(ctx context.Context) error {
	for _, m := range s.manifest.Moves {
		if err := s.area.Read(ctx, m.Segment.Segment, 0, io.Discard); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, pending := range s.manifest.Pending {
		if err := s.area.Read(ctx, pending.Segment, 0, io.Discard); err != nil {
			return err
		}
	}
	return nil
}
