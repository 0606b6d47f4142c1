package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// This file turns what a run reports into events.

const (
	// leastHidden is the shortest value of a variable that is hidden in events. A shorter value is no
	// secret, and would match inside other words and numbers.
	leastHidden = 4
	eventBytes  = 2000
)

// attachEvents has a run's events recorded, until detach is called.
func (m *Monitor) attachEvents(o *engine.Options, s *scheduler.Scheduler) (detach func()) {
	store, log := o.Checkpoint, o.Log
	o.Vars = m.watchVariables(o.Vars)
	o.OnStart = func(batch int64) {
		if m.lasting {
			m.events.keepIn(store, log)
		}
		if batch == 0 {
			m.record(eventStarted, "It starts afresh.")
		} else {
			m.record(eventStarted, fmt.Sprintf("It goes on from the checkpoint of batch %d.", batch))
		}
	}
	o.OnEdit = func(batch int64) {
		m.record(eventEdited, fmt.Sprintf("The edited program takes over after batch %d.", batch))
	}
	o.OnStall = m.stalled
	s.ObserveWorkers(m.workerChanged)
	return func() { s.ObserveWorkers(nil) }
}

// watchVariables notes the values that a run looks up, so that they can be hidden.
func (m *Monitor) watchVariables(lookUp func(string) (string, bool)) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, set := lookUp(name)
		if len(value) >= leastHidden {
			m.update(func(*Status) { m.variables[value] = "${" + name + "}" })
		}
		return value, set
	}
}

func (m *Monitor) record(kind EventKind, text string) { m.events.add(Event{Kind: kind, Text: text}) }

// storable returns a message without the values of variables, which are never stored.
func (m *Monitor) storable(text string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var pairs []string
	for _, value := range slices.Backward(slices.Sorted(maps.Keys(m.variables))) { // a value comes before its own prefixes, so that the longest is replaced
		pairs = append(pairs, value, m.variables[value])
	}
	text = strings.NewReplacer(pairs...).Replace(text)
	if len(text) > eventBytes {
		return strings.ToValidUTF8(text[:eventBytes], "") + "…"
	}
	return text
}

func (m *Monitor) stalled(stall engine.Stall) {
	var begins bool
	m.update(func(*Status) {
		begins = m.stall.Since.IsZero()
		m.stall, m.recovering = stall, true
	})
	if begins && !stall.Since.IsZero() {
		m.record(eventStalled, "It is waiting for "+m.storable(stall.WaitingFor)+".")
	}
}

// progressed is called when a run has planned or finished a batch. Only that counts as recovering from
// a stall: a stall also ends when its run does.
func (m *Monitor) progressed() {
	var recovered bool
	m.update(func(*Status) {
		recovered = m.recovering && m.stall.Since.IsZero()
		m.recovering = m.recovering && !recovered
	})
	if recovered {
		m.record(eventRecovered, "It is no longer stalled.")
	}
}

func (m *Monitor) workerChanged(name string, change scheduler.WorkerChange) {
	address, _, _ := strings.Cut(name, "/")
	switch change {
	case scheduler.WorkerJoined:
		m.record(eventWorkerJoined, fmt.Sprintf("The worker at %s has joined.", address))
	case scheduler.WorkerLeft:
		m.record(eventWorkerLeft, fmt.Sprintf("The worker at %s was told to stop, and has handed over.", address))
	case scheduler.WorkerLost:
		m.record(eventWorkerLost, fmt.Sprintf("The worker at %s is gone. What it held is computed again.", address))
	}
}

// changed adds the event for a request that changed a pipeline's stored entry.
func (m *Monitor) changed(before, after entry) {
	switch {
	case after.Next != nil && after.Next != before.Next:
		m.record(eventRebuilding, "The server has taken an edited program. The earlier one goes on until the new state is computed.")
	case before.SQL != after.SQL || before.Job != after.Job:
		m.record(eventUpdated, "The server has taken an edited program.")
	case before.Definition != after.Definition:
		m.record(eventUpdated, "The server has taken new settings.")
	case before.Desired == after.Desired:
	case after.Desired == Paused:
		m.record(eventPaused, "It stays stopped until it is resumed.")
	case after.Desired == Running:
		m.record(eventResumed, "It is to run again.")
	}
}

// Ended records how a run ended. Retry is when the next run starts after a failure, or nil.
func (m *Monitor) Ended(err error, drained bool, retry *time.Time) {
	m.update(func(*Status) { m.recovering = false })
	switch batch := m.Status().Batch; {
	case errors.Is(err, ledger.ErrFenced):
		m.events.release()
		m.record(eventFenced, m.storable(err.Error()))
	case drained && (err == nil || errors.Is(err, engine.ErrMostlyLate)):
		m.record(eventDrained, fmt.Sprintf("Every window is closed, after batch %d.", batch))
	case err == nil || errors.Is(err, context.Canceled):
		m.record(eventStopped, fmt.Sprintf("It has stopped after batch %d.", batch))
	default:
		m.events.add(Event{Kind: eventFailed, Text: m.storable(err.Error()), Retry: retry})
	}
}

// Flush waits until the events are stored, or that has failed.
func (m *Monitor) Flush() { m.events.flush() }
