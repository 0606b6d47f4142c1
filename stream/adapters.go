package stream

import "time"

// The functions that these adapters return capture the user's function. Package capture therefore looks into them, as it does into user code.

// OfTotal turns a function of a Total's fields into a function of the Total, for [Map], [Filter] or a key.
// Start and end are zero if the total has no window.
func OfTotal[K, A, U any](f func(start, end time.Time, key K, total A) U) func(Total[K, A]) U {
	return func(t Total[K, A]) U { return f(t.Start, t.End, t.Key, t.Value) }
}

// OfPair turns a function of a join's two values into a function of the Joined, for [Map], [Filter] or a key.
// After an outer join, f gets the zero value for a missing side.
func OfPair[L, R, U any](f func(left L, right R) U) func(Joined[L, R]) U {
	return func(j Joined[L, R]) U { return f(j.Left, j.Right) }
}
