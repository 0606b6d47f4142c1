package shuffle_test

import (
	"bytes"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/shuffle"
)

func TestOutputReadsTheSameFromMemoryDiskAndNetwork(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		budget := memory.New(rapid.SampledFrom([]int64{1, 8000, 1 << 30}).Draw(t, "memory"))
		defer budget.Close()
		out, want := shuffle.NewOutput(3, budget.Output(), &budget.Scratch), make([][][]byte, 3)
		for i, size := range rapid.SliceOf(rapid.SampledFrom([]int{0, 1, 700, 15_000, 200_000})).Draw(t, "sizes") {
			p, frame := rapid.IntRange(0, 2).Draw(t, "partition"), bytes.Repeat([]byte{byte(i)}, size)
			want[p] = append(want[p], frame)
			if rapid.Bool().Draw(t, "shared") {
				out.Share(p, frame)
			} else {
				out.Add(p, frame[:size/2], frame[size/2:])
			}
		}
		if err := out.Seal(); err != nil {
			t.Fatal(err)
		}
		var pieces [][]byte
		sender := &shuffle.Sender{Send: func(piece []byte) error { pieces = append(pieces, piece); return nil }}
		receiver := &shuffle.Receiver{Next: func() (piece []byte, _ error) { piece, pieces = pieces[0], pieces[1:]; return piece, nil }}
		if err := errors.Join(sender.Block(out, 0), sender.Block(out, 1), sender.Block(out, 2), sender.Flush()); err != nil {
			t.Fatal(err)
		}
		for p := range want {
			for _, frames := range []iter.Seq2[[]byte, error]{out.Frames(p), receiver.Frames()} {
				var got [][]byte
				for frame, err := range frames {
					if got = append(got, frame); err != nil {
						t.Fatal(err)
					}
				}
				if !slices.EqualFunc(got, want[p], bytes.Equal) {
					t.Fatalf("partition %d has %d other frames", p, len(got))
				}
			}
		}
		out.Free()
		if files, _ := filepath.Glob(filepath.Join(must(budget.Folder()), "[0-9]*")); len(files) > 0 || budget.Output().Used() > 0 {
			t.Fatalf("%v and %d bytes are left", files, budget.Output().Used())
		}
	})
}

func must(folder string, err error) string {
	if err != nil {
		panic(err)
	}
	return folder
}

func TestFailureToSpillIsReported(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	out := shuffle.NewOutput(1, nil, &memory.Scratch{})
	out.Add(0, []byte("frame"))
	if err := out.Seal(); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v", err)
	}
}
