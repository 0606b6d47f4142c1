//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines prefetches the given bytes from start. The count must be positive.
//
//go:noescape
func lines(start unsafe.Pointer, bytes int)

// elements prefetches the elements of the given size at count indexes. The count must be positive.
//
//go:noescape
func elements(start unsafe.Pointer, size int, indexes *int32, count int)
