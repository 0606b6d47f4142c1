package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // a static binary may run where there are no zone files
)

// shortZones are the three-letter names that Java gives to zones.
var shortZones = map[string]string{
	"ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires", "ART": "Africa/Cairo",
	"AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka", "CAT": "Africa/Harare", "CNT": "America/St_Johns",
	"CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", //nolint:misspell // the name of a zone
	"IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan",
	"NST": "Pacific/Auckland", "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
	"PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh", "UT": "UTC", "Z": "UTC",
}

var (
	zoneOffset = regexp.MustCompile(`^(?:UTC|GMT|UT)?([+-])(\d\d?)(?::([0-5]?\d)(?::([0-5]\d))?|([0-5]\d)([0-5]\d)?)?$`)
	zoneRegion = regexp.MustCompile(`^[A-Za-z][\w+-]*(/[\w+-]+)*$`)
	// regions caches the loaded zones, since each row may name a zone and loading one reads a file.
	regions sync.Map
)

const maxOffsetSeconds = 18 * 3600

// LoadZone returns the zone that a region such as Europe/Berlin, or an offset such as +01:00, names.
func LoadZone(name string) (*time.Location, error) {
	if zone, ok := regions.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if m := zoneOffset.FindStringSubmatch(name); m != nil {
		minutes, seconds := cmp.Or(m[3]+m[5], "0"), cmp.Or(m[4]+m[6], "0")
		offset, err := time.ParseDuration(m[1] + m[2] + "h" + minutes + "m" + seconds + "s")
		if err == nil && offset.Abs() <= maxOffsetSeconds*time.Second {
			return time.FixedZone(name, int(offset/time.Second)), nil
		}
	}
	// "Local" would differ from one worker to the next.
	if zoneRegion.MatchString(name) && name != "Local" {
		if zone, err := time.LoadLocation(cmp.Or(shortZones[name], name)); err == nil {
			regions.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %.64q; write it as 'Europe/Berlin' or '+01:00'", name)
}

func offsetAt(zone *time.Location, micros int64) int64 {
	_, seconds := time.UnixMicro(micros).In(zone).Zone()
	return int64(seconds) * microsPerSecond
}

// ClockIn returns what the clocks of a zone show at an instant.
func ClockIn(zone *time.Location, instant int64) (int64, bool) {
	return shift(instant, offsetAt(zone, instant))
}

// InstantIn is the inverse of ClockIn. A time that is skipped or repeated takes the offset from before the change.
func InstantIn(zone *time.Location, clock int64) (int64, bool) {
	before, after := offsetAt(zone, clock-microsPerDay), offsetAt(zone, clock+microsPerDay)
	if offsetAt(zone, clock-before) != before && offsetAt(zone, clock-after) == after {
		return shift(clock, -after)
	}
	return shift(clock, -before)
}
