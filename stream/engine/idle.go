package engine

import (
	"context"
	"fmt"
)

// checkIdle finds, when there is no batch to run, the faults that a batch would have met.
func (l *loop) checkIdle(ctx context.Context) error {
	l.watchdog.waitFor(checkpointFolder)
	if err := l.CheckEpoch(ctx); err != nil {
		return err
	}
	for _, o := range l.sinks() {
		if poll := o.properties.Poll; poll != nil {
			l.watchdog.waitFor("the sink " + o.name)
			if err := poll(ctx); err != nil {
				return fmt.Errorf("sink %s: %w", o.name, err)
			}
		}
	}
	return nil
}
