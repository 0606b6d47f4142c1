package function

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/sql/internal/expr"
)

// This file moves dates and timestamps, and measures the time between them.

// addMonths stops at the end of a month that is too short.
func addMonths(days, months int64) (int64, bool) {
	y, m, d := calendar.CivilFromDays(days)
	total := int64(y)*12 + int64(m-1) + months
	y, m = int(floorDiv(total, 12)), int(floorMod(total, 12))+1
	return min(calendar.DaysFromCivil(y, m, d), calendar.DaysFromCivil(y, m+1, 1)-1), -calendar.FarthestYear < y && y < calendar.FarthestYear
}

func addMonthsToTimestamp(micros, months int64) (int64, bool) {
	days, inRange := addMonths(floorDiv(micros, microsPerDay), months)
	micros, fits := calendar.TimeAt(days, floorMod(micros, microsPerDay))
	return micros, inRange && fits
}

func daysBetween(a, b int64) (int64, bool) { return multiplyInts(a-b, microsPerDay) }

var dayInterval = record.IntervalOf(record.Day, record.Day)

// bindDateAndText subtracts a date and a string as two dates.
func bindDateAndText(c *expr.Call) error {
	c.T, c.Kernel = dayInterval, intKernel(func(a, b int64) (int64, bool) {
		return daysBetween(floorDiv(a, microsPerDay), floorDiv(b, microsPerDay))
	}, false)
	return coerceAll(c.Args, timestamp)
}

// shiftDate adds an interval to a date. The result is a date if the interval is an INTERVAL DAY, or a constant of whole days.
func shiftDate(args []expr.Expr) (expr.Expr, error) {
	if micros, err := duration(args[1]); err == nil && micros%microsPerDay == 0 && !expr.IsSecret(args[1]) {
		return Apply("date_add", args[0], expr.Int(record.Int, micros/microsPerDay))
	}
	if args[1].Type().Equal(dayInterval) && !expr.IsSecret(args[1]) {
		return Apply("date_add", args[0], Must("int", args[1]))
	}
	start, err := Coerce(args[0], timestamp)
	if err != nil {
		return nil, err
	}
	return Apply("+", start, args[1])
}

func addNegated(args []expr.Expr) (expr.Expr, error) {
	return Apply("+", args[0], Must("negative", args[1]))
}

// A timeStep is a unit of timestampadd and timestampdiff: some months, or else some microseconds.
type timeStep struct{ months, micros int64 }

var timeSteps = map[string]timeStep{
	"year": {months: 12}, "quarter": {months: 3}, "month": {months: 1}, "week": {micros: 7 * microsPerDay},
	"day": {micros: microsPerDay}, "dayofyear": {micros: microsPerDay}, "hour": {micros: microsPerHour}, "minute": {micros: microsPerMinute},
	"second": {micros: microsPerSecond}, "millisecond": {micros: 1000}, "microsecond": {micros: 1},
}

func timeStepNamed(name string) (timeStep, error) { return unitIn(timeSteps, name) }

func bindAddSteps(c *expr.Call) error {
	c.T = c.Args[2].Type()
	return compiling(0, timeStepNamed, func(step timeStep, f *expr.Frame, row int) error {
		add := addInts
		if step.months > 0 {
			add = addMonthsToTimestamp
		}
		length, multiplied := multiplyInts(f.Args[1].Ints[row], step.months+step.micros)
		micros, added := add(f.Args[2].Ints[row], length)
		return putChecked(f, micros, multiplied && added)
	})(c)
}

func countSteps(step timeStep, f *expr.Frame, row int) error {
	from, to := f.Args[1].Ints[row], f.Args[2].Ints[row]
	if step.months == 0 {
		micros, fits := subtractInts(to, from)
		return putChecked(f, micros/step.micros, fits)
	}
	// As in Java, the whole days are counted first, and then the whole months in those.
	fromDay := floorDiv(from, microsPerDay)
	days := floorDiv(to, microsPerDay) - fromDay
	days = wholeUnits(days, floorMod(from, microsPerDay), floorMod(to, microsPerDay))
	fromYear, fromMonth, fromRest := calendar.CivilFromDays(fromDay)
	toYear, toMonth, toRest := calendar.CivilFromDays(fromDay + days)
	months := wholeUnits(int64(toYear-fromYear)*12+int64(toMonth-fromMonth), int64(fromRest), int64(toRest))
	return putInt(f, months/step.months)
}

// wholeUnits takes an incomplete last unit off the count n. from and to say how far into their units the two ends are.
func wholeUnits(n, from, to int64) int64 {
	return n + bit(n < 0 && to > from) - bit(n > 0 && to < from)
}

// splitMonth returns the number of a timestamp's month, and the microseconds since that began.
func splitMonth(micros int64) (month, rest int64) {
	y, m, d := calendar.CivilFromDays(floorDiv(micros, microsPerDay))
	return int64(y)*12 + int64(m), int64(d-1)*microsPerDay + floorMod(micros, microsPerDay)
}

func monthsBetween(f *expr.Frame, row int) error {
	to, from := f.Args[0].Ints[row], f.Args[1].Ints[row]
	toMonth, toRest := splitMonth(to)
	fromMonth, fromRest := splitMonth(from)
	endsMonth := func(micros int64) bool { return dayOf(floorDiv(micros, microsPerDay)+1) == 1 }
	months := float64(toMonth - fromMonth)
	if toRest/microsPerDay != fromRest/microsPerDay && (!endsMonth(to) || !endsMonth(from)) {
		months += float64(toRest/microsPerSecond-fromRest/microsPerSecond) / (31 * 86400)
	}
	if intArg(f, 2, row, 1) == 1 {
		months = math.Floor(months*1e8+0.5) / 1e8
	}
	f.Out.Floats = append(f.Out.Floats, months)
	return nil
}

func nextDay(f *expr.Frame, row int) error {
	days, written := f.Args[0].Ints[row], string(f.Args[1].Bytes(row))
	for next := days + 1; next <= days+7; next++ {
		name := weekdayName(next)
		if strings.EqualFold(written, name[:2]) || strings.EqualFold(written, name[:3]) || strings.EqualFold(written, name) {
			return putChecked(f, next, true)
		}
	}
	return fmt.Errorf("%.64q is not a day of the week, such as 'Mo', 'Mon' or 'Monday'", written)
}

func weekdayName(days int64) string { return time.Weekday(dayOfWeek(days) - 1).String() }
func monthName(days int64) string   { return time.Month(monthOf(days)).String() }
