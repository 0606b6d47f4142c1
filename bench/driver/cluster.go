package main

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/connector"
)

const (
	slots     = 2
	planBytes = 256 // a worker is told the watermarks and the like, and not the splits
	keyGroups = 256 // the most partitions that state can have
)

var (
	messages    = codec.Must[scheduler.Message]()
	taskResults = codec.Must[scheduler.Result]()
	splits      = codec.Must[connector.Split]()
)

// cluster runs batches in the shape of an aggregate's: a map task for each slot, and a reduce task
// for each partition of the state, which is pinned where the last batch left it.
type cluster struct {
	*scheduler.Scheduler
	maps, reduces int
	splits        []connector.Split
	state         *scheduler.Node
	batch         int
	launched      chan *scheduler.Launch
	sent          int // bytes
}

func newCluster(workers int) *cluster {
	c := &cluster{Scheduler: scheduler.New(), maps: slots * workers, reduces: min(slots*workers, keyGroups)}
	c.launched = make(chan *scheduler.Launch, c.maps)
	for w := range workers {
		host := fmt.Sprintf("10.0.%d.%d", w/250, w%250)
		c.Add(&scheduler.Executor{
			Name:  fmt.Sprintf("%s:40123/driver-5f3a9c1e/%d", host, w),
			Hosts: []string{host}, Slots: slots, Allowance: 1 << 30, Send: c.send,
		})
	}
	for p := range c.maps {
		offsets := fmt.Appendf(nil, `{"topic":"clicks","id":"c3RyZWFtZC10ZXN0LWthZg","partition":%d,"from":1000000000,"to":1000100000}`, p)
		c.splits = append(c.splits, connector.Split{Partition: fmt.Sprint("clicks/", p), Range: offsets})
	}
	go c.work()
	return c
}

func (c *cluster) close() { close(c.launched) }

func (c *cluster) send(m scheduler.Message) {
	c.sent += len(messages.Encode(m))
	if m.Launch != nil {
		c.launched <- m.Launch
	}
}

// work plays all the workers. It encodes and decodes each result, though a real driver only decodes.
func (c *cluster) work() {
	for l := range c.launched {
		r := scheduler.Result{Task: l.Task, Notes: []scheduler.Note{{About: scheduler.Part{Node: l.Stage, Partition: l.Partition}, Value: make([]byte, 32)}}}
		if l.Stage.N == writeNode {
			r.Kept = []scheduler.Kept{{Part: scheduler.Part{Node: scheduler.ID{Scope: l.Stage.Scope, N: stateNode}, Partition: l.Partition}}}
		}
		r, _ = taskResults.Decode(taskResults.Encode(r)) // it has just been encoded
		c.Finish(r)
	}
}

// The nodes of a batch.
const (
	mapNode = iota
	stateNode
	writeNode
)

func (c *cluster) runBatch(ctx context.Context) error {
	c.batch++
	node := func(n, partitions int, parents ...scheduler.Dependency) *scheduler.Node {
		node := &scheduler.Node{ID: scheduler.ID{Scope: fmt.Sprint("batch ", c.batch), N: n}, Name: "operator", Site: "clicks.sql:12", Partitions: partitions}
		node.DependOn(parents...)
		c.Graph().Add(node)
		return node
	}
	c.Publish(make([]byte, planBytes))
	read := node(mapNode, c.maps)
	read.Give = func(p int) []byte { return splits.Encode(c.splits[p]) }
	parents := []scheduler.Dependency{{Parent: read}}
	if c.state != nil {
		c.state.DependOn() // as a checkpoint does
		parents = append(parents, scheduler.OneToOne(c.state))
	}
	c.state = node(stateNode, c.reduces, parents...)
	c.state.Pinned = true
	write := node(writeNode, c.reduces, scheduler.OneToOne(c.state))

	outcome, err := c.Run(ctx, scheduler.Job{Action: write, Partitions: write.AllPartitions()})
	if err == nil && outcome.Tasks != c.maps+c.reduces {
		return fmt.Errorf("batch %d ran %d tasks, not %d", c.batch, outcome.Tasks, c.maps+c.reduces)
	}
	return err
}
