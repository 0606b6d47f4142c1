package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/scheduler"
)

// Stall says why no batch is finishing.
type Stall struct {
	// Since is when the work that is stuck began, or the server was first missed.
	Since      time.Time
	WaitingFor string
}

// watchdog notices, from a goroutine of its own, that the loop has work and finishes no batch. It goes by
// the real clock.
type watchdog struct {
	options   *Options
	scheduler *scheduler.Scheduler

	mu     sync.Mutex
	since  time.Time // zero while the loop has nothing to do
	step   string    // what the loop waits for, such as "the sink totals"
	server string    // a server that does not answer the driver
	// unreachable is a source's partition that could not be reached at the last offer.
	unreachable string
	reported    Stall
}

const checkpointFolder = "the checkpoint folder"

// watch starts a watchdog. The driver's requests under the returned context tell it which servers they wait for.
func watch(ctx context.Context, options *Options, s *scheduler.Scheduler) (_ context.Context, _ *watchdog, stop func()) {
	w := &watchdog{options: options, scheduler: s}
	stopChecking := every(ctx, min(time.Second, options.StallAfter/4), func(context.Context) { w.check() })
	return retry.Observe(ctx, func(server string) { w.update(func() { w.server = server }) }), w, func() {
		stopChecking()
		w.update(func() { w.report(Stall{}) })
	}
}

// every calls f in the background at an interval, until stop returns.
func every(ctx context.Context, interval time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				f(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// update makes a change under the lock. A replay has a nil watchdog, for which update does nothing.
func (w *watchdog) update(change func()) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		change()
	}
}

// waitFor says what the loop is about to wait for.
func (w *watchdog) waitFor(step string) {
	w.update(func() {
		w.step = step
		if w.since.IsZero() {
			w.since = time.Now()
		}
	})
}

// offered says which partition could not be reached at the last offer, or "".
func (w *watchdog) offered(unreachable string) { w.update(func() { w.unreachable = unreachable }) }

// finished says that a batch is done.
func (w *watchdog) finished() {
	w.update(func() {
		w.since = time.Now()
		w.report(Stall{})
	})
}

// rest says that the loop has nothing to do until the next interval.
func (w *watchdog) rest() {
	w.update(func() {
		if w.unreachable == "" {
			w.since = time.Time{}
			w.report(Stall{})
		}
		w.step = ""
	})
}

// busyFor returns how long the loop has had work without finishing a batch.
func (w *watchdog) busyFor() (d time.Duration) {
	w.update(func() {
		if !w.since.IsZero() {
			d = time.Since(w.since)
		}
	})
	return d
}

func (w *watchdog) check() {
	w.update(func() {
		if !w.since.IsZero() && time.Since(w.since) >= w.options.StallAfter {
			w.report(Stall{w.since, w.describe()})
		}
	})
}

func (w *watchdog) describe() string {
	status := w.scheduler.Status()
	var busy []string
	for _, worker := range status.Workers {
		if worker.Busy > 0 && !w.scheduler.Local() {
			busy = append(busy, worker.Name)
		}
	}
	step := cmp.Or(w.step, w.unreachable)
	switch server := cmp.Or(w.server, status.WaitingFor); {
	case server != "":
		return fmt.Sprintf("%s (%s)", step, server)
	case status.Tasks > 0 && len(status.Workers) == 0:
		return "a worker, since none is alive"
	case len(busy) > 0:
		return fmt.Sprintf("%s, which has tasks on %s", step, strings.Join(busy, ", "))
	case status.Tasks == 0 && w.unreachable != "":
		return w.unreachable
	}
	return step
}

// report tells Options.OnStall that a stall has begun or changed. The zero Stall means that it has ended.
func (w *watchdog) report(s Stall) {
	if s == w.reported {
		return
	}
	if w.reported.Since.IsZero() {
		w.options.Log.Warn("stalled", "waiting_for", s.WaitingFor, "since", s.Since.UTC().Truncate(time.Second))
	}
	w.reported = s
	if w.options.OnStall != nil {
		w.options.OnStall(s)
	}
}
