package storage

import (
	"cmp"
	"time"
)

// Pace slows down the polling of a store that charges for each request. The wait between polls is a tenth of the
// time since anything new was found, up to Most. A wait of a second or less is skipped.
type Pace struct {
	Most time.Duration // the longest wait between polls; 0 for 30 seconds

	quietSince, looked time.Time
}

// Due reports whether to look at a location now. A local one costs nothing, and is always due.
func (p *Pace) Due(location string) bool {
	now := time.Now()
	if p.quietSince.IsZero() {
		p.quietSince = now
	}
	wait := min(p.looked.Sub(p.quietSince)/10, cmp.Or(p.Most, 30*time.Second))
	if IsS3(location) && wait > time.Second && now.Sub(p.looked) < wait {
		return false
	}
	p.looked = now
	return true
}

// Reset notes that something new was found, so that polling is frequent again.
func (p *Pace) Reset() { p.quietSince = time.Now() }
