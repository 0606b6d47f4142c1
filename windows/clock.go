package windows

import "time"

// Clock follows event time in each partition of a source, by name. It is stored
// in checkpoints.
type Clock map[string]Progress

// Progress is how far one partition has come.
type Progress struct {
	Max    int64 `json:"max"`    // the greatest event time read from it, or Beginning
	Active int64 `json:"active"` // when it last had records, or was first seen
}

// Partition is the present state of a source partition.
type Partition struct {
	Name    string
	Pending bool // it has records that are not yet read, or may have
	Held    bool // these may be older than any that were read
}

// Observe records that a partition had records at the time now, with event times up to latest.
func (c Clock) Observe(partition string, latest, now int64) {
	if p, known := c[partition]; known {
		latest = max(latest, p.Max)
	}
	c[partition] = Progress{latest, now}
}

// Patience says what to do about partitions that are fully read.
type Patience struct {
	// Idle is how long one must have been quiet to stop holding the others back.
	Idle time.Duration
	// FollowClock lets event time pass with the clock while all of them are idle.
	// Otherwise their greatest time stands.
	FollowClock bool
}

// Time returns the least event time that the partitions have all reached, and the one
// that holds it there, unless all are idle.
func (c Clock) Time(partitions []Partition, now int64, patience Patience) (t int64, slowest string, idle bool) {
	t = End
	greatest, active := Beginning, Beginning
	for _, partition := range partitions {
		if _, known := c[partition.Name]; !known {
			c.Observe(partition.Name, Beginning, now)
		}
		p := c[partition.Name]
		if greatest, active = max(greatest, p.Max), max(active, p.Active); partition.Held {
			p.Max = Beginning
		}
		if counts := partition.Pending || now-p.Active < patience.Idle.Microseconds(); counts && p.Max < t {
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
