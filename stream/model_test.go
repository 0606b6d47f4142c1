package stream_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// fact is an event as a plain model sees it. Its id is its value.
type fact struct {
	second int
	key    string
	id     int64
}

func secondOf(t time.Time) int { return int(t.Unix() - hour.Unix()) }

// A trial is an operator, with what a plain program makes of the same events.
type trial struct {
	stream func(stream.Stream[event]) stream.Stream[sum]
	query  string // the same in SQL, over the view events, unless it is empty
	model  func([]fact) []sum
	// If the operator revises its results, only the last for each start and key counts.
	revises bool
	repeats bool // it may write a result again that has not changed
	// updates stands in for stream if the result is a changing table. The query's sink then has an envelope.
	updates func(stream.Stream[event]) stream.Stream[stream.Update[sum]]
}

var trials = []func(*rand.Rand) trial{copyTrial, totalTrial, chainTrial, slidingTrial, sessionTrial, timerTrial, distinctTrial, joinTrial, changingTrial}

func sumsBy(window, start string) string {
	return fmt.Sprintf("SELECT unix_timestamp(%s) - %d AS start, k, sum(v) AS sum FROM events GROUP BY k, %s", start, hour.Unix(), window)
}

func copyTrial(*rand.Rand) trial {
	return trial{stream: func(s stream.Stream[event]) stream.Stream[sum] {
		return stream.Map(s, func(e event) sum { return sum{secondOf(e.Time), e.Key, e.Value} })
	}, query: fmt.Sprintf("SELECT unix_timestamp(t) - %d AS start, k, v AS sum FROM events", hour.Unix()), model: func(facts []fact) (rows []sum) {
		for _, f := range facts {
			rows = append(rows, sum{f.second, f.key, f.id})
		}
		return rows
	}}
}

func totalTrial(*rand.Rand) trial {
	return trial{
		stream: folded(summing(nil)), query: "SELECT k, sum(v) AS sum FROM events GROUP BY k", revises: true,
		model: func(facts []fact) []sum { return addUp(facts, func(int) []int { return []int{0} }) },
	}
}

// chainTrial sums the sums of smaller windows.
func chainTrial(*rand.Rand) trial {
	return trial{stream: func(s stream.Stream[event]) stream.Stream[sum] {
		parts := stream.Map(sums(s, "parts", seconds(5)), func(t stream.Total[string, int64]) event { return event{Key: t.Key, Value: t.Value} })
		return stream.Map(sums(parts, "sums", seconds(20)), asSum)
	}, query: strings.Replace(sumsBy("window(window_time(w), '20 seconds')", "window.start"), "events",
		"(SELECT window AS w, k, sum(v) AS v FROM events GROUP BY k, window(t, '5 seconds'))", 1),
		model: func(facts []fact) []sum {
			return addUp(facts, func(second int) []int { return []int{second / 20 * 20} })
		}}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func folded(f stream.Folder[event, string, int64]) func(stream.Stream[event]) stream.Stream[sum] {
	return func(s stream.Stream[event]) stream.Stream[sum] { return stream.Map(stream.Fold(s, "sums", f), asSum) }
}

func addUp(facts []fact, starts func(second int) []int) (rows []sum) {
	totals := map[sum]int64{}
	for _, f := range facts {
		for _, start := range starts(f.second) {
			totals[sum{Start: start, Key: f.key}] += f.id
		}
	}
	for row, total := range totals {
		rows = append(rows, sum{row.Start, row.Key, total})
	}
	return rows
}

func slidingTrial(r *rand.Rand) trial {
	// The hour is a multiple of each of these slides.
	size, slide, offset := 1+r.IntN([]int{8, 90}[r.IntN(2)]), 1+r.IntN(6), r.IntN(9)-4
	f := summing(windows.Sliding{Size: seconds(size), Slide: seconds(slide), Offset: seconds(offset)})
	if size == slide || r.IntN(4) == 0 {
		size, f.Window = slide, windows.Tumbling{Size: seconds(slide), Offset: seconds(offset)}
	}
	query := sumsBy(fmt.Sprintf("window(t, '%d seconds', '%d seconds', '%d seconds')", size, slide, offset%slide), "window.start")
	if f.Mode = operators.Mode(r.IntN(3)); f.Mode != operators.Append || slide > size {
		query = ""
	}
	return trial{folded(f), query, func(facts []fact) []sum {
		return addUp(facts, func(second int) (starts []int) {
			for start := second; start > second-size; start-- {
				if (start-offset)%slide == 0 {
					starts = append(starts, start)
				}
			}
			return starts
		})
	}, f.Mode != operators.Append, f.Mode == operators.Complete, nil}
}

func inOrder(facts []fact) []fact {
	return slices.SortedFunc(slices.Values(facts), func(a, b fact) int { return cmp.Compare(a.second, b.second) })
}

func sessionsOf(gap int) func([]fact) []sum {
	return func(facts []fact) (rows []sum) {
		open, last := map[string]int{}, map[string]int{}
		for _, f := range inOrder(facts) {
			if previous, seen := last[f.key]; !seen || f.second-previous > gap {
				open[f.key], rows = len(rows), append(rows, sum{Start: f.second, Key: f.key})
			}
			last[f.key] = f.second
			rows[open[f.key]].Sum += f.id
		}
		return rows
	}
}

func sessionTrial(r *rand.Rand) trial {
	gap := 1 + r.IntN(8)
	return trial{
		stream: folded(summing(windows.Sessions{Gap: seconds(gap)})), model: sessionsOf(gap),
		query: sumsBy(fmt.Sprintf("session_window(t, '%d seconds')", gap), "session_window.start"),
	}
}

// timerTrial makes sessions by hand.
func timerTrial(r *rand.Rand) trial {
	type open struct {
		Row sum
		End time.Time
	}
	type turn = stream.Turn[string, open, sum]
	gap := 1 + r.IntN(8)
	return trial{stream: func(s stream.Stream[event]) stream.Stream[sum] {
		return stream.Process(s, "by hand", stream.Processor[event, string, open, sum]{
			Key: keyOf, InOrder: true,
			OnValue: func(t *turn, e event) {
				if t.Cancel(t.State.End); t.State.End.IsZero() {
					t.State.Row = sum{Start: secondOf(e.Time), Key: t.Key}
				}
				t.State.Row.Sum += e.Value
				t.State.End = e.Time.Add(seconds(gap) + time.Millisecond)
				t.SetTimer(t.State.End)
			},
			OnTimer: func(t *turn, _ stream.Timer) {
				t.Emit(t.State.Row)
				t.Clear()
			},
		})
	}, model: sessionsOf(gap)}
}

func distinctTrial(r *rand.Rand) trial {
	expires, pair := r.IntN(2) == 0, func(e event) sum { return sum{secondOf(e.Time) / 3, e.Key, 0} }
	return trial{stream: func(s stream.Stream[event]) stream.Stream[sum] {
		if expires {
			return stream.Map(stream.DistinctWithin(s, "once", pair, seconds(2)), pair)
		}
		return stream.Map(stream.Distinct(s, "once", pair), pair)
	}, model: func(facts []fact) (rows []sum) {
		for _, f := range facts {
			if row := (sum{f.second / 3, f.key, 0}); !slices.Contains(rows, row) {
				rows = append(rows, row)
			}
		}
		return rows
	}}
}

// joinTrial joins the events with even ids to those with odd, and counts the results in
// windows too, where none may be late.
func joinTrial(r *rand.Rand) trial {
	lower := r.IntN(13) - 8
	upper := lower + r.IntN(10)
	j := stream.Joiner[event, event, string]{
		LeftKey: keyOf, RightKey: keyOf, Lower: seconds(lower), Upper: seconds(upper), OuterLeft: r.IntN(2) == 0, OuterRight: r.IntN(2) == 0,
		Where: func(left, right event) bool { return (left.Value+right.Value)%3 != 0 },
	}
	return trial{stream: func(s stream.Stream[event]) stream.Stream[sum] {
		side := func(odd int64) stream.Stream[event] {
			return stream.Filter(s, func(e event) bool { return e.Value%2 == odd })
		}
		pairs := stream.Map(stream.JoinStreams(side(0), side(1), "pairs", j), func(p stream.Joined[event, event]) event {
			return event{Key: fmt.Sprint(p.Left.Value, p.Right.Value), Value: 1}
		})
		return stream.Map(sums(pairs, "counts", time.Second), asSum)
	}, model: func(facts []fact) (rows []sum) {
		matched := map[int64]bool{}
		for _, left := range facts {
			for _, right := range facts {
				if apart := right.second - left.second; left.id%2 == 0 && right.id%2 == 1 && left.key == right.key &&
					lower <= apart && apart <= upper && (left.id+right.id)%3 != 0 {
					rows = append(rows, sum{max(left.second, right.second), fmt.Sprint(left.id, right.id), 1})
					matched[left.id], matched[right.id] = true, true
				}
			}
		}
		for _, f := range facts {
			if !matched[f.id] && f.id%2 == 0 && j.OuterLeft {
				rows = append(rows, sum{f.second, fmt.Sprint(f.id, 0), 1})
			} else if !matched[f.id] && f.id%2 == 1 && j.OuterRight {
				rows = append(rows, sum{f.second, fmt.Sprint(0, f.id), 1})
			}
		}
		return rows
	}}
}
