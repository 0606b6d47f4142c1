package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// Wait says how far an operator has come in event time, and what holds it there.
type Wait struct {
	Operator string
	// Watermark is windows.Beginning until every partition that counts has had a record.
	Watermark int64
	// Next is the end of the first open window that has rows, or operators.Never if no window has rows. It is windows.Beginning
	// if the end is not known yet, or if the operator has no fixed windows.
	Next int64
	// Delay is how far the watermark stays behind the event time.
	Delay time.Duration
	// Source and Partition hold the watermark back, unless all of the operator's input is Idle.
	Source, Partition string
	Idle              bool
	// ByClock says that the watermark follows the clock, and not the source's event times.
	ByClock bool
	// FollowClock is as in Options.
	FollowClock bool
}

func (w Wait) String() string {
	text := "the watermark is at " + windows.Text(w.Watermark)
	if delay := w.Delay.Round(time.Millisecond); delay > 0 && w.Watermark != windows.Beginning {
		text += fmt.Sprintf(", after a delay of %v", delay)
	}
	switch {
	case w.Next == operators.Never:
		text = "no open window has rows, and " + text
	case w.Next != windows.Beginning && w.Delay > 0:
		closes := windows.Add(w.Next, w.Delay)
		text = fmt.Sprintf("the next window with rows ends at %s and closes at event time %s; %s", windows.Text(w.Next), windows.Text(closes), text)
	case w.Next != windows.Beginning:
		text = fmt.Sprintf("the next window with rows closes at %s, and %s", windows.Text(w.Next), text)
	}
	switch {
	case w.ByClock:
		return text + "; it follows the clock"
	case w.Idle && w.FollowClock:
		return fmt.Sprintf("%s; all of %s is quiet, so time passes with the clock", text, w.Source)
	case w.Idle && w.Next == operators.Never:
		return fmt.Sprintf("%s; all of %s is quiet", text, w.Source)
	case w.Idle:
		return fmt.Sprintf("%s; all of %s is quiet, and --follow-clock would let time pass", text, w.Source)
	case w.Watermark == windows.Beginning:
		return fmt.Sprintf("%s; partition %s of %s has given no event time yet, or has unread files", text, w.Partition, w.Source)
	default:
		return fmt.Sprintf("%s; partition %s of %s is the slowest", text, w.Partition, w.Source)
	}
}

// mark puts each operator's watermark and clock into the plan. It reports whether a window closes or a timer is due.
func (pl *planner) mark(p *ledger.Plan, offers map[string]connector.Offer) (due bool) {
	var waits []Wait
	for i, w := range pl.watermarks(offers, p.Drain) {
		op := pl.operators[i]
		marks := op.advance(pl.progress.Mark(op.id), w.Watermark, p)
		pl.steerJoin(i, &marks.After, offers)
		p.Marks[op.id] = marks
		due = due || marks.After.Closed > marks.Before.Closed || op.openFrom(marks.After) > op.openFrom(marks.Before)
		if w.Source != "" {
			if next, known := pl.due[op.name]; known && next > marks.After.Closed {
				w.Next = next
			}
			waits = append(waits, w)
		}
	}
	pl.noteWaits(waits, due)
	return due || pl.progress.Alarm <= p.Time && !pl.progress.Drained
}

// watermarks returns the watermark of each operator.
func (pl *planner) watermarks(offers map[string]connector.Offer, drain bool) []Wait {
	waits := make([]Wait, len(pl.operators))
	for i, op := range pl.operators {
		waits[i] = Wait{Watermark: windows.End}
		if op.Closed != nil && !drain {
			waits[i] = pl.slowest(op.input.clocks, offers)
		}
		waits[i].Operator, waits[i].Next, waits[i].FollowClock = op.name, windows.Beginning, pl.options.FollowClock
	}
	if !drain {
		pl.steer(waits, offers)
	}
	// An operator's watermark may have advanced without an idle source. The operators between that source and this operator
	// must keep up, or the rows that they hold would arrive late. Operators come after their inputs, so this goes backwards.
	for i, op := range slices.Backward(pl.operators) {
		for j, earlier := range pl.operators[:i] {
			if op.Closed != nil && earlier.Closed != nil && slices.Contains(op.input.holders, earlier) {
				waits[j].Watermark = max(waits[j].Watermark, windows.Add(waits[i].Watermark, earlier.Lag))
			}
		}
	}
	return waits
}

// slowest returns the least watermark among an operator's sources that are not idle, or the greatest if all are idle. The
// partitions of one source follow the same rule.
func (pl *planner) slowest(clocks []lagged, offers map[string]connector.Offer) Wait {
	// If a source reaches the operator by several paths, the path with the lowest watermark counts.
	sources := map[*namedSource]Wait{}
	for _, c := range clocks {
		t, partition, idle := pl.watermark(c, offers[c.source.name])
		if w, known := sources[c.source]; !known || t < w.Watermark {
			sources[c.source] = Wait{Watermark: t, Delay: c.delay(), Source: c.source.name, Partition: partition, Idle: idle, ByClock: c.byClock}
		}
	}
	w := Wait{Watermark: windows.End}
	for i, c := range clocks {
		other := sources[c.source]
		switch {
		case i == 0, w.Idle && !other.Idle:
			w = other
		case w.Idle && other.Watermark > w.Watermark, !w.Idle && !other.Idle && other.Watermark < w.Watermark:
			w = other
		}
	}
	return w
}

// watermark returns a reader's watermark, from the event times in the finished batches and from which partitions have more
// input. A partition counts as quiet only up to the time at which the source last looked for input.
func (pl *planner) watermark(c lagged, offer connector.Offer) (t int64, slowest string, idle bool) {
	if c.byClock {
		return windows.Add(pl.now, -c.delay()), "", false
	}
	offered := map[string]bool{}
	for _, s := range offer.Splits {
		offered[s.Partition] = true
	}
	partitions := make([]windows.Partition, len(offer.Partitions))
	for i, p := range offer.Partitions {
		unordered := p.Unordered || c.eventTime.Unordered
		partitions[i] = windows.Partition{Name: p.Name, Offered: offered[p.Name], Pending: p.Backlog || p.Blocked, Held: unordered && p.Backlog}
	}
	patience := windows.Patience{Idle: pl.options.Idle, FollowClock: pl.options.FollowClock}
	t, slowest, idle = pl.progress.Clock(c.clock()).Time(partitions, pl.looked, patience)
	if least := pl.options.LeastWatermark; !least.IsZero() {
		t = max(t, windows.Add(least.UnixMicro(), c.eventTime.Delay))
	}
	return windows.Add(t, -c.delay()), slowest, idle
}

func (c lagged) delay() time.Duration {
	if c.byClock {
		return c.lag
	}
	return c.eventTime.Delay + c.lag
}

// stallNotice is how long the watermarks may stand still before the log says why.
const stallNotice = time.Minute

func (pl *planner) noteWaits(waits []Wait, closing bool) {
	pl.waits = waits
	if now := pl.options.Now(); closing || pl.lastClosing.IsZero() {
		pl.lastClosing = now
	} else if now.Sub(pl.lastClosing) >= stallNotice && !slices.Equal(waits, pl.logged) {
		pl.lastClosing, pl.logged = now, waits
		for _, w := range waits {
			pl.options.Log.Info("waiting", "operator", w.Operator, "status", w.String())
		}
	}
}

// logOpenWindows tells the user of a run that has caught up why some results are missing.
func (pl *planner) logOpenWindows() {
	for _, w := range pl.waits {
		pl.options.Log.Info("later windows stay open until more input comes, or --drain closes them",
			"operator", w.Operator, "watermark", windows.Text(w.Watermark))
	}
}
