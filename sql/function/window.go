package function

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/windows"
)

// WindowType is the type of a window of time.
var WindowType = record.StructOf(record.Schema{{Name: "start", Type: timestamp}, {Name: "end", Type: timestamp}})

// maxOverlap is the most windows that one row may belong to.
const maxOverlap = 10_000

// Lengths returns the size, slide and offset of a call of window, or the gap of session_window.
func Lengths(c *expr.Call) []time.Duration {
	lengths := make([]time.Duration, len(c.Args)-1)
	for i, arg := range c.Args[1:] {
		lengths[i] = time.Duration(arg.(*expr.Literal).Value.Ints[0]) * time.Microsecond
	}
	return lengths
}

// bindLengths makes the first argument a timestamp and the rest constant intervals.
func bindLengths(c *expr.Call) error {
	if c.T = WindowType; c.Args[0].Type().Equal(WindowType) {
		c.Args[0] = Must("window_time", c.Args[0])
	}
	if t := c.Args[0].Type(); !isTime(t) && t.Kind != record.String {
		return fmt.Errorf("%s takes a TIMESTAMP, not %s; timestamp_millis and timestamp_seconds make one of a number", c.Name, t)
	}
	for i, arg := range c.Args[1:] {
		micros, err := Duration(arg)
		if err != nil {
			return err
		}
		if limit := int64(math.MaxInt64 / 1000); micros > limit || micros < -limit || micros <= 0 && i < 2 {
			return errors.New("a window's lengths must be above zero and below 292 years")
		}
		c.Args[1+i] = expr.Int(record.Interval, micros)
	}
	return coerceAll(c.Args[:1], timestamp)
}

// bindWindow completes the call to (time, size, slide, offset).
func bindWindow(c *expr.Call) error {
	if len(c.Args) == 2 {
		c.Args = append(c.Args, c.Args[1])
	}
	if len(c.Args) == 3 {
		c.Args = append(c.Args, expr.Int(record.Interval, 0))
	}
	if err := bindLengths(c); err != nil {
		return err
	}
	switch l := Lengths(c); {
	case l[1] > l[0]:
		return errors.New("a window cannot slide by more than its size")
	case l[2].Abs() >= l[1]:
		return errors.New("a window's offset must be less than its slide")
	case l[0]/l[1] > maxOverlap:
		return fmt.Errorf("each row would be in more than the limit of %d windows", maxOverlap)
	}
	return nil
}

// Windows returns the array of windows that a call of window puts a row in, earliest first.
func Windows(c *expr.Call) expr.Expr {
	l := Lengths(c)
	size, slide, starts := l[0].Microseconds(), l[1].Microseconds(), windows.Tumbling{Size: l[1], Offset: l[2]}
	return &expr.Call{Name: "windows", Args: c.Args, T: record.ArrayOf(WindowType), Traits: expr.Total, Kernel: eachRow(func(f *expr.Frame, row int) error {
		t, spans := f.Args[0].Ints[row], f.Out.Children[0]
		for start := starts.Of(t - size).End; start <= t && start > t-size; start += slide {
			AppendWindow(spans, windows.Span{Start: start, End: start + size})
		}
		return endList(f)
	})}
}

// AppendWindow adds a row to a vector of WindowType.
func AppendWindow(v *record.Vector, span windows.Span) {
	start, end := v.Children[0], v.Children[1]
	start.Ints, end.Ints = append(start.Ints, span.Start), append(end.Ints, span.End)
	v.EndStructs(1)
}

func bindWindowTime(c *expr.Call) error {
	if !c.Args[0].Type().Equal(WindowType) {
		return errors.New("window_time takes the column that window or session_window made")
	}
	return nil
}

func windowTime(f *expr.Frame, row int) error { return putInt(f, f.Args[0].Children[1].Ints[row]-1) }
