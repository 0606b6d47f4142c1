package engine

import (
	"context"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/retry"
)

// lagMeter asks the sources for their lag while the loop is too busy to ask them for input.
type lagMeter struct {
	calling sync.Mutex // held during each of the driver's calls to a source

	mu        sync.Mutex
	wanted    bool               // the loop holds calling, or waits for it
	interrupt context.CancelFunc // ends the current measurement
}

// hold keeps the meter from calling the sources until release.
func (m *lagMeter) hold() (release func()) {
	m.mu.Lock()
	m.wanted = true
	if m.interrupt != nil {
		m.interrupt()
	}
	m.mu.Unlock()
	m.calling.Lock()
	return func() {
		m.calling.Unlock()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.wanted = false
	}
}

// measureLag starts the meter, once the sources are open.
func (set *sourceSet) measureLag(ctx context.Context, options *Options) (stop func()) {
	if options.OnLag == nil {
		return func() {}
	}
	patience := min(5*time.Second, options.StallAfter/4)
	// If the meter cannot reach a source, the watchdog must not report that as the cause of a stall.
	ctx = retry.Observe(ctx, func(string) {})
	return every(ctx, patience, func(ctx context.Context) {
		if set.watchdog.busyFor() >= patience {
			set.lag.measure(ctx, set.all, options.OnLag)
		}
	})
}

func (m *lagMeter) measure(ctx context.Context, sources []*namedSource, report func(source string, lags map[string]int64)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.mu.Lock()
	if m.wanted {
		m.mu.Unlock()
		return
	}
	m.calling.Lock()
	defer m.calling.Unlock()
	m.interrupt = cancel
	m.mu.Unlock()
	for _, s := range sources {
		if lag := s.Properties().Lag; lag != nil {
			// The loop meets any lasting error itself, at its next offer.
			if lags, err := lag(ctx); err == nil {
				report(s.name, lags)
			}
		}
	}
}
