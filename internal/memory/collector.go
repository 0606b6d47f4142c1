package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// PaceCollector lets garbage grow to a fifth of the live heap, or to 32 MiB if that is more. Go's
// default would double a large heap, though state holds no pointers and costs little to collect.
var PaceCollector = sync.OnceFunc(pace)

// pace sets the percentage, and has itself called again after the next collection.
func pace() {
	const leastGarbage = 32 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(20, int(100*leastGarbage/max(live[0].Value.Uint64(), leastGarbage/4))))
	runtime.AddCleanup(new(*byte), func(struct{}) { pace() }, struct{}{})
}
