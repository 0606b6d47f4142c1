package pregel_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/pregel"
	"github.com/streamd/streamd/rdd/rddtest"
)

type (
	node    = pregel.Node[int, int, bool]
	vertex  = pregel.Vertex[int, int, bool, int]
	program = pregel.Program[int, int, bool, int]
)

// onRing runs a program on a ring of so many vertices, each with its id for a value. It loses
// a worker in superstep 2.
func onRing(t *testing.T, size int, p program, want string) {
	for _, workers := range []int{0, 2} {
		c, p, compute := &rddtest.Cluster{Workers: workers, Partitions: 3, Checkpoints: t.TempDir()}, p, p.Compute
		lose := make(chan bool, 1)
		lose <- workers > 0
		close(lose)
		p.Compute = func(v *vertex, messages []int) {
			if v.Superstep == 2 && <-lose {
				c.Lose(0)
			}
			compute(v, messages)
		}
		if err := c.Run(t.Context(), func(ctx context.Context, rc *rdd.Context) error {
			graph, supersteps, err := p.Run(ctx, rdd.Map(rdd.Range(rc, 0, size, 2), func(id int) rdd.Pair[int, node] {
				return rdd.KV(id, node{Value: id, Edges: []pregel.Edge[int, bool]{{To: (id + 1) % size}}})
			}))
			if err != nil {
				return err
			}
			rows, err := rdd.Collect(ctx, graph)
			slices.SortFunc(rows, func(a, b rdd.Pair[int, node]) int { return a.Key - b.Key })
			if got := fmt.Sprint(supersteps, rows); err == nil && got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			} else if p.CheckpointEvery > 0 && strings.Count(graph.Lineage(), "fullJoin") > p.CheckpointEvery {
				return fmt.Errorf("the lineage is not cut:\n%s", graph.Lineage())
			}
			return err
		}); err != nil {
			t.Error(err)
		}
	}
}

func spreadMaximum(v *vertex, messages []int) {
	if greatest := slices.Max(append(messages, v.Value)); greatest > v.Value || v.Superstep == 0 {
		v.Value = greatest
		v.Send(v.Edges[0].To, greatest)
	}
	v.VoteToHalt()
}

func TestRunsUntilAllHaveHalted(t *testing.T) {
	onRing(t, 4, program{Compute: spreadMaximum, CheckpointEvery: 2}, "5 [{0 {3 [{1 false}]}} {1 {3 [{2 false}]}} {2 {3 [{3 false}]}} {3 {3 [{0 false}]}}]")
	onRing(t, 3, program{Compute: spreadMaximum, MaxSupersteps: 2}, "2 [{0 {2 [{1 false}]}} {1 {1 [{2 false}]}} {2 {2 [{0 false}]}}]")
}

func TestCombinerLeavesOneMessage(t *testing.T) {
	p := program{Compute: func(v *vertex, messages []int) {
		if v.VoteToHalt(); v.Superstep == 0 {
			v.Send(0, 10)
		} else {
			v.Value = 100*len(messages) + messages[0]
		}
	}}
	onRing(t, 3, p, "2 [{0 {310 [{1 false}]}} {1 {1 [{2 false}]}} {2 {2 [{0 false}]}}]")
	p.Combine = func(a, b int) int { return a + b }
	onRing(t, 3, p, "2 [{0 {130 [{1 false}]}} {1 {1 [{2 false}]}} {2 {2 [{0 false}]}}]")
}

func TestTopologyChanges(t *testing.T) {
	p := program{Compute: func(v *vertex, _ []int) {
		if v.VoteToHalt(); v.ID == 0 {
			v.RemoveEdges(1)
			v.AddEdge(7, true)
			v.RemoveVertex(1)
			v.RemoveVertex(2)
			v.AddVertex(2, node{Value: 22})
			v.AddVertex(3, node{Value: 33})
			v.Send(8, 0)
		}
	}}
	const rest = "2 [{0 {0 [{7 true}]}} {2 {22 []}} {3 {3 [{0 false}]}}"
	onRing(t, 4, p, rest+"]")
	p.Missing = func(id int) int { return -id }
	onRing(t, 4, p, rest+" {8 {-8 []}}]")
}
