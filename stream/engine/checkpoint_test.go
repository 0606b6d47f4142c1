package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/streamd/streamd/stream/ledger"
)

const testMaxHeld = 1000

func (f *fixture) checkpointer() *checkpointer {
	cp := &checkpointer{
		graph: f.graph, folder: f.folder, progress: f.progress, sources: f.sources, tables: &tableSet{},
		maxHeld: func() int64 { return testMaxHeld }, options: f.options,
	}
	f.Cleanup(cp.background.Wait)
	return cp
}

// pass logs and builds the next batch, and moves past it without running it. A checkpoint computes its state from the lineage.
func (f *fixture) pass(word string) {
	p := f.plan(f.progress.Batch+1, word)
	p.Before = f.progress.Ending()
	_, err := f.folder.logPlan(f.Context(), p)
	f.must(err)
	f.graph.step(f.Context(), step{Run: &run{Plan: p}})
	f.progress.Advance(p, &ledger.Completion{Batch: p.Batch})
	f.source.position++
}

func TestTheCheckpointerSavesTheStateAndCutsTheLineage(t *testing.T) {
	f := started(t)
	cp := f.checkpointer()
	for _, word := range []string{"7", "8", "7"} {
		f.pass(word)
	}
	f.must(cp.saveNow(t.Context()))
	f.must(cp.awaitCleaning())

	h, err := ledger.ReadHistory(t.Context(), f.folder.Store)
	f.must(err)
	c, id := h.Checkpoint, f.graph.operators[0].id
	if c.Batch != 3 || string(c.Positions["in"]) != "3" || c.State[id].Live.Keys != 2 || c.ShortName(id) != "once" {
		t.Errorf("the checkpoint is %+v", c)
	}
	log, err := f.folder.Store.List(t.Context(), "log")
	if err != nil || len(log) > 0 || len(f.graph.batches) > 0 {
		t.Errorf("the log still has %v, and the lineage %d batches; the error is %v", log, len(f.graph.batches), err)
	}
}

func TestTheCheckpointerBeginsOnceOneIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		batches   int
		took, age time.Duration
		held      int64
		due       bool
	}{
		"no batch":     {age: checkpointEvery},
		"nearly":       {batches: maxLineage - 1, took: maxReplay - time.Microsecond, age: checkpointEvery - 1, held: testMaxHeld - 1},
		"many batches": {batches: maxLineage, due: true},
		"slow batches": {batches: 1, took: maxReplay, due: true},
		"old batches":  {batches: 1, age: checkpointEvery, due: true},
		"much memory":  {batches: 1, held: testMaxHeld, due: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := started(t)
			cp := f.checkpointer()
			for range c.batches {
				f.pass("7")
			}
			cp.add(&outcome{Completion: ledger.Completion{Took: c.took.Microseconds()}, held: c.held})
			f.now = f.now.Add(c.age)
			f.must(cp.saveIfDue(t.Context()))
			if begun := cp.saving != nil; begun != c.due {
				t.Errorf("a checkpoint has begun: %t", begun)
			}
		})
	}
}

func TestTheCheckpointerSavesNoPositionsThatAreBetweenBatches(t *testing.T) {
	f := started(t)
	f.pass("7")
	f.sources.torn = errors.New("a source failed to advance")
	err := f.checkpointer().saveNow(t.Context())
	saved, _ := f.folder.Store.List(t.Context(), "checkpoints")
	if !errors.Is(err, f.sources.torn) || len(saved) > 0 {
		t.Errorf("got the error %v, and the checkpoints %v", err, saved)
	}
}
