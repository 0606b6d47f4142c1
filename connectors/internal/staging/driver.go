package staging

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"
)

// Driver serialises the steps of a sink's driver, since a timer publishes while the batch loop is idle. After a step has failed,
// only a new Open can tell what is stored, so every later step fails too.
type Driver struct {
	// Name starts each error.
	Name string

	cancelTimed atomic.Pointer[context.CancelFunc] // cancels the timer's step, which may hold mu while it waits for a server

	mu    sync.Mutex
	timer *time.Timer
	err   error
}

// Do runs one step. If ctx ends while the timer's step is running, Do cancels that step.
func (d *Driver) Do(ctx context.Context, step func() error) error {
	defer context.AfterFunc(ctx, d.interrupt)()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		if err := step(); err != nil {
			d.err = fmt.Errorf("%s: %w", d.Name, err)
		}
	}
	return d.err
}

// Poll returns the error of an earlier step, such as the timer's.
func (d *Driver) Poll(ctx context.Context) error { return d.Do(ctx, func() error { return nil }) }

// FlushAfter starts a timer that calls flush after age, unless the timer is already running. Only a step may call it. The flush
// outlives that step: it keeps the values of ctx, and is cancelled when the driver stops.
func (d *Driver) FlushAfter(ctx context.Context, age time.Duration, flush func(context.Context) error) {
	if d.timer != nil {
		return
	}
	d.timer = time.AfterFunc(age, func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		d.cancelTimed.Store(&cancel)
		_ = flush(ctx) // the next step returns its error
	})
}

// StopTimer undoes FlushAfter. Only a step may call it.
func (d *Driver) StopTimer() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

func (d *Driver) interrupt() {
	if cancel := d.cancelTimed.Load(); cancel != nil {
		(*cancel)()
	}
}

// Restart cancels the timer's work and clears any error. Call it before the step that opens the sink.
func (d *Driver) Restart() { d.stop(nil) }

// Close ends the timer's work, and has each later step fail.
func (d *Driver) Close() error {
	d.stop(fs.ErrClosed)
	return nil
}

func (d *Driver) stop(why error) {
	d.interrupt()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = why
	d.StopTimer()
}
