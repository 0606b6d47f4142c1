package rdd_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/streamd/streamd/internal/s3test"
	"github.com/streamd/streamd/rdd"
)

func TestTextFilesAreSplitBetweenLines(t *testing.T) {
	var plain, zipped bytes.Buffer
	var want []string
	for i := range 20_000 {
		want = append(want, fmt.Sprint("line ", i))
		fmt.Fprint(&plain, want[i], "\r\n")
	}
	w := gzip.NewWriter(&zipped)
	must(w.Write([]byte("\ufeffzipped\n\nand unended")))
	check(w.Close())
	folder := t.TempDir()
	for name, contents := range map[string][]byte{"a.txt": plain.Bytes(), "b.txt.gz": zipped.Bytes(), "c.txt": nil, "_hidden": []byte("no")} {
		check(os.WriteFile(filepath.Join(folder, name), contents, 0o600))
	}
	everywhere(t, 0, func(j *job) {
		lines := must(rdd.TextFile(j.ctx, j.rc, folder, 7))
		same(lines.Partitions(), 7)
		same(fmt.Sprintf("%q", rows(j, lines)), fmt.Sprintf("%q", append(want[:len(want):len(want)], "zipped", "", "and unended")))
		mentions(errorOf(rdd.TextFile(j.ctx, j.rc, folder+"/missing", 0)), "missing")
	})
}

func saveAndRead(j *job, folder string) {
	lines := rdd.Map(rdd.Range(j.rc, 0, 1000, 12), func(n int) string { return fmt.Sprint(n) })
	check(rdd.Save(j.ctx, lines, folder+"/saved"))
	mentions(rdd.Save(j.ctx, lines, folder+"/saved"), "exists already")
	same(rows(j, must(rdd.TextFile(j.ctx, j.rc, folder+"/saved", 0))), rows(j, lines))

	broken := rdd.Union(lines, rdd.FromSlice(j.rc, []string{"two\nlines"}, 1))
	mentions(rdd.Save(j.ctx, broken, folder+"/broken"), "as one line")
}

func TestSaveIsWholeOrNothing(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		folder := onDriver(j, j.t.TempDir)
		saveAndRead(j, folder)
		same(must(filepath.Glob(folder+"/[^.]*/[^p]*")), []string{folder + "/saved/_SUCCESS"})
	})
}

func TestSaveAndReadOnS3(t *testing.T) {
	bucket := s3test.Environment(t)
	everywhere(t, 0, func(j *job) {
		saveAndRead(j, onDriver(j, func() string { return fmt.Sprint(bucket, "/", filepath.Base(j.t.Name())) }))
	})
}
