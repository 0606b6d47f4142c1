package function

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/sql/internal/expr"
)

func timeFunctions() []function {
	const timeParts, periodParts = "INT, INT, INT, INT, INT, DECIMAL(16,6)", "[INT], [INT], [INT], [INT], [INT], [INT], [DECIMAL(18,6)]"
	var (
		readTime   = bound(bindParseTime)
		makeInZone = bound(defaults(6, expr.Text("UTC"), compiling(6, calendar.LoadZone, makeTimestamp)))
		sameCount  = onInts(func(n int64) int64 { return n })
	)
	return []function{
		{"year", "DATE -> INT", "The year", onInts(yearOf)},
		{"quarter", "DATE -> INT", "1 to 4", onInts(quarterOf)},
		{"month", "DATE -> INT", "1 to 12", onInts(monthOf)},
		{"weekofyear", "DATE -> INT", "The ISO week", onInts(weekOfYear)},
		{"day dayofmonth", "DATE -> INT", "1 to 31", onInts(dayOf)},
		{"dayofweek", "DATE -> INT", "1 for Sunday to 7 for Saturday", onInts(dayOfWeek)},
		{"weekday", "DATE -> INT", "0 for Monday to 6 for Sunday", onInts(calendar.Weekday)},
		{"dayofyear", "DATE -> INT", "1 to 366", onInts(dayOfYear)},
		{"dayname", "DATE -> STRING", "`Mon` to `Sun`", shortName(weekdayName)},
		{"monthname", "DATE -> STRING", "`Jan` to `Dec`", shortName(monthName)},
		{"hour", "TIMESTAMP -> INT", "0 to 23", clockPart(microsPerHour, 24)},
		{"minute", "TIMESTAMP -> INT", "0 to 59", clockPart(microsPerMinute, 60)},
		{"second", "TIMESTAMP -> INT", "0 to 59", clockPart(microsPerSecond, 60)},
		{"extract date_part datepart", "STRING, TIMESTAMP -> INT or DECIMAL", "`extract(unit FROM t)`: YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DOW, DOW_ISO, DOY, HOUR, MINUTE, or SECOND with its fraction", rewritten(bindExtract)},
		{"extract date_part datepart", "STRING, interval -> integer or DECIMAL", "One field of an interval, with its sign", rewritten(bindExtract)},
		{"extract date_part datepart", "STRING, calendar -> integer or DECIMAL", "The same", rewritten(bindExtract)},
		{"date_trunc", "STRING, TIMESTAMP -> TIMESTAMP", "The start of the YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND or MILLISECOND", bound(bindDateTrunc)},
		{"trunc", "DATE, STRING -> DATE", "The first day of the YEAR, QUARTER, MONTH or WEEK", bound(bindTrunc)},
		{"date_add dateadd", "DATE, INT -> DATE", "So many days later", checked(addInts)},
		{"date_sub", "DATE, INT -> DATE", "So many days earlier", checked(subtractInts)},
		{"add_months", "DATE, INT -> DATE", "The same day so many months later, or that month's last", checked(addMonths)},
		{"last_day", "DATE -> DATE", "The last day of its month", onInts(lastDay)},
		{"next_day", "DATE, STRING -> DATE", "The first later day with a name such as `Mo`, `Mon` or `Monday`", rows(nextDay)},
		{"timestampadd date_add dateadd", "STRING, BIGINT, TIMESTAMP -> the third's", "`timestampadd(unit, n, t)`: later by so many of a unit from YEAR to MICROSECOND", bound(bindAddSteps)},
		{"datediff date_diff", "DATE, DATE -> INT", "The days from the second to the first", checked(subtractInts)},
		{"timestampdiff datediff date_diff timediff", "STRING, TIMESTAMP, TIMESTAMP -> BIGINT", "`timestampdiff(unit, from, to)`: the whole units between", bound(compiling(0, timeStepNamed, countSteps))},
		{"months_between", "TIMESTAMP, TIMESTAMP, [BOOLEAN] -> DOUBLE", "`months_between(a, b[, round])`: the months from `b` to `a`, where a part of a month counts in 31sts. It is rounded to 8 places unless `round` is false", rows(monthsBetween).with(total)},
		{"make_date", "INT, INT, INT -> DATE", "From year, month and day", rows(makeDate)},
		{"make_timestamp make_timestamp_ltz", timeParts + ", [STRING] -> TIMESTAMP", "From year, month, day, hour, minute, second and zone", makeInZone},
		{"try_make_timestamp try_make_timestamp_ltz", timeParts + ", [STRING] -> TIMESTAMP", "The same, but null if there is no such time", makeInZone.with(expr.Lenient)},
		{"make_timestamp_ntz", timeParts + " -> TIMESTAMP_NTZ", "From year, month, day, hour, minute and second", rows(makeUTCTimestamp)},
		{"try_make_timestamp_ntz", timeParts + " -> TIMESTAMP_NTZ", "The same, but null if there is no such time", rows(makeUTCTimestamp).with(expr.Lenient)},
		{"make_ym_interval", "[INT], [INT] -> INTERVAL YEAR TO MONTH", "From years and months", makeInterval(record.MonthInterval, 12, 1)},
		{"make_dt_interval", "[INT], [INT], [INT], [DECIMAL(18,6)] -> INTERVAL DAY TO SECOND", "From days, hours, minutes and seconds", makeInterval(record.Interval, microsPerDay, microsPerHour, microsPerMinute, 1)},
		{"make_interval", periodParts + " -> calendar", "From years, months, weeks, days, hours, minutes and seconds", rows(makePeriod).after(giving(calendarInterval))},
		{"try_make_interval", periodParts + " -> calendar", "The same, but null if it is too long", rows(makePeriod).after(giving(calendarInterval)).with(expr.Lenient)},
		{"date_format", "TIMESTAMP, STRING -> STRING", "Written in a [pattern](types.md#time-patterns) such as `yyyy-MM-dd HH:mm:ss`", bound(compiling(1, calendar.Compile, formatTime))},
		{"to_date date", "any -> DATE", "A cast", castTo(record.Date)},
		{"to_date", "any, STRING -> DATE", "Read in a pattern", via("to_date", "to_timestamp")},
		{"to_timestamp timestamp to_timestamp_ltz", "any -> TIMESTAMP", "A cast", castTo(record.Timestamp)},
		{"to_timestamp", "any, STRING -> TIMESTAMP", "Text read in a pattern. A date or a timestamp is only cast", readTime},
		{"to_timestamp_ltz", "any, any -> TIMESTAMP", "As `to_timestamp`", rewritten(toTimestampLTZ)},
		{"try_to_timestamp", "any -> TIMESTAMP", "A `TRY_CAST`", tryCastTo(timestamp)},
		{"try_to_timestamp", "any, STRING -> TIMESTAMP", "Read in a pattern, or null", readTime.with(expr.Lenient)},
		{"to_timestamp_ntz", "any -> TIMESTAMP_NTZ", "A cast", castToType(timestampNTZ)},
		{"to_timestamp_ntz", "any, STRING -> TIMESTAMP_NTZ", "Read in a pattern. A zone in the text is ignored", readTime},
		{"unix_timestamp to_unix_timestamp", "TIMESTAMP -> BIGINT", "Seconds since 1970, rounded toward zero", onInts(func(micros int64) int64 { return micros / microsPerSecond })},
		{"unix_timestamp to_unix_timestamp", "any, STRING -> BIGINT", "The same, of text read in a pattern", via("unix_timestamp", "to_timestamp")},
		{"unix_timestamp", "-> BIGINT", "The same, of `current_timestamp`", via("unix_timestamp", "current_timestamp")},
		{"unix_seconds", "TIMESTAMP -> BIGINT", "Seconds since 1970, rounded down", countOf(microsPerSecond)},
		{"unix_millis", "TIMESTAMP -> BIGINT", "Milliseconds since 1970", countOf(1000)},
		{"unix_micros", "TIMESTAMP -> BIGINT", "Microseconds since 1970", countOf(1)},
		{"unix_date", "DATE -> INT", "Days since 1970", sameCount},
		{"date_from_unix_date", "INT -> DATE", "From days since 1970", sameCount},
		{"from_unixtime", "BIGINT, [STRING] -> STRING", "Seconds since 1970, written in a pattern", rewritten(fromUnixTime)},
		{"timestamp_seconds", "number -> TIMESTAMP", "From seconds since 1970", castTo(record.Timestamp)},
		{"timestamp_millis", "integer -> TIMESTAMP", "From milliseconds since 1970", fromEpoch(1000)},
		{"timestamp_micros", "integer -> TIMESTAMP", "From microseconds since 1970", fromEpoch(1)},
		{"from_utc_timestamp", "TIMESTAMP, STRING -> TIMESTAMP", "What clocks in a time zone show at this instant", inZone(calendar.ClockIn)},
		{"to_utc_timestamp", "TIMESTAMP, STRING -> TIMESTAMP", "The instant at which clocks in a time zone show this", inZone(calendar.InstantIn)},
		{"convert_timezone", "STRING, STRING, TIMESTAMP_NTZ -> TIMESTAMP_NTZ", "What clocks in the second zone show when those in the first show this", rewritten(convertZone)},
		{"convert_timezone", "STRING, TIMESTAMP_NTZ -> TIMESTAMP_NTZ", "The same, from UTC", rewritten(convertZone)},
		{"current_timezone", "-> STRING", "Always `UTC`", constantly(expr.Text("UTC"))},
		{"current_timestamp now", "-> TIMESTAMP", "The time of the query, or of the stream's batch", rows(now).with(volatile)},
		{"localtimestamp", "-> TIMESTAMP_NTZ", "The same, with no zone", via("to_timestamp_ntz", "current_timestamp")},
		{"current_date curdate", "-> DATE", "The day of `current_timestamp`", via("to_date", "current_timestamp")},
		{"window", "any, any, [any], [any] -> window", "`window(time, size[, slide[, offset]])`: the windows that a time is in, as the column `window`", impl{class: Grouping, bind: bindWindow}},
		{"day_window", "any, STRING -> window", "`day_window(time, zone)`: the calendar day of a time zone that a time is in, as the column `day_window`", impl{class: Grouping, bind: bindDays}},
		{"cumulative_window", "any, any, any, [any] -> window", "`cumulative_window(time, size, step[, offset])`: the growing windows that a time is in, as the column `cumulative_window`", impl{class: Grouping, bind: bindCumulative}},
		{"session_window", "any, any -> window", "`session_window(time, gap)`: a run of rows at most a gap apart, as the column `session_window`", impl{class: Grouping, bind: bindSession}},
		{"window_time", "struct -> TIMESTAMP", "The last microsecond of a window", rows(windowTime).after(bindWindowTime).with(total)},
	}
}
