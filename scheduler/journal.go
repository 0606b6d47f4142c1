package scheduler

import "slices"

// Publish appends an entry to the journal. Every worker gets it, even one that joins later.
func (s *Scheduler) Publish(entry []byte) { s.PublishIn("", entry) }

// PublishIn is Publish for a named lane.
func (s *Scheduler) PublishIn(lane string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Local() {
		return
	}
	entry := &Entry{lane, value}
	s.journal = append(s.journal, entry)
	for _, e := range s.executors {
		e.Send(Message{Entry: entry})
	}
}

// Published returns the length of the journal.
func (s *Scheduler) Published() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.journal)
}

// Abridge replaces the entries in [from, to) with a single entry, from which a worker must build the
// same graph. Only workers that join later see the change.
func (s *Scheduler) Abridge(from, to int, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal = slices.Replace(s.journal, from, to, &Entry{Value: value})
}

// lane is a worker's place in one lane of the journal.
type lane struct {
	entries  [][]byte // received, and not yet taken by the job function
	received int
	awaited  int   // how many entries the job function has asked for
	ended    error // set once the job function has left the lane
}

func (w *Worker) lane(name string) *lane {
	if w.lanes[name] == nil {
		w.lanes[name] = &lane{}
	}
	return w.lanes[name]
}

// Next returns the next entry of the journal. A task that was launched before that entry waits until the job function
// calls Next, because only then have the task's nodes been built. If drain is set, Next also waits for those tasks to
// end, so that the job function never runs at the same time as they do.
func (w *Worker) Next(drain bool) ([]byte, error) { return w.NextIn("", drain) }

// NextIn is Next for a named lane.
func (w *Worker) NextIn(name string, drain bool) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.lane(name)
	l.awaited++
	w.changed.Broadcast()
	for len(l.entries) == 0 || drain && w.hasTaskBefore(l) {
		if err := w.ctx.Err(); err != nil {
			return nil, err
		}
		w.changed.Wait()
	}
	entry := l.entries[0]
	l.entries[0], l.entries = nil, l.entries[1:]
	return entry, nil
}

func (w *Worker) hasTaskBefore(l *lane) bool {
	for _, t := range w.tasks {
		if t.lane == l && t.after < l.awaited {
			return true
		}
	}
	return false
}

// Leave says that the job function has finished with a lane. Tasks that need more of it fail.
func (w *Worker) Leave(name string, err error) {
	w.update(func() { w.lane(name).ended = w.endedEarly(err) })
}

// Drop frees a lane that the driver has finished with too.
func (w *Worker) Drop(name string) { w.update(func() { delete(w.lanes, name) }) }
