package engine

import (
	"slices"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
)

// A task costs a transaction in some sinks, so a source gets more than fewTasks only
// if each of them has recordsPerTask to read.
const fewTasks, recordsPerTask = 8, 1024

// packTasks divides a source's splits among tasks of about equal size, at most one for each slot, and returns the first split
// of each task. A split of unknown size may be large, so it starts a new task. With wholePartitions, consecutive splits of one
// partition stay together.
func packTasks(splits []connector.Split, slots int, wholePartitions bool) (firsts []int) {
	var total int64
	for _, s := range splits {
		total += s.Records
	}
	tasks := min(int64(slots), max(fewTasks, total/recordsPerTask))
	var before int64
	last := int64(-1)
	for i, s := range splits {
		// A split belongs to the task in whose share of the records its middle lies.
		task := min(tasks-1, (before+s.Records/2)*tasks/max(1, total))
		before += s.Records
		continues := wholePartitions && i > 0 && s.Partition == splits[i-1].Partition
		if !continues && (task > last || s.Records == 0) {
			firsts, last = append(firsts, i), task
		}
	}
	return firsts
}

// forWorkers returns the step without the parts of a plan that grow with the cluster. Every worker gets
// every plan, so workers learn only how many tasks there are, and each task is given its own splits.
func (s step) forWorkers() step {
	if s.Run == nil {
		return s
	}
	r, p := *s.Run, *s.Run.Plan
	r.Plan, r.Tasks = &p, map[string]int{}
	for source, firsts := range p.Tasks {
		r.Tasks[source] = len(firsts)
	}
	p.Splits, p.Tasks, p.Before = nil, nil, nil
	return step{Run: &r}
}

// taskSplits is the input of one task.
type taskSplits struct {
	First  int // the index of the task's first split among all the source's splits in the batch
	Splits []connector.Split
}

var givenSplits = codec.Must[taskSplits]()

// overSplits returns an RDD with a partition for each of a source's tasks in the batch.
func overSplits[T any](b *Batch, verb, source string, compute func(*rdd.Task, int, taskSplits, rdd.Emit[T]) error, parents ...rdd.Parent) *rdd.RDD[T] {
	splits, firsts := b.plan.Splits[source], b.plan.Tasks[source]
	r := rdd.New(b.rc, verb+" "+source, max(len(firsts), b.tasks[source]), func(t *rdd.Task, partition int, emit rdd.Emit[T]) error {
		given, err := t.Given()
		if err != nil {
			return err
		}
		input, err := givenSplits.Decode(given)
		if err != nil {
			return err
		}
		return compute(t, partition, input, emit)
	}, parents...)
	bounds := append(slices.Clip(firsts), len(splits))
	r.Node().Give = func(partition int) []byte {
		return givenSplits.Encode(taskSplits{bounds[partition], splits[bounds[partition]:bounds[partition+1]]})
	}
	return r
}

// each calls f with each split, its number, and the function that reads it. If all is set, f must read every split, which lets
// the source fetch them together.
func (ts taskSplits) each(source connector.Source, all bool, f func(read connector.ReadFunc, split connector.Split, number int) error) error {
	read := connector.ReadFunc(source.Read)
	if grouper, ok := source.(connector.GroupReader); ok && all && len(ts.Splits) > 1 {
		var done func()
		read, done = grouper.Group(ts.Splits)
		defer done()
	}
	for i, split := range ts.Splits {
		if err := f(read, split, ts.First+i); err != nil {
			return err
		}
	}
	return nil
}
