package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/record"
)

const (
	// A data file is written again once this share of its rows has been deleted.
	mostDeleted = 0.125
	// Small files are merged when there are this many, and the largest is no larger than the others together. So each row is rewritten
	// only a few times, however small the commits are.
	filesToJoin = 5
)

// compact rewrites the data files that slow a scan the most, until it has rewritten about the given bytes. It reports whether it rewrote any.
func (d *draft) compact(ctx context.Context, bytes int64) (changed bool, err error) {
	sets := d.compactable()
	if len(sets) == 0 {
		return false, nil
	}
	columns := readableColumns(d.schema)
	l, err := newLayout(d.table, columns)
	if err != nil {
		return false, fmt.Errorf("it has a column of a type that streamd reads but cannot write, so another engine must compact it: %w", err)
	}
	s := newScanner(d.table, d.schema, nil)
	for _, files := range sets {
		if bytes <= 0 {
			break
		}
		err := d.addRows(ctx, l, func(write func(*record.Batch) error) error {
			for _, e := range files {
				if err := s.read(ctx, e.whole(), columns, strictly(func(b *record.Batch, _ int64) error { return write(b) })); err != nil {
					return err
				}
				e.drop()
			}
			return nil
		})
		if err != nil {
			return false, err
		}
		changed, bytes = true, bytes-sizeOf(files)
	}
	return changed, nil
}

func sizeOf(files []*entry) (size int64) {
	for _, e := range files {
		size += e.FileSizeBytes()
	}
	return size
}

// deletedShare returns the fraction of a data file's rows that are deleted. It counts only the delete files that apply to this file alone.
func (e *entry) deletedShare() float64 {
	var deleted int64
	for _, d := range e.deletes {
		if d.onlyFile() != "" {
			deleted += d.Count()
		}
	}
	return float64(deleted) / float64(max(e.Count(), 1))
}

// compactable returns the sets of data files that are each worth rewriting as one file. The sets with the most files come first.
func (d *draft) compactable() (sets [][]*entry) {
	byPartition := map[string][]*entry{}
	for _, e := range d.dataFiles() {
		if e.FileFormat() == iceberg.ParquetFile {
			byPartition[e.partitionName()] = append(byPartition[e.partitionName()], e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPartition)) {
		files := byPartition[name]
		slices.SortStableFunc(files, func(a, b *entry) int { return cmp.Compare(a.FileSizeBytes(), b.FileSizeBytes()) })
		joined := joinable(files)
		manyDeleted := slices.DeleteFunc(slices.Clone(files[joined:]), func(e *entry) bool { return e.deletedShare() < mostDeleted })
		chosen := slices.Concat(files[:joined], manyDeleted)
		slices.SortStableFunc(chosen, func(a, b *entry) int { return cmp.Compare(b.FileSizeBytes(), a.FileSizeBytes()) })
		for len(chosen) > 0 {
			end := 1
			for end < len(chosen) && sizeOf(chosen[:end+1]) <= targetFileBytes {
				end++
			}
			// Keeping the rows in about their order of arrival keeps the bounds of the row groups narrow.
			set := chosen[:end]
			slices.SortStableFunc(set, func(a, b *entry) int { return cmp.Compare(a.sequence, b.sequence) })
			if len(set) > 1 || set[0].deletedShare() >= mostDeleted {
				sets = append(sets, set)
			}
			chosen = chosen[end:]
		}
	}
	slices.SortStableFunc(sets, func(a, b []*entry) int { return cmp.Compare(len(b), len(a)) })
	return sets
}

// joinable returns how many of the first files are worth merging. The files must be sorted by size, smallest first.
func joinable(files []*entry) (count int) {
	const small = targetFileBytes / 8
	var smaller int64
	for i := 0; i < len(files) && files[i].FileSizeBytes() < small; i++ {
		if i+1 >= filesToJoin && files[i].FileSizeBytes() <= smaller {
			count = i + 1
		}
		smaller += files[i].FileSizeBytes()
	}
	return count
}
