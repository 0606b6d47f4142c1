package capture_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/internal/capture"
)

var cacheLock sync.RWMutex

type guard struct{ mu sync.Mutex }

// Reading such a map while another goroutine writes it would end the process.
func TestAMapUnderALockThatIsElsewhereIsLeftAlone(t *testing.T) {
	for name, build := range map[string]func(n int) any{
		"a package-level lock": func(n int) any {
			cache := map[int]int{n: n}
			return func() int {
				cacheLock.RLock()
				defer cacheLock.RUnlock()
				return cache[0]
			}
		},
		"an embedded struct's lock": func(n int) any {
			cache := &struct {
				guard
				known map[int]int
			}{known: map[int]int{n: n}}
			return func() any { return []any{&cache.mu, cache.known} }
		},
		"a Locker": func(n int) any {
			cache, lock := map[int]int{n: n}, cacheLock.RLocker()
			return func() any { return []any{lock, cache} }
		},
	} {
		err := compare(build, 1)
		if err != nil && (runtime.GOARCH == "amd64" || name != "a package-level lock") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANumberOfATypeParameterIsCompared(t *testing.T) {
	err := compare(func(n int) any { return capturing(float64(n)) }, 1)
	if err == nil {
		t.Error("the difference was missed")
	}
}

// A worker outlives a pipeline that is paused or fails, and so does a counter that main declared.
func TestACounterFromAnEarlierRunOfAJobRaisesNoAlarm(t *testing.T) {
	var jobs []func() func()
	for range 2 {
		var seen int64
		job := func() func() { return func() { atomic.AddInt64(&seen, 1) } }
		capture.Share(job)
		jobs = append(jobs, job)
	}
	capture.NoteTask()
	jobs[1]()()
	err := compare(func(n int) any { return jobs[n]() }, 1)
	if err != nil {
		t.Error(err)
	}
}
