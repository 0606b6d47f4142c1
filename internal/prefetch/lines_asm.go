//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines prefetches so many bytes, which are more than 0.
//
//go:noescape
func lines(start unsafe.Pointer, bytes int)
