package codec_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/fuzztest"
)

func rowsComeBack[T any](t *rapid.T, want []T) {
	c, err := codec.RowsOf[T]()
	var got []T
	var whole, oneByOne []byte
	for rest, size := want, rapid.IntRange(1, 99).Draw(t, "frame size"); len(rest) > 0 && err == nil; {
		var frame []byte
		frame, rest = c.Fill(nil, size, rest)
		got, err = c.Read(got, frame)
		if whole = append(whole, frame...); !c.Borrows() {
			clear(frame)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for i := range got {
		if oneByOne = c.Append(oneByOne, &got[i]); c.Weigh(&got[i]) != c.Weigh(&want[i]) {
			t.Fatal("an equal value has another weight")
		}
	}
	if !bytes.Equal(whole, oneByOne) {
		t.Fatal("equal values have another encoding")
	}
	if cut, err := c.Read(nil, whole[:max(0, len(whole)-1)]); err == nil && len(cut) >= max(1, len(want)) {
		t.Fatal("a row that was cut short was read")
	}
}

func anyRowsComeBack[T any](t *rapid.T) { rowsComeBack(t, rapid.Make[[]T]().Draw(t, "rows")) }

func TestRowsComeBackEqual(t *testing.T) {
	type padded struct {
		A int8
		B [2]float64
		C bool
	}
	type nested struct {
		At       time.Time
		Children []nested
	}
	rapid.Check(t, func(t *rapid.T) {
		anyRowsComeBack[everything](t)
		anyRowsComeBack[[3]int32](t)
		anyRowsComeBack[padded](t)
		anyRowsComeBack[[][]padded](t)
		anyRowsComeBack[[]byte](t)
		anyRowsComeBack[[]string](t)
		anyRowsComeBack[struct{}](t)
		rowsComeBack(t, []nested{{time.Unix(5, 6), []nested{{}, {Children: []nested{{}}}}}})
	})
}

func FuzzRows(f *testing.F) {
	c, err := codec.RowsOf[everything]()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(c.Append(nil, &everything{Text: "a", ByName: map[string][]float64{"b": {1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bound(t, len(data))
		if rows, err := c.Read(nil, data); err == nil {
			frame, _ := c.Fill(nil, math.MaxInt, rows)
			if again, err := c.Read(nil, frame); err != nil || len(again) != len(rows) {
				t.Errorf("%d rows came back as %d: %v", len(rows), len(again), err)
			}
		}
	})
}
