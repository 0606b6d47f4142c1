package kafka

import (
	"context"
	"time"
)

// throttle keeps offers to a number of records a second.
type throttle struct {
	paid    time.Time // the time from which the records offered so far no longer exceed the rate
	limited bool      // the last offer used over half of its allowance
}

// allow returns how many records an offer may have. While the rate is the bottleneck, it waits at least a quarter of a second
// between offers, so that a backlog does not come in tiny batches.
func (t *throttle) allow(ctx context.Context, rate int, most int64) (int64, error) {
	if t.paid.IsZero() {
		t.paid = time.Now().Add(-time.Second)
	}
	least := time.Second / time.Duration(rate)
	if t.limited {
		least = max(least, time.Second/4)
	}
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(time.Until(t.paid.Add(least))):
	}
	return max(1, min(most, int64(time.Since(t.paid).Seconds()*float64(rate)))), nil
}

// spend counts an offer's records against the rate. At most one second of unused allowance is kept for a burst.
func (t *throttle) spend(records, allowed int64, rate int) {
	if rate > 0 {
		t.limited = records > allowed/2
		t.paid = t.paid.Add(time.Duration(float64(records) / float64(rate) * float64(time.Second)))
		if saved := time.Now().Add(-time.Second); t.paid.Before(saved) {
			t.paid = saved
		}
	}
}
