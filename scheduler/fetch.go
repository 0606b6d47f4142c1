package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/streamd/streamd/shuffle"
)

// Fetch asks for the blocks that some map tasks wrote for one reduce partition, or,
// with no Maps, for a cached partition as one block.
type Fetch struct {
	Node      ID
	Maps      []int
	Partition int
}

// Serve answers a fetch from what this worker holds.
func (w *Worker) Serve(f Fetch, send func(piece []byte) error) error {
	n, sender := w.graph.Find(f.Node), &shuffle.Sender{Send: send}
	if n == nil {
		return fmt.Errorf("node %s is unknown", f.Node)
	}
	for _, m := range f.Maps {
		out, err := n.output(m)
		if err == nil {
			err = sender.Block(out, f.Partition)
		}
		if err != nil {
			return err
		}
	}
	if len(f.Maps) > 0 {
		return sender.Flush()
	}
	cache := n.Cache()
	if cache == nil || f.Partition < 0 || f.Partition >= n.Partitions {
		return ErrNotHeld
	}
	for frame, err := range cache.Export(f.Partition) {
		if err == nil {
			err = sender.Add(frame)
		}
		if err != nil {
			return err
		}
	}
	sender.End()
	return sender.Flush()
}

func (t *Task) sources(mapSide *Node) *Sources {
	if at := slices.IndexFunc(t.launch.Shuffles, func(s *Sources) bool { return s.Shuffle == mapSide.ID }); at >= 0 {
		return t.launch.Shuffles[at]
	}
	return nil
}

// ReadShuffle calls f with the frames of a reduce partition, in the order of the map
// tasks. They never change.
func (t *Task) ReadShuffle(mapSide *Node, partition int, f func(frame []byte) error) error {
	sources := t.sources(mapSide)
	if sources == nil || slices.Contains(sources.Holders, -1) {
		return Stale(fmt.Errorf("a cached or pinned partition is gone, and recomputing it needs the output of %s", mapSide))
	}
	return t.read(mapSide, sources.Holders, 0, partition, f)
}

// Consult calls f with the frames that map task m wrote for partition 0. The map side need not be in the task's lineage. If the frames are not
// available, Consult returns an error that the task must end with: the driver then computes them, and runs the task again.
func (t *Task) Consult(mapSide *Node, m int, f func(frame []byte) error) error {
	var err error = &Failure{Message: fmt.Sprintf("partition %d of %s is needed", m, mapSide), Retry: true, Needs: &Part{mapSide.ID, m}}
	if sources := t.sources(mapSide); sources != nil && sources.Holders[m] >= 0 {
		err = t.read(mapSide, sources.Holders[m:m+1], m, 0, f)
	}
	t.doomed = cmp.Or(t.doomed, err)
	return err
}

// read starts fetches from all the other workers at once, and then reads the blocks in the order of their map tasks.
func (t *Task) read(mapSide *Node, holders []int32, first, partition int, f func([]byte) error) error {
	workers := t.launch.Workers
	failed := func(holder int32, err error) error {
		return &Failure{
			Message: fmt.Sprintf("fetching %s from %s: %v", mapSide, workers[holder], err),
			Retry:   true, Shuffle: mapSide.ID, Holder: workers[holder],
		}
	}
	maps := make([][]int, len(workers))
	for i, holder := range holders {
		if workers[holder] != t.worker.links.Name {
			maps[holder] = append(maps[holder], first+i)
		}
	}
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	receivers := make([]*shuffle.Receiver, len(workers))
	for holder := range int32(len(workers)) {
		var err error
		if maps[holder] == nil {
			continue
		}
		receivers[holder], err = t.worker.links.Fetch(ctx, workers[holder], Fetch{mapSide.ID, maps[holder], partition})
		if err != nil {
			return failed(holder, err)
		}
	}
	for i, holder := range holders {
		var frames iter.Seq2[[]byte, error]
		if receivers[holder] != nil {
			frames = receivers[holder].Frames()
		} else if out, err := mapSide.output(first + i); err != nil {
			return failed(holder, err)
		} else if frames = out.Frames(partition); !out.Has(partition) {
			continue
		}
		for frame, err := range frames {
			if err != nil {
				return failed(holder, err)
			}
			if err := f(frame); err != nil {
				return err
			}
		}
	}
	return nil
}

// FetchCached gives the frames of a partition that another worker has cached, or
// returns nil if the driver knew of none.
func (t *Task) FetchCached(n *Node, partition int) iter.Seq2[[]byte, error] {
	at := slices.IndexFunc(t.launch.Cached, func(h Holding) bool { return h.Part == Part{n.ID, partition} })
	if at < 0 {
		return nil
	}
	from := t.launch.Cached[at]
	return func(yield func([]byte, error) bool) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		receiver, err := t.worker.links.Fetch(ctx, from.Worker, Fetch{Node: n.ID, Partition: partition})
		if err == nil {
			for frame, failure := range receiver.Frames() {
				err = failure
				if err == nil && !yield(frame, nil) {
					return
				}
			}
		}
		if err == nil {
			return
		}
		if t.ctx.Err() == nil {
			t.result.Missed = append(t.result.Missed, from)
		}
		yield(nil, Stale(fmt.Errorf("fetching partition %d of %s from %s: %w", partition, n, from.Worker, err)))
	}
}
