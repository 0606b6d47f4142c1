// Package prefetch asks the processor to bring memory into its cache, without waiting for it.
package prefetch

import "unsafe"

// Slice prefetches all of s.
func Slice[T any](s []T) {
	if len(s) > 0 {
		lines(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0])))
	}
}
