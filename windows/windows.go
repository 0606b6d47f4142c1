// Package windows is the arithmetic of event time: which window a time falls
// in, and how far time has come. Times are microseconds since 1970 in UTC.
package windows

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Bounds that no event time reaches.
const (
	Beginning int64 = math.MinInt64     // the watermark before any record
	End       int64 = math.MaxInt64 - 1 // the watermark once the input has ended
)

// Span is a window: from Start up to, and not including, End.
type Span struct{ Start, End int64 }

// Tumbling windows have one size, and follow each other without gap or overlap.
type Tumbling struct {
	Size   time.Duration
	Offset time.Duration // a window starts this long after 1970-01-01T00:00:00Z
}

// Check says what is wrong with the windows, if anything.
func (w Tumbling) Check() error {
	if w.Size < time.Microsecond {
		return errors.New("a window must last a microsecond at least")
	}
	return nil
}

// Of returns the window that t falls in.
func (w Tumbling) Of(t int64) Span {
	size := w.Size.Microseconds()
	into := (t - w.Offset.Microseconds()) % size
	if into < 0 {
		into += size
	}
	return Span{t - into, t - into + size}
}

// Ending returns the window that has this end.
func (w Tumbling) Ending(end int64) Span { return Span{end - w.Size.Microseconds(), end} }

// Closed returns the end of the last window that a watermark closes.
func (w Tumbling) Closed(watermark int64) int64 {
	if watermark == Beginning || watermark == End {
		return watermark
	}
	return w.Of(watermark).Start
}

func (w Tumbling) String() string {
	if offset := w.Of(0).End % w.Size.Microseconds(); offset != 0 {
		return fmt.Sprintf("windows of %v offset by %v", w.Size, time.Duration(offset)*time.Microsecond)
	}
	return fmt.Sprintf("windows of %v", w.Size)
}
