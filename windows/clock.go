package windows

import (
	"cmp"
	"time"
)

// Clock tracks the event time of each partition of a source, by the partition's name. It is stored in checkpoints.
type Clock map[string]Progress

// Progress is how far one partition has come.
type Progress struct {
	Max    int64 `json:"max"`    // the greatest event time read from it, or Beginning
	Active int64 `json:"active"` // when it last had records, or was first seen
	// Timeless is the time since which its records have had no event time, as when a filter removes them
	// all. It is 0 if the last ones had one.
	Timeless int64 `json:"timeless,omitempty"`
}

// Partition is the present state of a source partition.
type Partition struct {
	Name    string
	Offered bool // the next batch reads some of its records
	Pending bool // it has records beyond those, or may have
	Held    bool // the pending records may be older than any that were read
}

// Observe records that a partition had records at the time now, with event times up to latest.
func (c Clock) Observe(partition string, latest, now int64) {
	p, known := c[partition]
	if !known {
		p.Max = Beginning
	}
	p.Max, p.Active, p.Timeless = max(p.Max, latest), now, cmp.Or(p.Timeless, now)
	if latest != Beginning {
		p.Timeless = 0
	}
	c[partition] = p
}

// Patience says how the watermark treats partitions that have no unread records.
type Patience struct {
	// Idle is how long a partition must have had no records before it stops holding the watermark back.
	Idle time.Duration
	// FollowClock lets event time advance with the clock while all partitions are idle. Otherwise it stays
	// at the greatest time that any has reached.
	FollowClock bool
}

// Time returns the event time that all the partitions have reached, and the name of the partition that
// holds it there. If all are idle, it says so and returns no name.
func (c Clock) Time(partitions []Partition, now int64, patience Patience) (t int64, slowest string, idle bool) {
	t = End
	greatest, active := Beginning, Beginning
	for _, partition := range partitions {
		if _, known := c[partition.Name]; !known {
			c[partition.Name] = Progress{Max: Beginning, Active: now}
		}
		p := c[partition.Name]
		greatest, active = max(greatest, p.Max), max(active, p.Active)
		if partition.Held {
			p.Max = Beginning
		}
		if p.counts(partition, now, patience) && p.Max < t {
			t, slowest = p.Max, partition.Name
		}
	}
	switch {
	case t != End:
		return t, slowest, false
	case patience.FollowClock && greatest != Beginning:
		return greatest + now - active, "", true
	default:
		return greatest, "", true
	}
}

// counts reports whether a partition holds the watermark back. A partition whose records have no event times is treated as having no records.
func (p Progress) counts(partition Partition, now int64, patience Patience) bool {
	recent := func(t int64) bool { return now-t < patience.Idle.Microseconds() }
	busy := partition.Offered || recent(p.Active)
	return partition.Pending || busy && (p.Timeless == 0 || recent(p.Timeless))
}

// Slowest returns the least event time among those of the partitions that have had any, or End.
func (c Clock) Slowest(partitions []string) int64 {
	slowest := End
	for _, name := range partitions {
		if p, known := c[name]; known && p.Max != Beginning {
			slowest = min(slowest, p.Max)
		}
	}
	return slowest
}

// Greatest returns the greatest event time of any partition, or Beginning.
func (c Clock) Greatest() int64 {
	greatest := Beginning
	for _, p := range c {
		greatest = max(greatest, p.Max)
	}
	return greatest
}
