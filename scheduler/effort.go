package scheduler

import "time"

// Effort is the time that a task spent on one partition of a node. The operators of a stage call each other, so
// an operator is not charged for the time after it passes a chunk on or asks for one.
type Effort struct {
	Part
	Rows int64 // how many rows the node emitted
	Took time.Duration
}

// stopwatch divides a task's time among its efforts. The first effort is the stage's own, and gets all the time that no other is charged.
type stopwatch struct {
	efforts []*Effort
	running *Effort
	last    time.Duration // when running was last switched, measured from the start of the task
}

// Effort adds an empty effort to the task's result, and returns it.
func (t *Task) Effort(of Part) *Effort {
	t.efforts = append(t.efforts, &Effort{Part: of})
	return t.efforts[len(t.efforts)-1]
}

// Charge counts the task's time toward e from now on. It returns the effort that was being charged before.
func (t *Task) Charge(e *Effort) (before *Effort) {
	now := time.Since(t.began)
	t.running.Took += now - t.last
	before, t.running, t.last = t.running, e, now
	return before
}

// timed starts the stopwatch. The function that it returns puts the efforts into the result.
func (t *Task) timed() (stop func()) {
	t.began, t.running = time.Now(), t.Effort(Part{t.Stage(), t.Partition()})
	return func() {
		t.Charge(t.running)
		for _, e := range t.efforts {
			t.result.Efforts = append(t.result.Efforts, *e)
		}
	}
}
