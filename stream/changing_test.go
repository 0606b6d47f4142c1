package stream_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// changingTrial adds each key's total to its greatest values, if that total is odd, and sums those.
func changingTrial(r *rand.Rand) trial {
	n := 1 + r.IntN(3)
	type total = stream.Total[string, int64]
	totalKey := func(t total) string { return t.Key }
	return trial{
		updates: func(s stream.Stream[event]) stream.Stream[stream.Update[sum]] {
			totals := stream.Latest(stream.Fold(s, "totals", summing(nil)), "latest", stream.NewUpserts(totalKey))
			greatest := stream.Top(stream.Added(s), "greatest", stream.Ranker[event, string, int64]{
				Key: keyOf, By: func(e event) int64 { return e.Value }, Descending: true, N: n,
			})
			byKey := stream.NewMatcher(keyOf, totalKey)
			byKey.OuterLeft = true
			pairs := stream.JoinChanging(greatest, totals.Filter(func(t total) bool { return t.Value%2 == 1 }), "pairs", byKey)
			added := stream.MapChanging(pairs, stream.OfPair(func(e event, t total) event { return event{Key: e.Key, Value: e.Value + t.Value} }))
			sums := stream.FoldChanging(added, "sums", stream.NewTally(keyOf,
				func(sum *int64, e event, times int64) { *sum += times * e.Value },
				func(sum *int64, other int64) { *sum += other }))
			return stream.Updates(stream.MapChanging(sums, asSum), func(s sum) string { return s.Key })
		},
		query: fmt.Sprintf(`SELECT k, sum(v + coalesce(total, 0)) AS sum
			FROM (SELECT k, v, row_number() OVER (PARTITION BY k ORDER BY v DESC) AS place FROM events)
			LEFT JOIN (SELECT k, sum(v) AS total FROM events GROUP BY k HAVING sum(v) %% 2 = 1) USING (k)
			WHERE place <= %d GROUP BY k`, n),
		model: func(facts []fact) []sum {
			facts = slices.SortedFunc(slices.Values(facts), func(a, b fact) int { return cmp.Compare(b.id, a.id) })
			rows := addUp(facts, func(int) []int { return []int{0} })
			for i, row := range rows {
				own := slices.DeleteFunc(slices.Clone(facts), func(f fact) bool { return f.key != row.Key })
				rows[i].Sum = 0
				for _, f := range own[:min(n, len(own))] {
					rows[i].Sum += f.id + row.Sum*(row.Sum%2)
				}
			}
			return rows
		},
	}
}

// applyUpdates returns what some envelopes leave. It fails unless each one starts from what the one before it left.
func applyUpdates(t *testing.T, lines []string) (rows []sum) {
	t.Helper()
	for _, line := range lines {
		var u stream.Update[sum]
		if err := json.Unmarshal([]byte(line), &u); err != nil {
			t.Fatal(err)
		}
		at := slices.IndexFunc(rows, func(row sum) bool { return row.Key == cmp.Or(u.Before, u.After).Key })
		if (at >= 0) != (u.Before != nil) || at >= 0 && rows[at] != *u.Before {
			t.Fatalf("%s came after %v", line, rows)
		}
		if at >= 0 {
			rows = slices.Delete(rows, at, at+1)
		}
		if u.After != nil {
			rows = append(rows, *u.After)
		}
	}
	return rows
}

type account struct {
	ID      int    `json:"id"`
	Branch  string `json:"branch"`
	Balance int64  `json:"balance"`
	Closed  bool   `json:"closed"`
}

// richest mirrors the account with the greatest balance in each branch.
func richest(accounts *streamtest.Topic, sink *streamtest.Sink, n *int) func(*stream.Pipeline) error {
	return func(p *stream.Pipeline) error {
		branch := func(a account) string { return a.Branch }
		byID := stream.NewUpserts(func(a account) int { return a.ID })
		byID.Deletes = func(a account) bool { return a.Closed }
		byID.TTL = time.Hour
		open := stream.Latest(stream.From[account](p, "accounts", accounts.Source()), "open", byID)
		by := stream.Ranker[account, string, int64]{Key: branch, By: func(a account) int64 { return a.Balance }, Descending: true, N: *n}
		stream.Mirror(stream.Top(open, "richest", by), "out", branch, sink)
		return nil
	}
}

func TestMirrorUpsertsAndDeletes(t *testing.T) {
	accounts, sink, n := streamtest.NewTopic(1), &streamtest.Sink{Keyed: true}, 1
	h := streamtest.New(t, richest(accounts, sink, &n))
	taken := 0
	expect := func(want ...string) {
		t.Helper()
		sameRows(t, "the sink", want, sink.Rows()[taken:])
		taken = len(sink.Rows())
	}
	streamtest.Send(h, accounts, account{1, "x", -5, false}, account{2, "x", 7, false}, account{3, "y", 1, false})
	expect(`{"id":2,"branch":"x","balance":7,"closed":false}`, `{"id":3,"branch":"y","balance":1,"closed":false}`)
	streamtest.Send(h, accounts, account{1, "x", -4, false}, account{3, "y", 9, false}, account{3, "y", 1, false})
	expect()
	h.Advance(40 * time.Minute)
	streamtest.Send(h, accounts, account{ID: 2, Closed: true}, account{3, "z", 1, false})
	expect(`{"id":1,"branch":"x","balance":-4,"closed":false}`, `-{"id":3,"branch":"y","balance":1,"closed":false}`, `{"id":3,"branch":"z","balance":1,"closed":false}`)
	h.Advance(21 * time.Minute)
	expect(`-{"id":1,"branch":"x","balance":-4,"closed":false}`)
	h.Drain()
	expect()

	n, h.Options.AcceptChanges = 2, true
	if err := h.Try(engine.CaughtUp); err == nil || !strings.Contains(err.Error(), `"richest" would start empty while "open" keeps`) {
		t.Errorf("an edit that would leave the operators out of step gave %v", err)
	}
}

func TestSemiJoinOfChangingTablesFollowsItsCondition(t *testing.T) {
	accounts, sink := streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		id, branch := func(a account) int { return a.ID }, func(a account) string { return a.Branch }
		all := stream.Latest(stream.From[account](p, "accounts", accounts.Source()), "all", stream.NewUpserts(id))
		poorer := stream.JoinChanging(all, all, "poorer", stream.Matcher[account, account, string]{
			LeftKey: branch, RightKey: branch, Where: func(a, b account) bool { return a.Balance < b.Balance }, Semi: true,
		})
		ids := stream.FlatMapChanging(poorer, func(j stream.Joined[account, account], emit func(int)) { emit(j.Left.ID) })
		stream.To(stream.Updates(ids, func(id int) int { return id }), "out", sink)
		return nil
	})
	h.Workers = 2
	streamtest.Send(h, accounts, account{1, "x", 1, false}, account{2, "x", 2, false}, account{3, "x", 3, false})
	streamtest.Send(h, accounts, account{3, "y", 3, false})
	streamtest.Send(h, accounts, account{1, "x", 0, false})
	sameRows(t, "the updates", []string{`{"op":"c","before":null,"after":1}`, `{"op":"c","before":null,"after":2}`, `{"op":"d","before":2,"after":null}`}, sink.Rows())
}
