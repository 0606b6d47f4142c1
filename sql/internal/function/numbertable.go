package function

import (
	"math"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func arithmeticFunctions() []function {
	unchanged := rewritten(func(args []expr.Expr) (expr.Expr, error) { return args[0], nil })
	return []function{
		{"+", "number, number -> number", "Sum. Overflow is an error, as in all exact arithmetic", bound(add.bind)},
		{"+", "TIMESTAMP, INTERVAL -> the first's", "A later time", checked(addInts)},
		{"+", "TIMESTAMP, months -> the first's", "The same day in a later month, or that month's last", checked(addMonthsToTimestamp)},
		{"+", "TIMESTAMP, calendar -> the first's", "Later by the months, then the days, then the rest", rows(addPeriodToTimestamp)},
		{"+", "DATE, INTERVAL -> DATE or TIMESTAMP", "A later time. It is a DATE if the interval is an INTERVAL DAY, or a constant of whole days", rewritten(shiftDate)},
		{"+", "DATE, months -> DATE", "The same day in a later month, or that month's last", checked(addMonths)},
		{"+", "DATE, calendar -> DATE", "Later by the months, then the days. Any smaller part is an error", rows(addPeriodToDate)},
		{"+", "date, integer -> DATE", "So many days later", checked(addInts)},
		{"+", "interval, TIMESTAMP -> as above", "The same as with the arguments swapped", swapped("+")},
		{"+", "interval, date -> as above", "The same as with the arguments swapped", swapped("+")},
		{"+", "calendar, TIMESTAMP -> as above", "The same as with the arguments swapped", swapped("+")},
		{"+", "calendar, date -> DATE", "The same as with the arguments swapped", swapped("+")},
		{"+", "integer, date -> DATE", "The same as with the arguments swapped", swapped("+")},
		{"+", "INTERVAL, INTERVAL -> INTERVAL", "Sum, with the units of both", checked(addInts).after(bindSpanning)},
		{"+", "months, months -> months", "Sum, with the units of both", checked(addInts).after(bindSpanning)},
		{"+", "calendar, calendar -> calendar", "Sum", rows(addPeriods)},
		{"-", "number, number -> number", "Difference", bound(subtract.bind)},
		{"-", "TIMESTAMP, TIMESTAMP -> INTERVAL", "The time between", checked(subtractInts)},
		{"-", "DATE, DATE -> INTERVAL DAY", "The days between", checked(daysBetween).after(giving(dayInterval))},
		{"-", "date, STRING -> INTERVAL DAY", "The same", bound(bindDateAndText)},
		{"-", "STRING, date -> INTERVAL DAY", "The same", bound(bindDateAndText)},
		{"-", "date, integer -> DATE", "So many days earlier", checked(subtractInts)},
		{"-", "any, interval -> as +", "Adds the negated interval", rewritten(addNegated)},
		{"-", "any, calendar -> as +", "Adds the negated interval", rewritten(addNegated)},
		{"*", "number, number -> number", "Product", bound(multiply.bind)},
		{"*", "interval, number -> that interval", "Product, to the nearest month or microsecond", scaleInterval(multiply)},
		{"*", "calendar, DOUBLE -> calendar", "Product. A fraction of a month is dropped", scalePeriod(multiply)},
		{"*", "number, interval -> as above", "The same as with the arguments swapped", swapped("*")},
		{"*", "number, calendar -> calendar", "The same as with the arguments swapped", swapped("*")},
		{"/", "number, number -> DOUBLE or DECIMAL", "Quotient. Division by zero is an error", bound(divide.bind)},
		{"/", "interval, number -> that interval", "Quotient, to the nearest month or microsecond", scaleInterval(divide)},
		{"/", "calendar, DOUBLE -> calendar", "Quotient. A fraction of a month is dropped", scalePeriod(divide)},
		{"div", "integer, integer -> BIGINT", "Quotient, rounded toward zero", columns(intKernel(divideInts, true))},
		{"div", "number, number -> BIGINT", "The same, of decimals", rewritten(divideDecimals)},
		{"div", "INTERVAL, INTERVAL -> BIGINT", "The same, of intervals", columns(intKernel(divideInts, true))},
		{"div", "months, months -> BIGINT", "The same, of intervals", columns(intKernel(divideInts, true))},
		{"% mod", "number, number -> number", "Remainder, with the sign of the first", bound(remainder.bind)},
		{"pmod", "number, number -> number", "Remainder, never negative for a positive divisor", rewritten(pmod)},
		{"try_add", "any, any -> as +", "As `+`, but null where that fails", trying("try_add", "+")},
		{"try_subtract", "any, any -> as -", "As `-`, but null where that fails", trying("try_subtract", "-")},
		{"try_multiply", "any, any -> as *", "As `*`, but null where that fails", trying("try_multiply", "*")},
		{"try_divide", "number, number -> as /", "As `/`, but null where that fails", bound(divide.bind).with(expr.Lenient)},
		{"try_divide", "interval, number -> as /", "The same", scaleInterval(divide).with(expr.Lenient)},
		{"try_mod", "any, any -> as %", "As `%`, but null where that fails", trying("try_mod", "%")},
		{"negative", "number -> number", "`-x`", withSign(true)},
		{"negative", "interval -> the same", "`-x`", withSign(true)},
		{"negative", "calendar -> calendar", "`-x`", rows(negatePeriod)},
		{"positive", "number -> number", "`+x`", unchanged},
		{"positive", "interval -> the same", "`+x`", unchanged},
		{"positive", "calendar -> calendar", "`+x`", unchanged},
		{"&", "integer, integer -> integer", "Bitwise and", bitwise(func(a, b int64) int64 { return a & b })},
		{"|", "integer, integer -> integer", "Bitwise or", bitwise(func(a, b int64) int64 { return a | b })},
		{"^", "integer, integer -> integer", "Bitwise exclusive or", bitwise(func(a, b int64) int64 { return a ^ b })},
		{"~", "integer -> integer", "Bitwise not", flipBits(-1)},
		{"shiftleft <<", "integer, INT -> integer", "Shift left", shift(func(x int64, by, _ uint) int64 { return x << by })},
		{"shiftright >>", "integer, INT -> integer", "Shift right, keeping the sign", shift(func(x int64, by, _ uint) int64 { return x >> by })},
		{"shiftrightunsigned >>>", "integer, INT -> integer", "Shift right, filling with zeros", shift(func(x int64, by, spare uint) int64 { return int64(uint64(x<<spare) >> spare >> by) })},
	}
}

func roundingFunctions() []function {
	return []function{
		{"abs", "number -> number", "Magnitude", withSign(false)},
		{"abs", "interval -> the same", "Magnitude", withSign(false)},
		{"sign signum", "DOUBLE -> DOUBLE", "-1, 0 or 1", onDoubles(signum)},
		{"sign signum", "interval -> DOUBLE", "-1, 0 or 1", columns(intervalSign).with(total)},
		{"round", "number, [INT] -> number", "To so many places, 0 by default; halves go away from zero", toPlaces(halfUp)},
		{"bround", "number, [INT] -> number", "As `round`, but halves go to the even digit", toPlaces(halfEven)},
		{"floor", "number -> BIGINT or DECIMAL", "The whole number at or below", toWhole(downward, math.Floor)},
		{"floor", "number, INT -> as round", "Rounded down to so many places, as a DECIMAL", toDecimalPlaces(downward)},
		{"ceil ceiling", "number -> BIGINT or DECIMAL", "The whole number at or above", toWhole(upward, math.Ceil)},
		{"ceil ceiling", "number, INT -> as round", "Rounded up to so many places, as a DECIMAL", toDecimalPlaces(upward)},
	}
}

func castFunctions() []function {
	toBinary := bound(defaults(1, expr.Text("hex"), compiling(1, encodingNamed, decodeBinary)))
	return []function{
		{"boolean", "any -> BOOLEAN", "`CAST(x AS BOOLEAN)`; also `x::BOOLEAN`. `TRY_CAST` gives null where a cast fails", castTo(record.Boolean)},
		{"tinyint", "any -> TINYINT", "`CAST(x AS TINYINT)`", castTo(record.TinyInt)},
		{"smallint", "any -> SMALLINT", "`CAST(x AS SMALLINT)`", castTo(record.SmallInt)},
		{"int", "any -> INT", "`CAST(x AS INT)`, which drops a fraction", castTo(record.Int)},
		{"bigint", "any -> BIGINT", "`CAST(x AS BIGINT)`; of a timestamp, seconds since 1970", castTo(record.BigInt)},
		{"float", "any -> FLOAT", "`CAST(x AS FLOAT)`", castTo(record.Float)},
		{"decimal", "any -> DECIMAL", "`CAST(x AS DECIMAL(10,0))`", castToType(record.DecimalOf(10, 0))},
		{"double", "any -> DOUBLE", "`CAST(x AS DOUBLE)`", castTo(record.Double)},
		{"string", "any -> STRING", "`CAST(x AS STRING)`", castTo(record.String)},
		{"binary", "any -> BINARY", "`CAST(x AS BINARY)`", castTo(record.Binary)},
		{"to_number", "STRING, STRING -> DECIMAL", "Read in a [format](types.md#formats-of-numbers) such as `S$9,999.00`", bound(bindToNumber)},
		{"try_to_number", "STRING, STRING -> DECIMAL", "As `to_number`, but null for text that does not match", bound(bindToNumber).with(expr.Lenient)},
		{"to_char to_varchar", "number, STRING -> STRING", "Written in such a format", bound(bindToChar)},
		{"to_char to_varchar", "TIMESTAMP, STRING -> STRING", "As `date_format`", alias("date_format")},
		{"to_char to_varchar", "BINARY, STRING -> STRING", "Written as `hex`, `base64` or `utf-8`", bound(compiling(1, encodingNamed, encodeBinary))},
		{"to_binary", "STRING, [STRING] -> BINARY", "Read as `hex`, the default, `base64` or `utf-8`", toBinary},
		{"try_to_binary", "STRING, [STRING] -> BINARY", "As `to_binary`, but null for text that is not in that encoding", toBinary.with(expr.Lenient)},
	}
}
