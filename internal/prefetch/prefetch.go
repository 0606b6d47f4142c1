// Package prefetch asks the processor to bring memory into its cache, without waiting for it.
package prefetch

import "unsafe"

// Slice prefetches all of s.
func Slice[T any](s []T) {
	if len(s) > 0 {
		lines(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0])))
	}
}

// Elements prefetches the elements of s at some indexes. An index that is out of range does no harm.
//
// Call it before a loop that computes something from each of those elements. The processor has room for few instructions
// that wait for memory, so that loop alone would overlap few of its cache misses, and take up to three times as long.
func Elements[T any](s []T, indexes []int32) {
	if len(s) > 0 && len(indexes) > 0 {
		elements(unsafe.Pointer(unsafe.SliceData(s)), int(unsafe.Sizeof(s[0])), &indexes[0], len(indexes))
	}
}
