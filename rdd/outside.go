package rdd

import (
	"fmt"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/portable"
	"github.com/streamd/streamd/scheduler"
)

// Setting looks a name up on the driver, as with os.LookupEnv, and tells every process.
func Setting(c *Context, name string, lookup func(name string) (string, bool)) (value string, set bool, err error) {
	type answer struct {
		Value string
		Set   bool
	}
	a, err := Outside(c, func() (a answer, _ error) {
		a.Value, a.Set = lookup(name)
		return a, nil
	})
	return a.Value, a.Set, err
}

// Outside runs f on the driver alone and gives its result to every process. The
// clock, the environment, files, random seeds and side effects all go through it.
// f must not build RDDs in c. Workers get a copy of its error, on which errors.Is and errors.As work.
func Outside[T any](c *Context, f func() (T, error)) (value T, err error) {
	err = c.mayAct()
	if err != nil {
		return value, err
	}
	return fromDriver(c, f)
}

// mayAct returns an error unless the caller may run an action or call Outside. In a task's own goroutine it panics to
// end the task instead, because a function such as Map's has no way to return the error.
func (c *Context) mayAct() error {
	busy := c.driver != nil && c.driver.Busy() || c.worker != nil && c.worker.Busy()
	if busy && scheduler.InTask() {
		panic(scheduler.Refusal{Err: errInTask()})
	}
	return c.lane.usable()
}

func errInTask() error {
	return fmt.Errorf("%s: a task cannot run an action or call rdd.Outside, which only the job function can do; "+
		"run it beforehand and capture its result, or use a join or rdd.NewIndex", capture.Caller())
}

func fromDriver[T any](c *Context, f func() (T, error)) (T, error) {
	type entry struct {
		Value   T
		Failure *portable.Error
	}
	var e entry
	entries, err := codec.For[entry]()
	if err != nil {
		return e.Value, err
	}
	playing := c.deck != nil && c.deck.playing
	if c.driver != nil && !playing {
		e.Value, err = f()
		if err != nil {
			e.Failure = &portable.Error{Err: err}
		}
		if c.deck != nil {
			c.deck.record(c.lane.name, entries.Encode(e))
		}
		if !c.driver.Local() {
			c.driver.PublishIn(c.lane.name, entries.Encode(e))
		}
		return e.Value, err
	}
	var encoded []byte
	if playing {
		encoded, err = c.deck.next(c.lane.name)
	} else {
		encoded, err = c.worker.NextIn(c.lane.name, true)
	}
	if err == nil {
		e, err = entries.Decode(encoded)
	}
	if e.Failure != nil {
		err = e.Failure.Err
	}
	return e.Value, err
}
