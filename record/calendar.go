package record

// DaysFromCivil returns the days from 1970-01-01 to a day of the Gregorian calendar.
func DaysFromCivil(year, month, day int) int64 {
	// Years are counted from March, which puts the leap day last, and from far
	// enough back that all division is unsigned.
	y, m := uint64(year+shiftYears), uint64(month)
	if m <= 2 {
		y, m = y-1, m+12
	}
	return int64(y*365+y/4-y/100+y/400+(153*m-457)/5) + int64(day) - 1 - shiftDays
}

// CivilFromDays is the inverse of DaysFromCivil.
func CivilFromDays(days int64) (year, month, day int) {
	quarters := 4*uint64(days+shiftDays) + 3
	century, inCentury := quarters/daysPer400Years, quarters%daysPer400Years|3
	inYear := inCentury % 1461 / 4
	m := (5*inYear + 461) / 153
	year, day = int(100*century+inCentury/1461)-shiftYears, int(inYear-(153*m-457)/5)+1
	if m > 12 {
		return year + 1, int(m) - 12, day
	}
	return year, int(m), day
}

const (
	daysPer400Years = 146097
	shiftYears      = 400 * 20000
	shiftDays       = daysPer400Years*20000 + 719468 // 0000-03-01 is 719,468 days before 1970
)
