package kafka

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

// Bound is a position in each partition of a topic, written as in the SQL options start and end.
type Bound string

// The two ends of a topic, as they are when a pipeline first starts.
const (
	Earliest Bound = "earliest"
	Latest   Bound = "latest"
)

// At is the first record of each partition whose Kafka timestamp is t or later.
func At(t time.Time) Bound { return Bound(t.UTC().Format(time.RFC3339Nano)) }

// Offsets gives an offset for every partition, from partition 0 up.
func Offsets(offsets ...int64) Bound {
	parts := make([]string, len(offsets))
	for p, offset := range offsets {
		parts[p] = fmt.Sprintf("%d:%d", p, offset)
	}
	return Bound(strings.Join(parts, ","))
}

// parsedBound holds the offsets of a Bound that gives them, and otherwise a timestamp for ListOffsets.
type parsedBound struct {
	offsets map[int32]int64
	millis  int64
}

func (p parsedBound) isTime() bool { return p.offsets == nil && p.millis >= 0 }

func (b Bound) parse() (parsedBound, error) {
	switch b {
	case "", Earliest:
		return parsedBound{millis: logStart}, nil
	case Latest:
		return parsedBound{millis: logEnd}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(string(b), " ", "T", 1)); err == nil {
			return parsedBound{millis: max(0, t.Add(time.Millisecond-1).UnixMilli())}, nil
		}
	}
	offsets := map[int32]int64{}
	for pair := range strings.SplitSeq(string(b), ",") {
		before, after, _ := strings.Cut(strings.TrimSpace(pair), ":")
		partition, err1 := strconv.ParseUint(before, 10, 31)
		offset, err2 := strconv.ParseUint(after, 10, 63)
		if _, twice := offsets[int32(partition)]; twice || err1 != nil || err2 != nil {
			return parsedBound{}, fmt.Errorf("a time such as '2026-01-31T09:00:00Z', or each partition's offset as in '0:120,1:87', not %q", b)
		}
		offsets[int32(partition)] = int64(offset)
	}
	return parsedBound{offsets: offsets}, nil
}

// resolve returns the offsets that a bound stands for. For a time, it leaves out the partitions that have no record that late.
func (c *client) resolve(ctx context.Context, t *topic, option string, at parsedBound) (map[int32]int64, error) {
	if at.offsets == nil {
		return c.offsetsAt(ctx, t, t.partitions(), at.millis)
	}
	for _, p := range t.partitions() {
		if _, given := at.offsets[p]; !given || len(at.offsets) != len(t.leaders) {
			return nil, optionError(option, "must give one offset for each of the partitions 0 to %d", len(t.leaders)-1)
		}
	}
	return maps.Clone(at.offsets), nil
}
