package connectortest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Input is a place that holds no records yet.
type Input struct {
	// New returns a source that reads it from its beginning.
	New func() connector.Source
	// Add puts records there, with these values of n, and returns once they can be read.
	Add func(ns []int64)
	// BatchOnly says that the source serves batch queries and lookup tables, and no streams.
	BatchOnly bool
}

// Source runs the tests of a source, each on a fresh input.
func Source(t *testing.T, fresh func(*testing.T) Input) {
	run := func(name string, streams bool, test func(*reading)) {
		t.Run(name, func(t *testing.T) {
			r := &reading{T: t, Input: fresh(t)}
			if streams && r.BatchOnly {
				t.Skip("the source is for batches only")
			}
			r.add(3000)
			r.add(5)
			test(r)
		})
	}
	run("a batch query reads everything", false, whole)
	run("an error of emit ends a read", false, emitFails)
	run("a restart goes on from the position and the log", true, restarts)
	run("a held partition is not offered", true, held)
}

type reading struct {
	*testing.T
	Input
	added int64
}

func (r *reading) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *reading) add(count int64) {
	ns := make([]int64, count)
	for i := range ns {
		ns[i] = r.added + int64(i)
	}
	r.Add(ns)
	r.added += count
}

func (r *reading) worker() connector.Source {
	source := r.New()
	r.Cleanup(func() { _ = source.Close() })
	return source
}

func (r *reading) open(position json.RawMessage) connector.Source {
	r.Helper()
	source := r.worker()
	r.must(source.Open(r.Context(), position))
	return source
}

func (r *reading) offer(source connector.Source, want connector.Want) connector.Offer {
	r.Helper()
	offer, err := source.Offer(r.Context(), want)
	r.must(err)
	return offer
}

// read reads splits with a source that was never opened, as a worker does. It returns the rows, and the size and position of each
// emitted batch.
func (r *reading) read(splits []connector.Split) (ns []int64, runs []string) {
	r.Helper()
	source, places := r.worker(), map[string]bool{}
	for _, split := range splits {
		r.must(source.Read(r.Context(), split, Schema, func(b *record.Batch) error {
			if !b.Origin.Known() || len(b.Origin.Index) != b.Len || len(b.Origin.Raw.Rejections) > 0 {
				return fmt.Errorf("a batch of %d good rows has the origin %+v", b.Len, b.Origin)
			}
			for _, i := range b.Origin.Index {
				place := b.Origin.Raw.Locate(int(i))
				if places[place] {
					return fmt.Errorf("two records are at %s", place)
				}
				places[place] = true
			}
			ns, runs = append(ns, b.Columns[0].Ints...), append(runs, fmt.Sprint(b.Len, b.Origin.Raw.Locate(0)))
			return nil
		}))
	}
	return ns, runs
}

func (r *reading) expectAll(got []int64) {
	r.Helper()
	slices.Sort(got)
	if distinct := slices.Compact(slices.Clone(got)); len(got) != int(r.added) || len(distinct) != len(got) || got[len(got)-1] != r.added-1 {
		r.Fatalf("read %d records, %d of them distinct, of %d", len(got), len(distinct), r.added)
	}
}

func whole(r *reading) {
	splits := r.offer(r.open(nil), connector.Want{Tasks: 3}).Splits
	ns, _ := r.read(splits)
	r.expectAll(ns)
	count := 0
	for _, split := range splits { // as for count(*)
		r.must(r.worker().Read(r.Context(), split, nil, func(b *record.Batch) error { count += b.Len; return nil }))
	}
	if count != len(ns) {
		r.Errorf("%d rows with no columns, and %d with one", count, len(ns))
	}
}

func emitFails(r *reading) {
	source, stop, calls := r.open(nil), errors.New("stop"), 0
	split := r.offer(source, connector.Want{Tasks: 1}).Splits[0]
	if err := source.Read(r.Context(), split, Schema, func(*record.Batch) error { calls++; return stop }); !errors.Is(err, stop) || calls != 1 {
		r.Errorf("after %d calls, the read gave %v", calls, err)
	}
}

// restarts crashes after every batch, and takes a checkpoint after every third.
func restarts(r *reading) {
	var (
		all  []int64
		log  [][]connector.Split
		runs [][]string
	)
	checkpoint, err := r.open(nil).Position()
	r.must(err)
	for batch := 1; ; batch++ {
		source := r.open(checkpoint)
		for i, splits := range log {
			if _, again := r.read(splits); !slices.Equal(again, runs[i]) {
				r.Fatalf("a replay gave the runs %q, and the first read %q", again, runs[i])
			}
			r.must(source.Advance(splits))
		}
		r.offer(source, connector.Want{Records: 10, Tasks: 1}) // which must leave the position alone
		splits := r.offer(source, connector.Want{Records: 700, Tasks: 2}).Splits
		if len(splits) == 0 {
			break
		}
		ns, cut := r.read(splits)
		all, log, runs = append(all, ns...), append(log, splits), append(runs, cut)
		r.must(source.Advance(splits))
		if batch%3 == 0 {
			checkpoint, err = source.Position()
			r.must(err)
			log, runs = nil, nil
		}
		if batch <= 2 {
			r.add(100)
		}
	}
	r.expectAll(all)
}

func held(r *reading) {
	source, hold := r.open(nil), map[string]bool{}
	for _, p := range r.offer(source, connector.Want{Records: 100}).Partitions {
		hold[p.Name] = true
	}
	offer := r.offer(source, connector.Want{Records: 100, Hold: hold})
	if len(offer.Splits) > 0 || !slices.ContainsFunc(offer.Partitions, func(p connector.Partition) bool { return p.Backlog && p.Lag > 0 }) {
		r.Errorf("with every partition held and records unread, the offer is %+v", offer)
	}
}
