package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// follower is the driver's state for one topic.
type follower struct {
	*source
	at       progress
	topic    *topic            // as last described
	seen     []sighting        // by partition; nil before the first offer
	flights  map[int32]*flight // by leader
	compacts bool              // the topic's cleanup.policy includes compact, or this user may not read that setting
	reread   []cursor          // where reading had reached before a rewind; nil once checkReread has passed
}

// sighting is what was last seen of a partition.
type sighting struct {
	stable int64     // the records before this offset can be read
	epoch  int32     // the epoch of the leader that answered
	loss   dataLoss  // set if the partition ends before the position
	open   bool      // there are records in or behind an open transaction
	down   time.Time // when its leader last failed to answer; zero if it did answer
}

// resolveBounds turns start and the option End into offsets, unless the position already has them.
func (f *follower) resolveBounds(ctx context.Context, start Bound) error {
	t, err := f.client.topic(ctx, f.at.Topic)
	if err != nil {
		return err
	}
	if t.id.differs(f.at.ID) && !f.config.ContinueOnDataLoss {
		return errRecreated
	}
	latest, err := f.client.offsetsAt(ctx, t, t.partitions(), logEnd)
	if err != nil {
		return err
	}
	if f.at.Next == nil {
		place, _ := start.parse()
		next, err := f.client.resolve(ctx, t, "start", place)
		if err != nil {
			return err
		}
		maps.Copy(latest, next) // a partition with no record as late as the start begins at its end
		f.at = progress{Topic: t.name, ID: t.id, Next: latest, First: maps.Clone(latest)}
		for p := range latest {
			f.at.setEpoch(p, t.epoch(p))
		}
	}
	if err := f.checkRetained(ctx, t); err != nil {
		return err
	}
	if f.at.End != f.config.End {
		var ends map[int32]int64
		if f.config.End != "" {
			ends, err = f.client.resolve(ctx, t, "end", f.end)
			if err != nil {
				return err
			}
		}
		f.at.End, f.at.Ends = f.config.End, ends
	}
	rules, err := f.client.rules(ctx, t.name)
	if passing(err) {
		return err
	}
	f.compacts = err == nil && rules.mayCompact
	f.compacted = f.compacted || f.compacts || err != nil
	return nil
}

// endOf returns the offset at which reading stops, if one is known.
func (f *follower) endOf(partition int32) (end int64, known bool) {
	if f.limits != nil {
		return f.limits[f.at.Topic].Next[partition], true
	}
	end, known = f.at.Ends[partition]
	// A partition that is newer than a fixed end lies wholly beyond it.
	return end, known || f.at.End != "" && !f.end.isTime()
}

func (f *follower) endsBy(partition int32, offset int64) bool {
	end, known := f.endOf(partition)
	return known && end <= offset
}

func (f *follower) unread(partition int32) int64 {
	return f.unreadBefore(partition, f.seen[partition].stable)
}

// unreadBefore counts the offsets that are still to be read, up to a limit.
func (f *follower) unreadBefore(partition int32, limit int64) int64 {
	if end, known := f.endOf(partition); known {
		limit = min(limit, end)
	}
	return max(0, limit-f.at.Next[partition])
}

// describe returns the topic's metadata. With partial, it returns the earlier metadata if no broker answers soon.
func (f *follower) describe(ctx context.Context, partial bool) (*topic, error) {
	soon, cancel := ctx, func() {}
	if partial {
		soon, cancel = context.WithTimeout(ctx, leaderPatience)
	}
	defer cancel()
	t, err := f.client.topic(soon, f.at.Topic)
	if err != nil && soon.Err() != nil && ctx.Err() == nil {
		f.client.disconnect() // so that another broker is asked next time
		return f.topic, nil
	} else if err != nil {
		return nil, err
	}
	f.topic = t
	if t.id.differs(f.at.ID) {
		if err := f.tolerate(errRecreated); err != nil {
			return nil, err
		}
		f.abandonFlights()
		f.at.restart(t.id)
		f.reread = nil
		clear(f.seen)
	}
	return t, nil
}

// look updates f.seen with how far each partition can be read. With partial, it skips a leader that failed a moment ago, and waits
// only briefly for the others. With skipFailed, it goes on without the leaders that fail, unless the source has just this topic and
// all of its leaders fail.
func (f *follower) look(ctx context.Context, partial, skipFailed bool) error {
	t, err := f.describe(ctx, partial)
	if err == nil {
		err = f.checkReread(ctx, t)
	}
	if err != nil {
		return err
	}
	seen := slices.Concat(f.seen, make([]sighting, max(0, len(t.leaders)-len(f.seen))))
	byLeader := map[int32][]int32{}
	for _, p := range t.partitions() {
		if resting := partial && time.Since(seen[p].down) < longestPause; !resting && !f.endsBy(p, f.at.Next[p]) {
			byLeader[t.leaders[p]] = append(byLeader[t.leaders[p]], p)
		}
	}
	for leader, partitions := range byLeader {
		fl := f.flights[leader]
		if fl != nil && (!partial || !slices.EqualFunc(fl.from, partitions, func(c cursor, p int32) bool { return c.partition == p })) {
			fl.cancel()
			fl = nil
		}
		if patience := leaderPatience; fl == nil {
			if !seen[partitions[0]].down.IsZero() {
				patience /= 20
			}
			f.flights[leader] = f.launch(ctx, t, partitions, patience)
		}
	}

	var failure error
	var failed []int32
	answered := false
	for leader, partitions := range byLeader {
		var err error = errSilent
		if fl := f.flights[leader]; fl.wait(ctx, partial) {
			delete(f.flights, leader)
			err = f.takeIn(ctx, fl, seen)
		}
		if err != nil && !passing(err) {
			return err
		}
		answered = answered || err == nil
		if err != nil {
			failure, failed = err, append(failed, partitions...)
		}
	}
	// Other topics may have leaders that do answer.
	if alone := len(f.topics) == 1; failure != nil && (!skipFailed || !answered && alone || ctx.Err() != nil) {
		return failure
	}
	if slices.ContainsFunc(failed, func(p int32) bool { return seen[p].down.IsZero() }) {
		slog.Warn("reading on without some Kafka partitions until their leader is back", "topic", t.name, "partitions", failed, "cause", failure)
	}
	for _, p := range failed {
		seen[p].down = time.Now()
	}
	f.seen = seen
	return nil
}

// takeIn checks a flight's result, and stores it in seen.
func (f *follower) takeIn(ctx context.Context, fl *flight, seen []sighting) error {
	if fl.err != nil {
		return fl.err
	}
	t := fl.topic
	err := f.checkTruncations(fl)
	if err != nil {
		return err
	}
	var grown []int32
	found := make([]sighting, len(fl.answers))
	for i, answer := range fl.answers {
		p := answer.Partition
		found[i], err = f.sight(ctx, t, answer, fl.from[i].offset)
		if err != nil {
			return err
		}
		_, known := f.endOf(p)
		if !known && f.at.End != "" && found[i].stable > seen[p].stable {
			grown = append(grown, p)
		}
	}
	if len(grown) > 0 { // these partitions may now reach the time that End names
		ends, err := f.client.offsetsAt(ctx, t, grown, f.end.millis)
		if err != nil {
			return err
		}
		maps.Copy(ends, f.at.Ends)
		f.at.Ends = ends
	}
	for i, answer := range fl.answers {
		seen[answer.Partition] = found[i]
		if found[i].loss == "" {
			f.at.setEpoch(answer.Partition, found[i].epoch)
		}
	}
	return nil
}

// sight turns the answer to a fetch from an offset into a sighting.
func (f *follower) sight(ctx context.Context, t *topic, answer fetched, offset int64) (sighting, error) {
	p := answer.Partition
	err := fetchError(answer, offset)
	if !is(err, kafkago.OffsetOutOfRange) {
		return sighting{stable: answer.LastStableOffset, epoch: t.epoch(p), open: answer.HighWatermark > answer.LastStableOffset}, err
	}
	nearest, err := f.outOfRange(ctx, t, p, f.at.Next[p])
	loss, lost := errors.AsType[dataLoss](err)
	if lost && nearest < f.at.Next[p] {
		return sighting{stable: nearest, epoch: t.epoch(p), loss: loss}, nil
	}
	if err != nil {
		return sighting{}, err
	}
	f.at.Next[p] = nearest
	return sighting{}, errNoProgress
}

// checkTruncations fails if a flight has found the log truncated before the position. The position then stays, so that every later
// run fails too. If the loss is tolerated, the position moves back, and errNoProgress asks for another look.
func (f *follower) checkTruncations(fl *flight) (err error) {
	for _, asked := range fl.from {
		at := f.at.cursor(asked.partition) // the position may have advanced during the flight
		if at.epoch != asked.epoch {
			return errNoProgress
		}
		kept, loss := f.keptUpTo(at, fl.ends)
		if loss != nil {
			return loss
		}
		if end, replaced := fl.ends[at.partition]; replaced {
			f.at.addHandover(at.partition, handover{at.epoch, end})
		}
		if kept < at.offset {
			f.at.Next[at.partition], err = kept, errNoProgress
		}
	}
	return err
}
