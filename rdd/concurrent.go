package rdd

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/scheduler"
)

// lane stands for one goroutine of the job function, which has its own sequence of journal entries. Each context belongs to one lane.
type lane struct {
	name   string
	forked bool        // it is waiting in Concurrently
	acting atomic.Bool // it is waiting for an action, so any other caller is a task
}

func (l *lane) usable() error {
	if l.acting.Load() {
		return errInTask()
	}
	if l.forked {
		return errors.New("inside rdd.Concurrently, use the context that the function is given, and r.In(rc) for an RDD from outside")
	}
	return nil
}

// Concurrently calls each function in a goroutine of its own, so that their actions
// run side by side, and returns their errors. Each builds RDDs only in the context that
// it is given; [RDD.In] brings one in from outside.
func Concurrently(c *Context, jobs ...func(*Context) error) error {
	if err := c.mayAct(); err != nil {
		return err
	}
	c.built++
	scopes, failures := make([]*Context, len(jobs)), make([]error, len(jobs))
	for i := range jobs {
		scopes[i] = c.Scope(fmt.Sprintf("job %d of %d", i+1, c.built))
		scopes[i].lane = &lane{name: scopes[i].scope}
	}
	var running sync.WaitGroup
	c.lane.forked = true
	for i, job := range jobs {
		running.Go(func() { failures[i] = scopes[i].follow(job) })
	}
	running.Wait()
	c.lane.forked = false
	_, err := Outside(c, func() (bool, error) { return true, errors.Join(failures...) })
	for i := 0; i < len(scopes) && c.worker != nil; i++ {
		c.worker.Drop(scopes[i].lane.name)
	}
	return err
}

func (c *Context) follow(job func(*Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = scheduler.Panicked(cause)
		}
		if c.worker != nil {
			c.worker.Leave(c.lane.name, err)
		}
	}()
	return job(c)
}

// In returns r as an RDD of another context.
func (r *RDD[T]) In(c *Context) *RDD[T] {
	same := New(c, "in", r.Partitions(), func(t *Task, p int, emit Emit[T]) error { return r.Partition(t, p)(emit) }, r.OneToOne())
	same.partitioner = r.partitioner
	return same
}

// The ways for concurrent jobs to share the slots.
const (
	FIFO = scheduler.FIFO // a free slot goes to the earliest job that can use it; the default
	Fair = scheduler.Fair // to the job with the fewest running tasks
)

// Share sets how concurrent jobs share the slots from now on.
func (c *Context) Share(sharing scheduler.Sharing) {
	if c.driver != nil {
		c.driver.Share(sharing)
	}
}
