package memory

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// PaceCollector lets the heap grow past its recent live peak by a tenth, or by 32 MiB if that is more.
// Go's default would double a large heap, though state holds no pointers and costs little to collect.
var PaceCollector = sync.OnceFunc(func() { pace(goal{}) })

// A goal is the heap size at which to collect. It falls only slowly, since the next batch will need the pages that the last one freed.
type goal struct {
	bytes float64
	at    time.Time
}

const halfLife = 30 // seconds

// pace sets the collector's GOGC percentage, and arranges to run again after the next collection.
func pace(last goal) {
	const leastGarbage = 32 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	size := float64(max(live[0].Value.Uint64(), leastGarbage/4))
	next := goal{max(size+leastGarbage, size*1.1, last.bytes*math.Exp2(-time.Since(last.at).Seconds()/halfLife)), time.Now()}
	debug.SetGCPercent(min(400, int(100*next.bytes/size)-100)) // it also applies to the next live heap, until this runs again
	runtime.AddCleanup(new(*byte), pace, next)
}
