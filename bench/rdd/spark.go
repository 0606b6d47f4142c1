package main

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/bench/peer"
)

// spark is a JVM that runs Jobs.java, with the libraries and options of the streaming benchmark.
type spark struct{ *peer.Process }

func startSpark(ctx context.Context) (*spark, error) {
	process, err := peer.Project("bench/spark").Start(ctx, "Jobs")
	return &spark{process}, err
}

func (s *spark) run(j job, in input) (m measure, err error) {
	s.Ask(fmt.Sprintf("%s %d %d %s", j.name, in.size, in.partitions, in.text))
	err = s.Await(func(reply string) bool {
		_, err := fmt.Sscanf(reply, "done %d %d %g", &m.wall, &m.cpu, &m.result)
		return err == nil
	})
	return m, err
}
