package rdd_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
)

func TestTapeRebuildsAJobWithoutItsEffects(t *testing.T) {
	effects := 0
	job := func(rc *rdd.Context) error {
		factor, err := rdd.Outside(rc, func() (int, error) { effects++; return 10, nil })
		scaled := rdd.Map(rdd.FromSlice(rc, []int{1, 2}, 2), func(n int) int { return n * factor })
		if err == nil {
			_, err = rdd.Collect(context.Background(), scaled)
		}
		if err == nil {
			factor = 0
			_, err = rdd.Collect(context.Background(), rdd.Map(rdd.Range(rc, 0, 2, 2), func(int) uint64 { return rand.Uint64() }))
		}
		return err
	}
	replay := func(id string, inspect func([]rdd.Replayed) error) error {
		var tape rdd.Tape
		if err := job(rdd.Local(rdd.WithTape(&tape))); err != nil {
			t.Fatal(err)
		}
		return rdd.Replay(tape, job, id, inspect)
	}
	if err := replay("#2", func(rdds []rdd.Replayed) error {
		rows, err := rdds[1].Rows(t.Context(), 1)
		if !slices.Equal(rows, []string{"20"}) || effects != 1 {
			t.Errorf("got %v, after %d effects", rows, effects)
		}
		return err
	}); err != nil {
		t.Error(err)
	}
	err := replay("", func(rdds []rdd.Replayed) error { return rdd.Deterministic(t.Context(), rdds) })
	if err == nil || !strings.Contains(err.Error(), "map at tape_test.go:23") {
		t.Errorf("got %v", err)
	}
}
