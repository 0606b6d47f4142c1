package windows_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/windows"
)

func TestTumbling(t *testing.T) {
	micros := func(text string) int64 {
		parsed, err := time.Parse(time.RFC3339Nano, text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed.UnixMicro()
	}
	for _, c := range []struct {
		windows.Tumbling
		time, start, end string
	}{
		{windows.Tumbling{Size: 10 * time.Second}, "1969-12-31T23:59:35Z", "1969-12-31T23:59:30Z", "1969-12-31T23:59:40Z"},
		{windows.Tumbling{Size: 7 * 24 * time.Hour}, "2024-01-01T00:00:00Z", "2023-12-28T00:00:00Z", "2024-01-04T00:00:00Z"},
		{windows.Tumbling{Size: time.Minute}, "2026-01-01T00:01:00Z", "2026-01-01T00:01:00Z", "2026-01-01T00:02:00Z"},
		{windows.Tumbling{Size: time.Hour, Offset: 15 * time.Minute}, "2026-01-01T00:14:59.999999Z", "2025-12-31T23:15:00Z", "2026-01-01T00:15:00Z"},
	} {
		want := windows.Span{Start: micros(c.start), End: micros(c.end)}
		if got := c.Of(micros(c.time)); got != want || windows.Closed(c.Tumbling, micros(c.time)) != want.Start {
			t.Errorf("%s in %v: got %v, want %v", c.time, c.Tumbling, got, want)
		}
	}
}

func TestClock(t *testing.T) {
	const idle = 30 * time.Microsecond
	type partitions = []windows.Partition
	for name, c := range map[string]struct {
		partitions
		now, want int64
	}{
		"the slowest counts":             {partitions{{Name: "slow"}, {Name: "fast"}}, 29, 100},
		"a quiet one does not":           {partitions{{Name: "slow"}, {Name: "fast"}}, 30, 900},
		"unless it has more":             {partitions{{Name: "slow", Pending: true}, {Name: "fast"}}, 999, 100},
		"all are quiet":                  {partitions{{Name: "slow"}, {Name: "fast"}}, 999, 900},
		"a new one counts":               {partitions{{Name: "new"}, {Name: "fast"}}, 999, windows.Beginning},
		"an unordered backlog holds all": {partitions{{Name: "fast", Pending: true, Held: true}}, 0, windows.Beginning},
	} {
		clock := windows.Clock{}
		clock.Observe("slow", 100, 0)
		clock.Observe("fast", 900, 10)
		clock.Observe("fast", 800, 20)
		if got, _, _ := clock.Time(c.partitions, c.now, windows.Patience{Idle: idle}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestDaysFollowDaylightSaving(t *testing.T) {
	for _, c := range []struct {
		zone, time string
		hours      time.Duration
	}{
		{"Europe/Berlin", "2026-03-29T12:00:00Z", 23},
		{"Europe/Berlin", "2026-10-25T22:59:59Z", 25},
		{"America/Sao_Paulo", "2018-11-04T03:00:00Z", 23}, // midnight was skipped
		{"America/Havana", "2024-11-03T04:30:00Z", 25},    // midnight came twice
		{"Asia/Kolkata", "2026-01-01T18:30:00Z", 24},
	} {
		zone, err := time.LoadLocation(c.zone)
		instant, bad := time.Parse(time.RFC3339, c.time)
		if err != nil || bad != nil {
			t.Fatal(err, bad)
		}
		day := func(micros int64) int { return time.UnixMicro(micros).In(zone).Day() }
		got, want := windows.Days{Zone: zone}.Of(instant.UnixMicro()), day(instant.UnixMicro())
		if got.End-got.Start != (c.hours*time.Hour).Microseconds() || day(got.Start) != want || day(got.Start-1) == want || day(got.End) == want {
			t.Errorf("%s in %s: got %v to %v", c.time, c.zone, time.UnixMicro(got.Start).In(zone), time.UnixMicro(got.End).In(zone))
		}
	}
}

func TestSlidingWindowHasATimeIfItHasItsPane(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		millis := func(name string, least int) time.Duration {
			return time.Duration(rapid.IntRange(least, 12).Draw(t, name)) * time.Millisecond
		}
		w := windows.Sliding{Size: millis("size", 1), Slide: millis("slide", 1), Offset: millis("offset", -12)}
		at := rapid.Int64Range(-60, 60).Draw(t, "time") * 500
		pane, span := w.Pane(at)
		first, last := w.Containing(pane)
		for n := int64(-60); n <= 60; n++ {
			window := w.Window(n)
			from, to := w.Panes(n)
			has := window.Start <= at && at < window.End
			if has != (from <= pane && pane < to) || has != (first <= n && n <= last) || has != (window.Start <= span.Start && span.End <= window.End) {
				t.Fatalf("window %d is %v with panes %d to %d; pane %d is %v in windows %d to %d", n, window, from, to, pane, span, first, last)
			}
			if (window.End <= at) != (n <= w.EndedBy(at)) || (window.Start-w.Offset.Microseconds())%w.Slide.Microseconds() != 0 {
				t.Fatalf("window %d is %v, and %d is the last to have ended", n, window, w.EndedBy(at))
			}
		}
	})
}
