package rebuild

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// revisit returns the checkpoint from which a rewound pipeline continues, marked as rewound. That is the last checkpoint that
// early accepts, in its version from before any edit that followed its batch. A source that was added later gets the position
// at which it first started.
func revisit(ctx context.Context, l *ledger.Ledger, early func(ledger.Summary) bool) (ledger.Summary, *ledger.Checkpoint, error) {
	to, all, err := ledger.Choose(ctx, l.Store, early)
	if err != nil {
		return to, nil, err
	}
	var c, latest *ledger.Checkpoint
	var since []*ledger.Checkpoint
	for _, s := range all {
		if s.Batch < to.Batch {
			continue
		}
		latest, err = ledger.ReadCheckpoint(ctx, l.Store, s.Name)
		if err != nil {
			return to, nil, err
		}
		if c == nil {
			to, c = s, latest
		}
		since = append(since, latest)
		for source, position := range latest.Positions {
			if _, known := c.Positions[source]; !known {
				c.Positions[source] = position
			}
		}
	}
	if !c.Handover.IsRebuild() { // the next run finds out anew what the sinks hold
		c.Handover = nil
	}
	last, err := l.LastBatch(ctx)
	if err != nil {
		return to, nil, err
	}
	// These are computed before c is changed, since c may be the same checkpoint as latest.
	from, builds := pointOfSinks(all[len(all)-1].Name, latest, last), buildsOf(since, last)
	if c.Rewound == nil { // otherwise c comes right after an earlier rewind, which still applies
		c.Rewound = &ledger.Rewind{To: c.Batch}
		if !slices.Contains(ledger.Edits(all), c.Batch) {
			c.Rewound.Unnoted = c.Build
		}
	}
	c.Rewound.PastRebuild = c.Rewound.PastRebuild || c.Handover == nil && slices.ContainsFunc(since, func(later *ledger.Checkpoint) bool {
		return later.Batch > c.Batch && !later.Handover.IsRebuild() && later.Rebuilt != "" && later.Rebuilt != c.Rebuilt
	})
	maps.DeleteFunc(builds, func(_ string, batch int64) bool { return batch <= c.Rewound.To })
	c.Rewound.From, c.Rewound.Builds = from, builds
	c.Reached, err = reach(ctx, l, latest, last)
	mirrorSinks(c, since, last)
	// The sinks' markers never go back, so neither do the batch numbers. One number is skipped, because a driver that was just
	// fenced off may still log a plan under it, which must not run.
	c.Batch, c.Recent, c.Tables, c.RejectedBytes = last+1, latest.Recent, latest.Tables, latest.RejectedBytes
	c.Lookups = nil // the sinks may keep rows of the abandoned batches, whose lookup tables this checkpoint has not seen
	return to, c, err
}

// pointOfSinks returns the point in the pipeline's history whose results the sinks hold, given the latest checkpoint and the
// last planned batch. It is zero while a rebuild's corrections may have reached only some sinks.
func pointOfSinks(name string, latest *ledger.Checkpoint, last int64) ledger.Point {
	switch {
	case latest.Handover.IsRebuild():
		return ledger.Point{}
	case latest.Rewound != nil: // a sink that a batch has reached since that earlier rewind is refused when it is opened
		return latest.Rewound.From
	}
	return ledger.Point{Checkpoint: name, Planned: last}
}

// buildsOf returns the last batch that each build ran, from the first of some checkpoints up to the last plan.
func buildsOf(since []*ledger.Checkpoint, last int64) map[string]int64 {
	builds, latest := map[string]int64{}, since[len(since)-1]
	if latest.Rewound != nil { // the sinks still have the rows of the builds that this earlier rewind abandoned
		maps.Copy(builds, latest.Rewound.Builds)
	}
	for i, c := range since[1:] {
		if c.Batch > since[i].Batch && c.Rewound == nil && c.Handover == nil {
			builds[c.Build] = c.Batch
		}
	}
	if last > latest.Batch {
		builds[latest.Build] = last
	}
	return builds
}

// mirrorSinks gives c the states with the keys that the sinks now hold, so that the next run deletes the keys that it does not
// write. The slice since has c and the checkpoints after it.
func mirrorSinks(c *ledger.Checkpoint, since []*ledger.Checkpoint, last int64) {
	latest, undone := since[len(since)-1], afterUndo(since)
	for id, place := range c.Places {
		if !place.MirrorsSink {
			continue
		}
		held := undone
		if slices.Contains(latest.Appending, place.Sinks[0]) {
			held = latest
		}
		keys, stored := held.State[id]
		if stored {
			c.State[id] = keys
			lacksLastBatches := held == latest && last > latest.Batch
			c.Rewound.Unmirrored = c.Rewound.Unmirrored || lacksLastBatches || latest.Rewound != nil && latest.Rewound.Unmirrored
		}
	}
}

// afterUndo returns the checkpoint with the keys that a sink holds once it is taken back to the first edit or rewind among these.
func afterUndo(since []*ledger.Checkpoint) *ledger.Checkpoint {
	for i, next := range since[1:] {
		switch {
		case next.Build == since[i].Build:
		case next.Rewound != nil && next.Rewound.To >= since[i].Batch: // the checkpoints that it went past are gone
			return next
		default:
			return since[i]
		}
	}
	return since[len(since)-1]
}

// reach returns how far the pipeline has ever read and closed windows, from its latest checkpoint and the readable plans up to
// the batch last.
func reach(ctx context.Context, l *ledger.Ledger, latest *ledger.Checkpoint, last int64) (ledger.Reach, error) {
	r, splits := ledger.Reach{Input: map[string][]ledger.Input{}, Closed: map[string]int64{}}, map[string][]connector.Split{}
	maps.Copy(r.Closed, latest.Reached.Closed)
	note := func(id string, mark operators.Mark) {
		if mark.Closed > cmp.Or(r.Closed[id], windows.Beginning) {
			r.Closed[id] = mark.Closed
		}
	}
	for id := range latest.State {
		note(id, latest.Mark(id))
	}
	for batch := latest.Batch + 1; batch <= last; batch++ {
		p, err := ledger.ReadPlan(ctx, l.Store, batch)
		if ledger.Unreadable(err) {
			continue
		} else if err != nil {
			return r, err
		}
		for source, more := range p.Splits {
			splits[source] = append(splits[source], more...)
		}
		for id, marks := range p.Marks {
			note(id, marks.After)
		}
	}
	for source, position := range latest.Positions {
		r.Input[source] = append(slices.Clip(latest.Reached.Input[source]), ledger.Input{Position: position, Splits: splits[source]})
	}
	return r, nil
}
