package windows

import (
	"errors"
	"time"
)

// Cumulative windows grow. Time is cut into periods of Size, and each period has a window from its start to the end of
// each Step. Each step is a pane, and has the same number as the window that ends with it.
type Cumulative struct {
	Size, Step time.Duration
	Offset     time.Duration // a period starts this long after 1970-01-01T00:00:00Z
}

// Check implements Kind.
func (w Cumulative) Check() error {
	if w.Step < time.Millisecond || w.Step%time.Microsecond != 0 || w.Size < w.Step || w.Size%w.Step != 0 {
		return errors.New("a cumulative window's step must be a millisecond at least, and its size a whole number of steps")
	}
	return nil
}

func (w Cumulative) String() string { return w.Spec().String() }

// Spec implements Kind.
func (w Cumulative) Spec() Spec {
	return Spec{Type: "cumulative", Size: w.Size, Slide: w.Step, Offset: (w.Offset%w.Size + w.Size) % w.Size}
}

// start returns when a pane starts.
func (w Cumulative) start(pane int64) int64 {
	return w.Spec().Offset.Microseconds() + pane*w.Step.Microseconds()
}

// MostPanes implements Overlapping.
func (w Cumulative) MostPanes() int64 { return int64(w.Size / w.Step) }

// Window implements Overlapping.
func (w Cumulative) Window(n int64) Span {
	from, to := w.Panes(n)
	return Span{w.start(from), w.start(to)}
}

// EndedBy implements Overlapping.
func (w Cumulative) EndedBy(t int64) int64 {
	return Floor(Add(t, -w.Spec().Offset), w.Step.Microseconds()) - 1
}

func (w Cumulative) closed(t int64) int64 { return w.Window(w.EndedBy(t)).End }

// Pane implements Overlapping.
func (w Cumulative) Pane(t int64) (int64, Span) {
	pane := w.EndedBy(t) + 1
	return pane, Span{w.start(pane), w.start(pane + 1)}
}

// Panes implements Overlapping.
func (w Cumulative) Panes(window int64) (from, to int64) {
	return Floor(window, w.MostPanes()) * w.MostPanes(), window + 1
}

// Containing implements Overlapping.
func (w Cumulative) Containing(pane int64) (first, last int64) {
	from, _ := w.Panes(pane)
	return pane, from + w.MostPanes() - 1
}
