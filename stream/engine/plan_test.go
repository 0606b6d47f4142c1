package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// offering is a source that always makes the same offer.
type offering struct {
	connector.Source
	offer  connector.Offer
	wanted connector.Want // last
}

func (*offering) Properties() connector.SourceProperties { return connector.SourceProperties{} }

func (o *offering) Offer(_ context.Context, want connector.Want) (connector.Offer, error) {
	o.wanted = want
	return o.offer, nil
}

func plannerOf(source *offering, until Until, progress ledger.Progress) *planner {
	p := &Pipeline{rc: rdd.Local(), options: &Options{Until: until, Now: func() time.Time { return time.Unix(1, 0) }}}
	p.addSource("in", source)
	progress.Alarm = time.Unix(2, 0).UnixMicro()
	return &planner{Pipeline: p, progress: &progress, slots: func() int { return 2 }}
}

func TestThePlannerDrainsOnlyInputThatHasEnded(t *testing.T) {
	some := []connector.Split{{Partition: "a"}}
	for name, c := range map[string]struct {
		offer                   connector.Offer
		until                   Until
		drained                 bool
		hasWork, drain, backlog bool
		sources                 []string
		failure                 string
	}{
		"quiet":           {until: Stopped},
		"ended":           {until: Drained, hasWork: true, drain: true},
		"drained already": {until: Drained, drained: true},
		"a backlog": {
			offer: connector.Offer{Splits: some, Partitions: []connector.Partition{{Name: "a", Backlog: true}}},
			until: Drained, hasWork: true, backlog: true, sources: []string{"in"},
		},
		"blocked":             {offer: connector.Offer{Partitions: []connector.Partition{{Name: "a", Blocked: true}}}, until: Drained, failure: "cannot drain yet"},
		"input after a drain": {offer: connector.Offer{Splits: some}, until: Stopped, drained: true, failure: "was drained"},
	} {
		t.Run(name, func(t *testing.T) {
			d, err := plannerOf(&offering{offer: c.offer}, c.until, ledger.Progress{Batch: 4, Drained: c.drained}).next(t.Context(), false)
			if err != nil || c.failure != "" {
				if err == nil || c.failure == "" || !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got the error %v, and want %q", err, c.failure)
				}
				return
			}
			if d.Batch != 5 || d.hasWork != c.hasWork || d.Drain != c.drain || d.backlog != c.backlog || !slices.Equal(slices.Sorted(maps.Keys(d.Splits)), c.sources) {
				t.Errorf("got %+v, with the plan %+v", d, d.Plan)
			}
		})
	}
}

func TestThePlannerFitsABatchToTheMemoryThatTheLastTook(t *testing.T) {
	source := &offering{}
	pl := plannerOf(source, Stopped, ledger.Progress{})
	after := func(read, held int64) int64 {
		done := &outcome{held: held}
		done.Read = read
		pl.resize(done)
		if _, err := pl.next(t.Context(), false); err != nil {
			t.Fatal(err)
		}
		return source.wanted.Records
	}
	if first := after(0, 0); first != 2*firstRecords {
		t.Errorf("the first batch may read %d records", first)
	}
	if light := after(firstRecords, 0); light != growth*firstRecords {
		t.Errorf("after a batch that held nothing, one may read %d records", light)
	}
	if heavy := after(1000, 4*pl.batchBytes()); heavy < 240 || heavy > 250 {
		t.Errorf("after 1,000 records took four times the allowance, a batch may read %d", heavy)
	}
}

func TestASourceWithABacklogGetsTheRecordsThatOthersLeave(t *testing.T) {
	backlog := []connector.Partition{{Name: "a", Backlog: true}}
	large, small, unknown := &offering{}, &offering{}, &offering{}
	large.offer = connector.Offer{Splits: []connector.Split{{Partition: "a", Records: 1000}}, Partitions: backlog}
	small.offer.Splits, unknown.offer.Splits = []connector.Split{{Partition: "a", Records: 300}}, []connector.Split{{Partition: "a"}}
	pl := plannerOf(large, Stopped, ledger.Progress{})
	pl.addSource("small", small)
	pl.addSource("unknown", unknown)
	pl.records = 1000
	for _, want := range []int64{1000, 1700, 1700} {
		_, err := pl.next(t.Context(), false)
		if err != nil || large.wanted.Records != want || small.wanted.Records != 1000 {
			t.Fatalf("the sources may give %d and %d records, want %d and 1000; %v", large.wanted.Records, small.wanted.Records, want, err)
		}
	}
}
