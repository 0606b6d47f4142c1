//go:build !amd64 && !arm64

package prefetch

import "unsafe"

func lines(unsafe.Pointer, int) {}

func elements(unsafe.Pointer, int, *int32, int) {}
