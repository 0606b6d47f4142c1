package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/stream/connector"
)

func (f *fixture) executor() *executor {
	return &executor{graph: f.graph, sources: f.sources, sinks: f.sinks, folder: f.folder, progress: f.progress, options: f.options}
}

func (f *fixture) wantDone(batches int, commits ...string) {
	f.Helper()
	if f.progress.Batch != int64(batches) || f.source.position != batches || !slices.Equal(f.sink.commits, commits) {
		f.Errorf("the progress is at batch %d and the source at %d, and the sink has %q; want %d and %q",
			f.progress.Batch, f.source.position, f.sink.commits, batches, commits)
	}
}

func TestTheExecutorCommitsEachBatchAndMovesPastIt(t *testing.T) {
	f := started(t)
	e := f.executor()
	for i, word := range []string{"7", "7", "8"} {
		_, err := e.run(t.Context(), f.plan(int64(i+1), word), nil)
		f.must(err)
	}
	f.wantDone(3, "1 [7]", "2 []", "3 [8]")
}

func TestTheExecutorWritesAgainOnlyForAFailureThatMayPass(t *testing.T) {
	lost := connector.Retry(errors.New("lost"))
	for name, c := range map[string]struct {
		failures []error
		commits  []string
	}{
		"passing":  {slices.Repeat([]error{lost}, maxRewrites), []string{"1 [7]"}},
		"repeated": {slices.Repeat([]error{lost}, maxRewrites+1), nil},
		"lasting":  {[]error{errors.New("refused")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := started(t)
			f.sink.failures = c.failures
			_, err := f.executor().run(t.Context(), f.plan(1, "7"), nil)
			if (err == nil) != (c.commits != nil) {
				t.Errorf("got the error %v", err)
			}
			f.wantDone(len(c.commits), c.commits...)
		})
	}
}

func TestTheExecutorReplaysAPublishedBatchIntoTheStateAlone(t *testing.T) {
	first := started(t)
	done, err := first.executor().run(t.Context(), first.plan(1, "7"), nil)
	first.must(err)

	f := started(t)
	e := f.executor()
	_, err = e.run(t.Context(), f.plan(1, "7"), &done.Completion)
	f.must(err)
	_, err = e.run(t.Context(), f.plan(2, "7"), nil)
	f.must(err)
	f.wantDone(2, "2 []")

	changed := started(t)
	_, err = changed.executor().run(t.Context(), changed.plan(1, "8"), &done.Completion)
	if err == nil || !strings.Contains(err.Error(), "its replay differs") {
		t.Errorf("a replay of other input gives the error %v", err)
	}
	changed.wantDone(0)
}
