package function

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/windows"
)

// windowType is the type of a window of time.
var windowType = record.StructOf(record.Schema{{Name: "start", Type: timestamp}, {Name: "end", Type: timestamp}})

// maxOverlap is the most windows that one row may belong to.
const maxOverlap = 10_000

// KindOf returns the windows that a call of a [Grouping] function makes.
func KindOf(c *expr.Call) windows.Kind {
	switch c.Name {
	case "session_window":
		return windows.Sessions{Gap: length(c, 1)}
	case "day_window":
		zone, _ := loadZone(string(c.Args[1].(*expr.Literal).Value.Bytes(0))) // bindDays has tried it
		return windows.Days{Zone: zone}
	}
	size, slide, offset := length(c, 1), length(c, 2), length(c, 3)
	if offset = (offset + slide) % slide; size == slide {
		return windows.Tumbling{Size: size, Offset: offset}
	}
	return windows.Sliding{Size: size, Slide: slide, Offset: offset}
}

func length(c *expr.Call, arg int) time.Duration {
	return time.Duration(c.Args[arg].(*expr.Literal).Value.Ints[0]) * time.Microsecond
}

// bindTime makes the first argument a timestamp.
func bindTime(c *expr.Call) error {
	if c.T = windowType; c.Args[0].Type().Equal(windowType) {
		c.Args[0] = Must("window_time", c.Args[0])
	}
	if t := c.Args[0].Type(); !isTime(t) && t.Kind != record.String {
		return fmt.Errorf("%s takes a TIMESTAMP, not %s; timestamp_millis and timestamp_seconds make one of a number", c.Name, t)
	}
	return coerceAll(c.Args[:1], timestamp)
}

func bindDays(c *expr.Call) error {
	zone, err := constant(c, 1)
	if err != nil {
		return err
	}
	if _, err := loadZone(string(zone.Value.Bytes(0))); err != nil {
		return err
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
		if limit := int64(math.MaxInt64 / 1000); micros > limit || micros < -limit || micros <= 0 && i < 2 {
			return errors.New("a window's lengths must be above zero and below 292 years")
		}
		c.Args[1+i] = expr.Int(record.Interval, micros)
	}
	return bindTime(c)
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
	switch size, slide := length(c, 1), length(c, 2); {
	case slide > size:
		return errors.New("a window cannot slide by more than its size")
	case length(c, 3).Abs() >= slide:
		return errors.New("a window's offset must be less than its slide")
	case size/slide > maxOverlap:
		return fmt.Errorf("each row would be in more than the limit of %d windows", maxOverlap)
	}
	return KindOf(c).Check()
}

// Windows returns the array of windows that a call of window or day_window puts a row in, earliest first.
func Windows(c *expr.Call) expr.Expr {
	kind := KindOf(c)
	return &expr.Call{Name: "windows", Args: c.Args, T: record.ArrayOf(windowType), Traits: expr.Total, Kernel: eachRow(func(f *expr.Frame, row int) error {
		t, spans := f.Args[0].Ints[row], f.Out.Children[0]
		switch w := kind.(type) {
		case windows.Disjoint:
			AppendWindow(spans, w.Of(t))
		case windows.Sliding:
			pane, _ := w.Pane(t)
			for n, last := w.Containing(pane); n <= last; n++ {
				AppendWindow(spans, w.Window(n))
			}
		}
		return endList(f)
	})}
}

// AppendWindow adds a row to a vector of windowType.
func AppendWindow(v *record.Vector, span windows.Span) {
	start, end := v.Children[0], v.Children[1]
	start.Ints, end.Ints = append(start.Ints, span.Start), append(end.Ints, span.End)
	v.EndStructs(1)
}

func bindWindowTime(c *expr.Call) error {
	if !c.Args[0].Type().Equal(windowType) {
		return errors.New("window_time takes the column that window, day_window or session_window made")
	}
	return nil
}

func windowTime(f *expr.Frame, row int) error { return putInt(f, f.Args[0].Children[1].Ints[row]-1) }
