//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines prefetches so many bytes, which are more than 0.
//
//go:noescape
func lines(start unsafe.Pointer, bytes int)

// elements prefetches the elements of a size at so many indexes, which are more than 0.
//
//go:noescape
func elements(start unsafe.Pointer, size int, indexes *int32, count int)
