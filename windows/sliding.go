package windows

import (
	"errors"
	"time"
)

// Sliding windows all have the same size, and start every Slide. Each slide is one pane, or two if the size is not a multiple of the slide.
type Sliding struct {
	Size, Slide time.Duration
	Offset      time.Duration // a window starts this long after 1970-01-01T00:00:00Z
}

// Check implements Kind.
func (w Sliding) Check() error {
	if w.Size < time.Millisecond || w.Slide < time.Millisecond {
		return errors.New("a sliding window's size and slide must be a millisecond at least")
	}
	return nil
}

func (w Sliding) String() string { return w.Spec().String() }

// start is when window 0 starts. Equal windows get equal numbers, however they are declared.
func (w Sliding) start() int64 { return ((w.Offset%w.Slide + w.Slide) % w.Slide).Microseconds() }

// cut returns how far into each slide a window ends, and how many panes a slide has.
func (w Sliding) cut() (at, panes int64) {
	at = w.Size.Microseconds() % w.Slide.Microseconds()
	return at, 1 + min(at, 1)
}

// Window implements Overlapping.
func (w Sliding) Window(n int64) Span {
	start := w.start() + n*w.Slide.Microseconds()
	return Span{start, start + w.Size.Microseconds()}
}

// EndedBy implements Overlapping.
func (w Sliding) EndedBy(t int64) int64 {
	return Floor(Add(t, -w.Size-time.Duration(w.start())*time.Microsecond), w.Slide.Microseconds())
}

func (w Sliding) closed(t int64) int64 { return w.Window(w.EndedBy(t)).End }

// Pane implements Overlapping.
func (w Sliding) Pane(t int64) (int64, Span) {
	n := Floor(t-w.start(), w.Slide.Microseconds())
	start, next := w.Window(n).Start, w.Window(n+1).Start
	switch cut, _ := w.cut(); {
	case cut == 0:
		return n, Span{start, next}
	case t < start+cut:
		return 2 * n, Span{start, start + cut}
	default:
		return 2*n + 1, Span{start + cut, next}
	}
}

// Panes implements Overlapping.
func (w Sliding) Panes(window int64) (from, to int64) {
	_, each := w.cut()
	return each * window, each*(window+w.Size.Microseconds()/w.Slide.Microseconds()) + each - 1
}

// MostPanes implements Overlapping.
func (w Sliding) MostPanes() int64 {
	_, count := w.Panes(0)
	return count
}

// Containing implements Overlapping.
func (w Sliding) Containing(pane int64) (first, last int64) {
	_, each := w.cut()
	return Floor(pane-w.MostPanes(), each) + 1, Floor(pane, each)
}
