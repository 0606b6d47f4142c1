package function

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/windows"
)

// windowOf returns the type of a window over a type of timestamp.
func windowOf(t record.Type) record.Type {
	return record.StructOf(record.Schema{{Name: "start", Type: t}, {Name: "end", Type: t}})
}

func isWindow(t record.Type) bool {
	return t.Equal(windowOf(timestamp)) || t.Equal(windowOf(timestampNTZ))
}

// maxOverlap is the most windows that one row may belong to.
const maxOverlap = 10_000

// KindOf returns the windows that a call of a [Grouping] function makes.
func KindOf(c *expr.Call) windows.Kind {
	switch c.Name {
	case "session_window":
		if RowGap(c) != nil {
			return windows.Sessions{Gap: time.Microsecond} // the least that a row's can be
		}
		return windows.Sessions{Gap: length(c, 1)}
	case "cumulative_window":
		return windows.Cumulative{Size: length(c, 1), Step: length(c, 2), Offset: length(c, 3)}
	case "day_window":
		zone, _ := calendar.LoadZone(string(c.Args[1].(*expr.Literal).Value.Bytes(0))) // bindDays has tried it
		return windows.Days{Zone: zone}
	}
	size, slide, offset := length(c, 1), length(c, 2), length(c, 3)
	offset = (offset + slide) % slide
	if size == slide {
		return windows.Tumbling{Size: size, Offset: offset}
	}
	return windows.Sliding{Size: size, Slide: slide, Offset: offset}
}

// RowGap returns the gap of a call of session_window, if it is not a constant. A row whose gap is null is in no session.
func RowGap(c *expr.Call) expr.Expr {
	_, constant := c.Args[1].(*expr.Literal)
	if constant {
		return nil
	}
	return c.Args[1]
}

// longestWindow is in microseconds.
const longestWindow int64 = math.MaxInt64 / 1000

func length(c *expr.Call, arg int) time.Duration {
	return time.Duration(c.Args[arg].(*expr.Literal).Value.Ints[0]) * time.Microsecond
}

// bindTime makes the first argument a timestamp.
func bindTime(c *expr.Call) error {
	if isWindow(c.Args[0].Type()) {
		c.Args[0] = Must("window_time", c.Args[0])
	}
	if t := c.Args[0].Type(); !isTime(t) && t.Kind != record.String {
		return fmt.Errorf("%s takes a TIMESTAMP, not %s; timestamp_millis and timestamp_seconds make one of a number", c.Name, t)
	}
	t := record.Type{Kind: record.Timestamp, NoZone: c.Args[0].Type().NoZone}
	c.T = windowOf(t)
	return coerceAll(c.Args[:1], t)
}

func bindDays(c *expr.Call) error {
	zone, err := constant(c, 1)
	if err != nil {
		return err
	}
	if _, err := calendar.LoadZone(string(zone.Value.Bytes(0))); err != nil {
		return err
	}
	if c.Args[0].Type().NoZone {
		return errors.New("a TIMESTAMP_NTZ is already the time of its zone; use window(time, '1 day')")
	}
	c.Args[1] = zone
	return bindTime(c)
}

// bindLengths makes the first argument a timestamp and the rest constant intervals.
func bindLengths(c *expr.Call) error {
	for i, arg := range c.Args[1:] {
		micros, err := duration(arg)
		if err != nil {
			return err
		}
		if micros > longestWindow || micros < -longestWindow || micros <= 0 && i < 2 {
			return errors.New("a window's lengths must be above zero and below 292 years")
		}
		c.Args[1+i] = expr.Int(record.Interval, micros)
	}
	return bindTime(c)
}

// bindSession makes a gap that depends on the row an interval, which is null unless it is above zero.
func bindSession(c *expr.Call) error {
	gap := c.Args[1]
	if expr.Within(gap, nil) {
		return bindLengths(c)
	}
	if gap.Type().Kind != record.Interval && gap.Type().Kind != record.String {
		return fmt.Errorf("a session's gap must be a length of time in weeks or smaller units, not %s", gap.Type())
	}
	c.Args[1] = &expr.Call{Name: "session_gap", Args: []expr.Expr{gap}, T: record.Type{Kind: record.Interval}, Kernel: eachRow(sessionGap)}
	return bindTime(c)
}

func sessionGap(f *expr.Frame, row int) (err error) {
	var micros int64
	if f.Args[0].Type.Kind == record.String {
		micros, err = expr.State[spelledGaps](f).parse(f.Args[0].Bytes(row))
	} else {
		micros = f.Args[0].Ints[row]
	}
	if err != nil || micros <= 0 {
		f.Out.AppendNull()
		return err
	}
	return putInt(f, min(micros, longestWindow))
}

// spelledGaps caches the lengths of gaps that are given as text, since a query has few and parsing is slow.
type spelledGaps map[string]int64

func (g *spelledGaps) parse(text []byte) (int64, error) {
	const most = 1000
	micros, known := (*g)[string(text)]
	if known {
		return micros, nil
	}
	if *g == nil || len(*g) == most {
		*g = spelledGaps{}
	}
	micros, err := duration(expr.Text(string(text)))
	if err == nil {
		(*g)[string(text)] = micros
	}
	return micros, err
}

// bindCumulative completes the call to (time, size, step, offset).
func bindCumulative(c *expr.Call) error {
	if len(c.Args) == 3 {
		c.Args = append(c.Args, expr.Int(record.Interval, 0))
	}
	err := bindLengths(c)
	switch {
	case err != nil:
		return err
	case length(c, 3).Abs() >= length(c, 1):
		return errors.New("a cumulative window's offset must be less than its size")
	case length(c, 1)/length(c, 2) > maxOverlap:
		return errTooManyWindows
	}
	return KindOf(c).Check()
}

var errTooManyWindows = fmt.Errorf("each row would be in more than the limit of %d windows", maxOverlap)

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
	switch size, slide := length(c, 1), length(c, 2); {
	case slide > size:
		return errors.New("a window cannot slide by more than its size")
	case length(c, 3).Abs() >= slide:
		return errors.New("a window's offset must be less than its slide")
	case size/slide > maxOverlap:
		return errTooManyWindows
	}
	return KindOf(c).Check()
}

// Windows returns the array of windows that a call of any [Grouping] function but session_window puts a row in, earliest first.
func Windows(c *expr.Call) expr.Expr {
	kind := KindOf(c)
	return &expr.Call{Name: "windows", Args: c.Args, T: record.ArrayOf(c.T), Traits: expr.Total, Kernel: eachRow(func(f *expr.Frame, row int) error {
		t, spans := f.Args[0].Ints[row], f.Out.Children[0]
		switch w := kind.(type) {
		case windows.Disjoint:
			AppendWindow(spans, w.Of(t))
		case windows.Overlapping:
			pane, _ := w.Pane(t)
			for n, last := w.Containing(pane); n <= last; n++ {
				AppendWindow(spans, w.Window(n))
			}
		}
		return endList(f)
	})}
}

// AppendWindow adds a row to a vector of windows.
func AppendWindow(v *record.Vector, span windows.Span) {
	start, end := v.Children[0], v.Children[1]
	start.Ints, end.Ints = append(start.Ints, span.Start), append(end.Ints, span.End)
	v.EndStructs(1)
}

func bindWindowTime(c *expr.Call) error {
	if !isWindow(c.Args[0].Type()) {
		return errors.New("window_time takes the column that window, day_window, cumulative_window or session_window made")
	}
	c.T = c.Args[0].Type().Fields[1].Type
	return nil
}

func windowTime(f *expr.Frame, row int) error { return putInt(f, f.Args[0].Children[1].Ints[row]-1) }
