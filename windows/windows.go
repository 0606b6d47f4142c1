// Package windows is the arithmetic of event time: which windows a time falls
// in, and how far time has come. Times are microseconds since 1970 in UTC.
package windows

import (
	"errors"
	"math"
	"time"
)

// Beginning and End are earlier and later than any event time.
const (
	Beginning int64 = math.MinInt64     // the watermark before any record
	End       int64 = math.MaxInt64 - 1 // the watermark once the input has ended
)

// Add returns t+d. It returns Beginning and End unchanged.
func Add(t int64, d time.Duration) int64 {
	if t == Beginning || t >= End {
		return t
	}
	return t + d.Microseconds()
}

// Floor returns t divided by step, rounded down. For Beginning and End it returns -2^56 and 2^56, which are beyond any
// real result, and far enough from overflowing for callers to shift them or add to them.
func Floor(t, step int64) int64 {
	switch {
	case t == Beginning:
		return -1 << 56
	case t >= End:
		return 1 << 56
	case t < 0:
		return (t+1)/step - 1
	default:
		return t / step
	}
}

// Span is a window: from Start up to, and not including, End.
type Span struct{ Start, End int64 }

// Kind is a way to cut time into windows: [Tumbling], [Days], [Sliding], [Cumulative] or [Sessions].
type Kind interface {
	// Check says what is wrong with the windows, if anything.
	Check() error
	// Spec identifies them in a checkpoint. Check must have passed.
	Spec() Spec
	// String describes them in a message.
	String() string
	// closed returns the least watermark that closes the same windows as t.
	closed(t int64) int64
}

// Closed returns the least watermark that closes the same windows as this one.
func Closed(k Kind, watermark int64) int64 {
	if watermark == Beginning || watermark == End {
		return watermark
	}
	return k.closed(watermark)
}

// Disjoint windows follow each other without gap or overlap.
type Disjoint interface {
	Kind
	// Of returns the window that t falls in.
	Of(t int64) Span
}

// Overlapping windows are numbered in the order of their ends. The windows' starts and ends cut time into panes, which are
// numbered too. A record is added only to its pane, and a window is the sum of consecutive panes.
type Overlapping interface {
	Kind
	// Window returns the span of a window.
	Window(n int64) Span
	// EndedBy returns the last window that ends by t.
	EndedBy(t int64) int64
	// Pane returns the pane that t falls in.
	Pane(t int64) (int64, Span)
	// Panes returns the panes of a window: from up to, and not including, to.
	Panes(window int64) (from, to int64)
	// MostPanes returns how many panes the longest window has.
	MostPanes() int64
	// Containing returns the first and the last window that have a pane. If the pane is in
	// a gap between windows, the first is after the last.
	Containing(pane int64) (first, last int64)
}

// Tumbling windows are disjoint and of one size.
type Tumbling struct {
	Size   time.Duration
	Offset time.Duration // a window starts this long after 1970-01-01T00:00:00Z
}

// Check implements Kind.
func (w Tumbling) Check() error {
	if w.Size < time.Microsecond {
		return errors.New("a window must last a microsecond at least")
	}
	return nil
}

// Of implements Disjoint.
func (w Tumbling) Of(t int64) Span {
	size, offset := w.Size.Microseconds(), w.Offset.Microseconds()
	start := Floor(t-offset, size)*size + offset
	return Span{start, start + size}
}

func (w Tumbling) closed(t int64) int64 { return w.Of(t).Start }

func (w Tumbling) String() string { return w.Spec().String() }

// Days are the calendar days of a time zone. With daylight saving, some are not 24 hours.
type Days struct{ Zone *time.Location }

// Check implements Kind.
func (w Days) Check() error {
	if w.Zone == nil || w.Zone == time.Local {
		return errors.New("days need a named time zone, which is the same on every machine")
	}
	return nil
}

// Of implements Disjoint.
func (w Days) Of(t int64) Span {
	year, month, day := time.UnixMicro(t).In(w.Zone).Date()
	for ; ; day++ { // where clocks are set back past midnight, t can show the date of a day that has already ended
		if end := w.start(year, month, day+1); t < end {
			return Span{w.start(year, month, day), end}
		}
	}
}

// start returns the first instant of a day, whose midnight may be skipped or repeated.
func (w Days) start(year int, month time.Month, day int) int64 {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	for t := midnight.Add(-24 * time.Hour).In(w.Zone); ; {
		_, offset := t.Zone()
		first := midnight.Add(-time.Duration(offset) * time.Second)
		if _, change := t.ZoneBounds(); !change.IsZero() && change.After(t) && !first.Before(change) {
			t = change
			continue
		}
		return max(first.UnixMicro(), t.UnixMicro())
	}
}

func (w Days) closed(t int64) int64 { return w.Of(t).Start }

func (w Days) String() string { return w.Spec().String() }

// Sessions are each key's runs of events that are at most Gap apart. A session ends
// Gap after its last event.
type Sessions struct{ Gap time.Duration }

// Check implements Kind.
func (w Sessions) Check() error {
	if w.Gap < time.Microsecond {
		return errors.New("a session's gap must be a microsecond at least")
	}
	return nil
}

func (w Sessions) closed(t int64) int64 { return t }

func (w Sessions) String() string { return w.Spec().String() }

// Text formats a time for a message.
func Text(t int64) string {
	switch {
	case t == Beginning:
		return "the beginning"
	case t >= End:
		return "the end"
	}
	return time.UnixMicro(t).UTC().Format(time.RFC3339Nano)
}
