package textfile_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/s3test"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

func TestEachLineIsInOneSplit(t *testing.T) {
	t.Run("local", func(t *testing.T) { checkSplits(t, t.TempDir()) })
	t.Run("S3", func(t *testing.T) { checkSplits(t, s3test.Environment(t)+"/in") })
}

func checkSplits(t *testing.T, location string) {
	want := []string{"a", "", "b", "zipped"}
	for i := range 30_000 {
		want = append(want, fmt.Sprint("line ", i))
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("zipped\n"))
	_ = w.Close()
	store, err := storage.Open(location)
	for name, text := range map[string]string{
		"x/1.txt": "\ufeffa\r\n\r\nb", "x/2.txt": zipped.String(), "x/3.txt": "", "y/4.txt": strings.Join(want[4:], "\n"), "y/_hidden.txt": "no", "_z/5.txt": "no",
	} {
		if err == nil {
			err = store.Create(t.Context(), name, func(w io.Writer) error { _, err := io.WriteString(w, text); return err })
		}
	}
	for path, count := range map[string]int{"": 1, "/": 3, "/*/*.txt": 7, "/[xy]": 20} {
		var splits []textfile.Split
		if err == nil {
			splits, err = textfile.Splits(t.Context(), location+path, count)
		}
		var got []string
		for i := 0; i < len(splits) && err == nil; i++ {
			err = splits[i].Lines(t.Context(), func(line []byte) error { got = append(got, string(line)); return nil })
		}
		if err != nil || len(splits) != count || !slices.Equal(got, want) {
			t.Fatalf("%q in %d splits gave %d, with %d lines: %v", path, count, len(splits), len(got), err)
		}
	}
}
