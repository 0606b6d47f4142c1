package rdd

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
)

// Save writes the rows as lines to a new folder, local or at s3://…: a file part-NNNNN for each
// partition, and an empty _SUCCESS. A local folder appears whole or not at all. S3 cannot do that,
// so there a file _INCOMPLETE stands until the end, and [TextFile] refuses the folder meanwhile.
func Save(ctx context.Context, r *RDD[string], location string) error {
	var s saving
	draft, err := Outside(r.ctx, func() (string, error) {
		err := s.begin(ctx, location, r.Partitions())
		return s.draft, err
	})
	if err != nil {
		return err
	}
	_, err = gather(ctx, NewAction(r, "save", func(t *Task, in Partition[string]) (bool, error) {
		return true, savePart(t, draft, partName(t.Partition(), r.Partitions()), in)
	}), scheduler.Job{}, func([]bool) (bool, error) { return true, s.commit(ctx) })
	if err != nil && r.ctx.driver != nil {
		err = errors.Join(err, s.abort(context.WithoutCancel(ctx)))
	}
	return err
}

// partName pads the numbers alike, so that the names sort in order.
func partName(partition, partitions int) string {
	return fmt.Sprintf("part-%0*d", max(5, len(fmt.Sprint(partitions-1))), partition)
}

func savePart(t *Task, folder, name string, in Partition[string]) error {
	store, err := storage.OpenTree(folder, storage.S3Config{})
	if err != nil {
		return err
	}
	err = store.Create(t.Context(), name, func(w io.Writer) error {
		lines := bufio.NewWriterSize(w, 256<<10)
		return cmp.Or(in.Each(func(line string) error {
			if strings.Contains(line, "\n") {
				return fmt.Errorf("cannot save %.80q as one line", line)
			}
			_, _ = lines.WriteString(line) // the next write reports a failure
			return lines.WriteByte('\n')
		}), lines.Flush())
	})
	if errors.Is(err, fs.ErrExist) {
		if written, _ := storage.Exists(t.Context(), store, name); written {
			return nil // by an attempt whose worker was lost
		}
	}
	return err
}

// saving is the driver's part in Save.
type saving struct {
	final, draft string // the same on S3
	store        storage.Store
	partitions   int
}

func empty(io.Writer) error { return nil }

func (s *saving) begin(ctx context.Context, location string, partitions int) (err error) {
	s.final, err = absolute(location)
	if err != nil {
		return err
	}
	s.draft, s.partitions = s.final, partitions
	s.store, err = storage.OpenTree(s.final, storage.S3Config{})
	if err != nil {
		return err
	}
	taken := fmt.Errorf("%s exists already; remove it, or save to another folder", location)
	if storage.IsS3(s.final) {
		if names, err := s.store.List(ctx, ""); err != nil || len(names) > 0 {
			return cmp.Or(err, taken)
		}
	} else {
		if _, err := os.Lstat(s.final); !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, taken)
		}
		s.draft = filepath.Join(filepath.Dir(s.final), "."+filepath.Base(s.final)+"-"+rand.Text()[:8])
		s.store = storage.Dir(s.draft)
	}
	return s.store.Create(ctx, incompleteMark, empty)
}

func (s *saving) commit(ctx context.Context) error {
	err := checkShared(ctx, s.store, s.final, s.partitions, func(p int) string { return partName(p, s.partitions) })
	if err == nil {
		err = s.store.Create(ctx, successMark, empty)
	}
	if err == nil {
		err = s.store.Remove(ctx, incompleteMark)
	}
	if err != nil || s.draft == s.final {
		return err
	}
	if err := storage.SyncFolder(s.draft); err != nil {
		return err
	}
	if err := os.Rename(s.draft, s.final); err != nil {
		return err
	}
	return storage.SyncFolder(filepath.Dir(s.final))
}

// abort removes the parts that were written. On S3 it leaves _INCOMPLETE, because a task that is still running may yet add its part.
func (s *saving) abort(ctx context.Context) (err error) {
	if s.draft != s.final {
		return os.RemoveAll(s.draft)
	}
	for p := 0; p < s.partitions && err == nil; p++ {
		err = s.store.Remove(ctx, partName(p, s.partitions))
	}
	return err
}
