// Package fuzztest has the checks that the fuzz targets of all parsers share.
package fuzztest

import (
	"runtime/metrics"
	"testing"
)

// A parser may allocate its fixed buffers, and so much for each byte of its input.
const (
	fixedBytes   = 64 << 20
	bytesPerByte = 4 << 10
)

// Bound fails the test if, by its end, the process has allocated far more than an input
// of this size calls for: as when a parser believes a length that the input only claims.
func Bound(t *testing.T, size int) {
	before := allocated()
	t.Cleanup(func() {
		if used := allocated() - before; used > fixedBytes+bytesPerByte*uint64(size) {
			t.Errorf("%d bytes of input took %d MiB", size, used>>20)
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
