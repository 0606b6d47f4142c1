package memory

import (
	"runtime"
	"sync"
)

// Recycler keeps working memory that tasks use again, at most one T for each core. Unlike a sync.Pool
// it outlasts collections, which come several times a batch when memory is short. The zero value is empty.
type Recycler[T any] struct {
	mu   sync.Mutex
	free []*T
}

// Get returns a T as Put left it, or a zero one.
func (r *Recycler[T]) Get() *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.free) - 1
	if last < 0 {
		return new(T)
	}
	x := r.free[last]
	r.free[last], r.free = nil, r.free[:last]
	return x
}

// Put gives x back.
func (r *Recycler[T]) Put(x *T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.free) < runtime.GOMAXPROCS(0) {
		r.free = append(r.free, x)
	}
}
