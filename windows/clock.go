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

// Time returns the least event time that the partitions have all reached. One that
// is fully read and has been quiet for idle does not count; if all are, their
// greatest time stands.
func (c Clock) Time(partitions []Partition, now int64, idle time.Duration) int64 {
	least, greatest := End, Beginning
	for _, partition := range partitions {
		if _, known := c[partition.Name]; !known {
			c.Observe(partition.Name, Beginning, now)
		}
		p := c[partition.Name]
		greatest = max(greatest, p.Max)
		if partition.Held {
			least = Beginning
		} else if partition.Pending || now-p.Active < idle.Microseconds() {
			least = min(least, p.Max)
		}
	}
	return min(least, greatest)
}

// Ahead returns those of the partitions that are more than lead past the slowest.
// Reading them would only open windows that cannot close yet.
func (c Clock) Ahead(partitions []string, lead time.Duration) map[string]bool {
	slowest := End
	for _, name := range partitions {
		if t := c[name].Max; t != Beginning {
			slowest = min(slowest, t)
		}
	}
	ahead := map[string]bool{}
	for _, name := range partitions {
		if t := c[name].Max; t > slowest && t-slowest > lead.Microseconds() {
			ahead[name] = true
		}
	}
	return ahead
}
