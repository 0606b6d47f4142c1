package windows_test

import (
	"maps"
	"testing"
	"time"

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
		if got := c.Of(micros(c.time)); got != want || c.Closed(micros(c.time)) != want.Start {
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
		if got := clock.Time(c.partitions, c.now, idle); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAhead(t *testing.T) {
	clock := windows.Clock{"none": {Max: windows.Beginning}, "a": {Max: 100}, "b": {Max: 110}, "c": {Max: 111}}
	if got := clock.Ahead([]string{"none", "a", "b", "c"}, 10*time.Microsecond); !maps.Equal(got, map[string]bool{"c": true}) {
		t.Errorf("got %v", got)
	}
}
