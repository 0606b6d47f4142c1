package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

// EventKind is what happened to a pipeline.
type EventKind string

// The kinds of events.
const (
	eventSubmitted     EventKind = "submitted"
	eventUpdated       EventKind = "updated" // the server has taken a new definition
	eventEdited        EventKind = "edited"  // a changed program has taken over the state
	eventRebuilding    EventKind = "rebuilding"
	eventRebuildFailed EventKind = "rebuild_failed"
	eventStarted       EventKind = "started"
	eventStopped       EventKind = "stopped"
	eventInterrupted   EventKind = "interrupted" // a run never recorded its end
	eventFailed        EventKind = "failed"
	eventFenced        EventKind = "fenced"
	eventStalled       EventKind = "stalled"
	eventRecovered     EventKind = "recovered"
	eventPaused        EventKind = "paused"
	eventResumed       EventKind = "resumed"
	eventDeleted       EventKind = "deleted"
	eventDrained       EventKind = "drained"
	eventWorkerJoined  EventKind = "worker_joined"
	eventWorkerLeft    EventKind = "worker_left"
	eventWorkerLost    EventKind = "worker_lost"
)

var (
	problemKinds = []EventKind{eventInterrupted, eventFailed, eventFenced, eventStalled, eventWorkerLost, eventRebuildFailed}
	runKinds     = []EventKind{eventStarted, eventStopped, eventInterrupted, eventFailed, eventFenced, eventDrained} // each begins or ends a run
)

// Event is something that happened to a pipeline.
type Event struct {
	Time    time.Time `json:"time"`
	Kind    EventKind `json:"kind"`
	Text    string    `json:"text"`
	Problem bool      `json:"problem"` // something went wrong
	// For a failure: when the next try is, and how many times in a row the same failure has happened.
	Retry *time.Time `json:"retry_at,omitempty"`
	Times int        `json:"times,omitempty"`
}

// repeats reports whether e is the same failure as an earlier one, soon after the retry.
func (e Event) repeats(earlier Event) bool {
	return earlier.Kind == eventFailed && earlier.Text == e.Text && e.Time.Sub(earlier.Time) < 2*longestPause
}

const (
	keptEvents = 200
	eventsWait = 5 * time.Second // the timeout of one save; the next event tries again
)

// eventLog is a pipeline's latest events. It stores them in the background, so that no batch waits for the write,
// and so that it can still record that the checkpoint folder does not answer. Each file in that folder's events/ has
// the whole list, and the file with the highest number is the current one.
type eventLog struct {
	mu     sync.Mutex
	events []Event       // oldest first
	store  storage.Store // nil while this process may not write there
	log    *slog.Logger
	dirty  bool
	saved  chan struct{} // nil unless they are being saved; closed afterwards
	// claims counts the calls of keepIn. If a save finds a newer file from another process, the first save after a call
	// merges that file and takes over. Any later save leaves the other process's file alone.
	claims int

	// These belong to the goroutine that saves.
	claimed int
	version int64 // the number of the last file that it wrote
}

// add records an event. A failure that repeats replaces its earlier event, so that it does not push all other events out.
func (l *eventLog) add(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time, e.Problem = time.Now().UTC(), slices.Contains(problemKinds, e.Kind)
	if e.Kind == eventFailed {
		e.Times = 1
		last := len(l.events) - 1
		if last > 0 && l.events[last].Kind == eventStarted {
			last--
		}
		if last >= 0 && e.repeats(l.events[last]) {
			e.Times, l.events = l.events[last].Times+1, l.events[:last]
		}
	}
	l.events = append(l.events[max(0, len(l.events)+1-keptEvents):], e)
	l.saveSoon()
}

// newestFirst returns a copy of the events.
func (l *eventLog) newestFirst() []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := append([]Event{}, l.events...)
	slices.Reverse(events)
	return events
}

// lastProblem returns nil if none is kept.
func (l *eventLog) lastProblem() *Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return lastOf(l.events, problemKinds)
}

func lastOf(events []Event, kinds []EventKind) *Event {
	for _, e := range slices.Backward(events) {
		if slices.Contains(kinds, e.Kind) {
			return &e
		}
	}
	return nil
}

// keepIn starts to store the events in a checkpoint folder, merged with the events that are already there.
func (l *eventLog) keepIn(store storage.Store, log *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store, l.log, l.claims = store, log, l.claims+1
	l.saveSoon()
}

// release ends the storing of events, since another driver has the folder.
func (l *eventLog) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store = nil
}

// flush waits until the events are stored, or that has failed.
func (l *eventLog) flush() {
	l.mu.Lock()
	saved := l.saved
	l.mu.Unlock()
	if saved != nil {
		<-saved
	}
}

// saveSoon starts a save in the background, or has the running one save again. The caller must hold the lock.
func (l *eventLog) saveSoon() {
	l.dirty = true
	if l.store == nil || l.saved != nil {
		return
	}
	l.saved = make(chan struct{})
	go func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		var err error
		for l.dirty && l.store != nil && err == nil {
			store, claims := l.store, l.claims
			l.dirty = false
			l.mu.Unlock()
			err = l.save(store, claims)
			l.mu.Lock()
		}
		if err != nil {
			l.log.Warn("cannot store the pipeline's events", "error", err)
		}
		close(l.saved)
		l.saved = nil
	}()
}

func eventsFile(version int64) string { return fmt.Sprintf("events/%012d", version) }

func (l *eventLog) save(store storage.Store, claims int) error {
	ctx, cancel := context.WithTimeout(context.Background(), eventsWait)
	defer cancel()
	names, err := store.List(ctx, "events")
	if err != nil {
		return err
	}
	var versions []int64
	for _, name := range names {
		if version, err := strconv.ParseInt(name, 10, 64); err == nil {
			versions = append(versions, version)
		}
	}
	latest := slices.Max(append(versions, 0))
	if latest > l.version {
		if claims == l.claimed {
			return nil // another driver has taken over
		}
		if err := l.load(ctx, store, latest); err != nil {
			return err
		}
	}
	l.mu.Lock()
	events := slices.Clone(l.events)
	l.mu.Unlock()
	if err := storage.PutJSON(ctx, store, eventsFile(latest+1), events); err != nil {
		return err
	}
	l.claimed, l.version = claims, latest+1
	for _, version := range versions {
		err = errors.Join(err, store.Remove(ctx, eventsFile(version)))
	}
	return err
}

// load merges the events of other processes with this one's. It goes on without a file that is damaged.
func (l *eventLog) load(ctx context.Context, store storage.Store, version int64) error {
	earlier, err := storage.GetJSON[[]Event](ctx, store, eventsFile(version))
	if _, damaged := errors.AsType[*storage.DamagedError](err); err != nil && !damaged && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	own := slices.DeleteFunc(l.events, func(e Event) bool {
		return slices.ContainsFunc(earlier, func(stored Event) bool { return stored.Time.Equal(e.Time) && stored.Kind == e.Kind })
	})
	if last := lastOf(earlier, runKinds); last != nil && last.Kind == eventStarted {
		noticed := time.Now().UTC()
		if started := lastOf(own, runKinds); started != nil {
			noticed = started.Time
		}
		const text = "The run before did not stop cleanly: its process died, or this one has taken over from it."
		earlier = append(earlier, Event{Time: noticed, Kind: eventInterrupted, Problem: true, Text: text})
	}
	l.events = slices.Concat(earlier, own)
	slices.SortStableFunc(l.events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	l.events = l.events[max(0, len(l.events)-keptEvents):]
	return nil
}
