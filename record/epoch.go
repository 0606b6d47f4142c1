package record

import (
	"errors"

	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/record/decimal"
)

// EpochUnit is what a number in a timestamp field counts since 1970.
type EpochUnit uint8

// The units.
const (
	// EpochAuto takes the one unit, if any, that puts the time between March 1973
	// and the year 2286: a number of 9 or 10 digits is seconds, 12 or 13
	// milliseconds, 15 or 16 microseconds and 18 or 19 nanoseconds. It refuses all
	// others but 0, and so a date written as 20260131 or 20260131235959.
	EpochAuto EpochUnit = iota
	EpochSeconds
	EpochMillis
	EpochMicros
	EpochNanos
)

var errEpoch = errors.New("its unit is unclear; set the option epoch to 'seconds', 'millis', 'micros' or 'nanos'")

// Usual is the fast path for a whole number n that was written with the given count of digits and no
// leading zero. It accepts only seconds and milliseconds between 2001 and 2286.
func (u EpochUnit) Usual(n int64, digits int) (micros int64, ok bool) {
	if digits == 13 {
		return n * 1000, u == EpochAuto || u == EpochMillis
	}
	return n * microsPerSecond, digits == 10 && u <= EpochSeconds
}

func (u EpochUnit) parse(text []byte) (int64, error) {
	n, digits := leadingNumber(text)
	if micros, ok := u.Usual(n, digits); ok && digits == len(text) && text[0] != '0' {
		return micros, nil
	}
	const scale = 9 // enough places that rounding here cannot change the microseconds
	x, err := decimal.Parse(text, scale)
	if errors.Is(err, decimal.ErrSyntax) {
		return 0, errSyntax
	} else if err != nil {
		return 0, errRange
	}
	if u == EpochAuto && !x.IsZero() {
		for unit := EpochSeconds; unit <= EpochNanos; unit++ {
			if most := scale + 7 + 3*int(unit); x.Sign() > 0 && x.Fits(most) && !x.Fits(most-2) {
				u = unit
			}
		}
		// Twelve digits that begin with 19 or 20 are more likely 202601312359 than a day in 1976.
		if u == EpochAuto || digits == 12 && 19e10 <= n && n < 21e10 {
			return 0, errEpoch
		}
	}
	micros, ok := x.Truncate(scale + 3*(int(u)-int(EpochMicros))).Int64()
	if !ok || micros < calendar.DaysFromCivil(0, 1, 1)*microsPerDay || micros >= calendar.DaysFromCivil(10000, 1, 1)*microsPerDay {
		return 0, errRange
	}
	return micros, nil
}
