package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Wait says how far an operator has come in event time, and what holds it there.
type Wait struct {
	Operator string
	// Watermark is windows.Beginning until every partition that counts has had a record.
	Watermark int64
	// Next is the watermark that closes the next window, or windows.Beginning if that is
	// not known yet or the operator has no fixed windows.
	Next int64
	// Source and Partition hold the watermark back. Partition is empty if all are idle.
	Source, Partition string
}

func (w Wait) String() string {
	text := "the watermark is at " + windows.Text(w.Watermark)
	if w.Next != windows.Beginning {
		text = fmt.Sprintf("the next window closes at %s, and %s", windows.Text(w.Next), text)
	}
	switch {
	case w.Partition == "":
		return fmt.Sprintf("%s; all of %s is quiet, and --follow-clock would let time pass", text, w.Source)
	case w.Watermark == windows.Beginning:
		return fmt.Sprintf("%s; partition %s of %s has given no event time yet, or has unread files", text, w.Partition, w.Source)
	default:
		return fmt.Sprintf("%s; partition %s of %s is the slowest", text, w.Partition, w.Source)
	}
}

// mark places a batch in time for each operator, and reports whether that gives any of
// them work.
func (l *loop) mark(p *ledger.Plan, offers map[string]connector.Offer) (due bool) {
	var waits []Wait
	for _, op := range l.operators {
		w := Wait{Operator: op.id, Watermark: windows.End, Next: windows.Beginning}
		for i := 0; i < len(op.input.clocks) && op.Closed != nil && !p.Drain; i++ {
			c := op.input.clocks[i]
			if t, partition := l.watermark(c, offers[c.source.name]); t < w.Watermark {
				w.Watermark, w.Source, w.Partition = t, c.source.name, partition
			}
		}
		marks := op.advance(l.progress.Mark(op.id), w.Watermark, p)
		p.Marks[op.id], due = marks, due || marks.After.Closed > marks.Before.Closed
		if w.Source != "" {
			w.Next = op.next(marks.After.Closed)
			waits = append(waits, w)
		}
	}
	l.tell(offers, waits)
	l.noteWaits(waits, due)
	return due || l.progress.Alarm <= p.Time && !l.progress.Drained
}

// next searches for the least watermark that closes more than this one has.
func (op *operator) next(closed int64) int64 {
	if closed == windows.Beginning || closed == windows.End || op.Closed(closed+1) > closed {
		return windows.Beginning
	}
	step := int64(1)
	for op.Closed(closed+step) <= closed {
		step *= 2
	}
	t := op.Closed(closed + step)
	for op.Closed(t-1) > closed {
		t = op.Closed(t - 1)
	}
	return t
}

// watermark follows from the batches that are done, and from which partitions have more. One
// is quiet only up to when the source last looked.
func (l *loop) watermark(c lagged, offer connector.Offer) (t int64, slowest string) {
	offered := map[string]bool{}
	for _, s := range offer.Splits {
		offered[s.Partition] = true
	}
	partitions := make([]windows.Partition, len(offer.Partitions))
	for i, p := range offer.Partitions {
		partitions[i] = windows.Partition{Name: p.Name, Pending: offered[p.Name] || p.Backlog || p.Blocked, Held: p.Unordered && p.Backlog}
	}
	t, slowest = l.progress.Clock(c.clock()).Time(partitions, l.looked, windows.Patience{Idle: l.options.Idle, FollowClock: l.options.FollowClock})
	return windows.Add(t, -c.eventTime.Delay-c.lag), slowest
}

// stallNotice is how long nothing may close before the log says why.
const stallNotice = time.Minute

func (l *loop) noteWaits(waits []Wait, closing bool) {
	l.waits = waits
	if now := l.options.Now(); closing || l.lastClosing.IsZero() {
		l.lastClosing = now
	} else if now.Sub(l.lastClosing) >= stallNotice && !slices.Equal(waits, l.logged) {
		l.lastClosing, l.logged = now, waits
		for _, w := range waits {
			l.options.Log.Info("waiting", "operator", w.Operator, "status", w.String())
		}
	}
}

// logOpenWindows tells the user of a run that has caught up why some results are missing.
func (l *loop) logOpenWindows() {
	for _, w := range l.waits {
		l.options.Log.Info("later windows stay open until more input comes, or --drain closes them",
			"operator", w.Operator, "watermark", windows.Text(w.Watermark))
	}
}
