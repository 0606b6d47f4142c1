// Package connectortest checks that a source or a sink keeps the contracts of
// package connector. streamd's own connectors run it, and so can yours:
//
//	func TestContract(t *testing.T) {
//		connectortest.Sink(t, func(t *testing.T) connectortest.Target {
//			queue := newQueue(t)
//			return connectortest.Target{
//				New:  func() connector.Sink { return myqueue.Sink(queue.URL) },
//				Read: func() []int64 { return numbersIn(queue) },
//			}
//		})
//	}
//
// Each call of New stands for another process. A process that crashes is simply not
// called again, with its transactions left open, which is also how one that hangs looks.
package connectortest

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Schema is that of every row in these tests: one BIGINT, named n.
var Schema = record.Schema{{Name: "n", Type: record.Type{Kind: record.BigInt}}}

// Target is a place that nothing has written to.
type Target struct {
	// New returns a sink that writes there.
	New func() connector.Sink
	// Read returns the n of each row that a reader sees there, in any order. If the sink's Writers are
	// Deleters, n must be its key, and Read leaves out the rows that have been deleted.
	Read func() []int64
	// AtLeastOnce says that the sink keeps no markers: it may publish a row early or
	// again, and cannot fence a driver or refuse a checkpoint.
	AtLeastOnce bool
}

// Sink runs the tests of a sink, each on a fresh target.
func Sink(t *testing.T, fresh func(*testing.T) Target) {
	run := func(name string, markers bool, test func(*pipeline)) {
		t.Run(name, func(t *testing.T) {
			p := &pipeline{T: t, Target: fresh(t), id: newID()}
			if markers && p.AtLeastOnce {
				t.Skip("the sink is at-least-once")
			}
			test(p)
		})
	}
	run("batches are published", false, published)
	for step, name := range crashes {
		run("a crash "+name, false, func(p *pipeline) { crash(p, step) })
	}
	run("a lost attempt runs on", false, lostAttempt)
	run("attempts race", false, racingAttempts)
	run("an aborted attempt publishes nothing", true, aborted)
	run("an older driver is fenced", true, fenced)
	run("an older checkpoint is refused", true, olderCheckpoint)
	run("another pipeline is refused", true, otherPipeline)
	run("outputs keep their own markers", false, twoOutputs)
	run("rows are deleted by key", true, deleted)
	run("a deletion is published once", true, deletedOnce)
}

func newID() string { return hex.EncodeToString([]byte(rand.Text()[:8])) }

type pipeline struct {
	*testing.T
	Target
	id    string
	epoch int64
}

// process is one process's sink, under one driver.
type process struct {
	*pipeline
	sink connector.Sink
	out  connector.Output
}

func (p *pipeline) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// worker returns a process whose sink is never opened.
func (p *pipeline) worker() process {
	sink := p.New()
	p.Cleanup(func() { _ = sink.Close() })
	return process{p, sink, connector.Output{Pipeline: p.id, Name: "out", Epoch: p.epoch, Schema: Schema}}
}

func (p *pipeline) tryStart(from connector.Resume) (process, error) {
	p.epoch++
	driver := p.worker()
	check := driver.sink.Properties(Schema).CheckResume
	var foreseen error
	if check != nil {
		foreseen = check(p.Context(), driver.out, from)
	}
	err := driver.sink.Open(p.Context(), driver.out, from)
	if check != nil && (foreseen == nil) != (err == nil) {
		p.Errorf("CheckResume gave %v, and then Open gave %v", foreseen, err)
	}
	return driver, err
}

func (p *pipeline) start(done, planned int64) process {
	p.Helper()
	driver, err := p.tryStart(connector.Resume{Done: done, Planned: planned})
	p.must(err)
	return driver
}

// rowsOf returns the rows of a partition. Partition 1 has none, and partition 0 of
// batch 2 has enough that a sink is likely to send some before it is finished.
func rowsOf(batch int64, partition int) (ns []int64) {
	count := map[int]int64{0: 3, 2: 5, 3: 1}[partition]
	if batch == 2 && partition == 0 {
		count = 60_000
	}
	for i := range count {
		ns = append(ns, batch*1e15+int64(partition)*1e6+i)
	}
	return ns
}

func partitionsOf(batch int64) int { return 3 + int(batch%2) }

// write begins an attempt and gives it all its rows, with an origin in every other partition.
func (p process) write(batch int64, partition int) (connector.Writer, error) {
	w, err := p.sink.Begin(p.Context(), p.out, batch, partition)
	if err != nil {
		return nil, err
	}
	a := &attempt{Writer: w}
	p.Cleanup(a.Abort)
	for ns := range slices.Chunk(rowsOf(batch, partition), record.BatchRows) {
		b := record.NewBatch(Schema)
		b.Len, b.Columns[0].Ints = len(ns), ns
		if partition == 0 {
			b.Origin.Raw = &record.Raw{Values: make([][]byte, len(ns))}
			for i := range ns {
				b.Origin.Index = append(b.Origin.Index, int32(i))
			}
		}
		if err := w.Write(b); err != nil {
			a.Abort()
			return nil, err
		}
	}
	return a, nil
}

// attempt wraps a Writer so that Abort is called as the engine calls it: at most once, and not after a successful Finish.
type attempt struct {
	connector.Writer
	ended bool
}

func (a *attempt) Finish() ([]byte, error) {
	receipt, err := a.Writer.Finish()
	a.ended = err == nil
	if err != nil {
		a.Abort()
	}
	return receipt, err
}

func (a *attempt) Abort() {
	if !a.ended {
		a.ended = true
		a.Writer.Abort()
	}
}

// task writes a partition, again while the error is marked with connector.Retry.
func (p process) task(batch int64, partition int) (receipt []byte, err error) {
	for range 20 {
		var w connector.Writer
		w, err = p.write(batch, partition)
		if err == nil {
			receipt, err = w.Finish()
		}
		var passing interface{ Retryable() bool }
		if !errors.As(err, &passing) || !passing.Retryable() {
			break
		}
	}
	return receipt, err
}

// tasks writes the partitions of a batch from the given one on.
func (p process) tasks(batch int64, from int) (receipts [][]byte, err error) {
	for partition := from; partition < partitionsOf(batch) && err == nil; partition++ {
		var receipt []byte
		receipt, err = p.task(batch, partition)
		receipts = append(receipts, receipt)
	}
	return receipts, err
}

// run writes and commits a batch, all in the driver's process.
func (p process) run(batch int64) error {
	receipts, err := p.tasks(batch, 0)
	if err != nil {
		return err
	}
	return p.sink.Commit(p.Context(), batch, receipts)
}

// finish commits a batch whose partition 0 has been written, with a worker doing the rest.
func (p process) finish(batch int64, first []byte) {
	p.Helper()
	rest, err := p.worker().tasks(batch, 1)
	p.must(err)
	p.must(p.sink.Commit(p.Context(), batch, append([][]byte{first}, rest...)))
}

// expect flushes, and checks that a reader sees just these batches.
func (p process) expect(batches ...int64) {
	p.Helper()
	p.must(p.sink.Flush(p.Context()))
	var want []int64
	for _, batch := range batches {
		for partition := range partitionsOf(batch) {
			want = append(want, rowsOf(batch, partition)...)
		}
	}
	got := slices.Sorted(slices.Values(p.Read()))
	slices.Sort(want)
	if p.AtLeastOnce {
		got = slices.Compact(got)
	}
	if !slices.Equal(got, want) {
		p.Fatalf("the sink holds %d rows, %d of them distinct, and not the %d of batches %v", len(got), len(slices.Compact(got)), len(want), batches)
	}
}

func published(p *pipeline) {
	driver := p.start(0, 0)
	receipt, err := p.worker().task(1, 0)
	p.must(err)
	driver.finish(1, receipt)
	driver.expect(1)
	p.must(driver.sink.Commit(p.Context(), 2, nil))
	p.must(driver.run(3))
	p.must(errors.Join(driver.sink.Flush(p.Context()), driver.sink.Close()))
	p.start(3, 3).expect(1, 3)
}

var crashes = []string{"before any row", "while writing", "between partitions", "before the commit", "after the commit", "after the flush"}

// crash stops batch 2 at a step, then does the same during recovery, and then recovers.
func crash(p *pipeline, step int) {
	driver := p.start(0, 0)
	p.must(driver.run(1))
	for range 2 {
		var w connector.Writer
		receipts := make([][]byte, 1)
		steps := []func() (err error){
			func() (err error) { w, err = driver.write(2, 0); return err },
			func() (err error) { receipts[0], err = w.Finish(); return err },
			func() error {
				rest, err := driver.tasks(2, 1)
				receipts = append(receipts, rest...)
				return err
			},
			func() error { return driver.sink.Commit(p.Context(), 2, receipts) },
			func() error { return driver.sink.Flush(p.Context()) },
		}
		for _, next := range steps[:step] {
			p.must(next())
		}
		driver = p.start(1, 2)
	}
	p.must(driver.run(2))
	p.must(driver.run(3))
	driver.expect(1, 2, 3)
}

func lostAttempt(p *pipeline) {
	driver := p.start(0, 0)
	lost, err := p.worker().write(2, 0)
	p.must(err)
	receipt, err := p.worker().task(2, 0)
	p.must(err)
	driver.finish(2, receipt)
	p.must(driver.run(3))
	_, _ = lost.Finish() // it may fail, and nobody would hear of it
	_, _ = p.worker().task(2, 2)
	driver.expect(2, 3)
}

func racingAttempts(p *pipeline) {
	driver := p.start(0, 0)
	var (
		racing   sync.WaitGroup
		receipts [3][]byte
		errs     [3]error
	)
	for i := range receipts {
		worker := p.worker()
		racing.Go(func() { receipts[i], errs[i] = worker.task(1, 0) })
	}
	racing.Wait()
	winner := slices.Index(errs[:], nil)
	if winner < 0 {
		p.Fatal(errors.Join(errs[:]...))
	}
	driver.finish(1, receipts[winner])
	driver.expect(1)
}

func aborted(p *pipeline) {
	driver := p.start(0, 0)
	w, err := driver.write(2, 0)
	p.must(err)
	w.Abort()
	driver.expect()
	p.must(driver.run(2))
	driver.expect(2)
}

func fenced(p *pipeline) {
	old := p.start(0, 0)
	p.must(old.run(1))
	suspended, err := old.write(2, 0)
	p.must(err)
	driver := p.start(1, 1)
	if receipt, err := suspended.Finish(); err == nil && old.sink.Commit(p.Context(), 2, [][]byte{receipt}) == nil {
		p.Error("the older driver finished a batch that it had begun")
	}
	if old.run(3) == nil {
		p.Error("the older driver wrote another batch")
	}
	if old.sink.Open(p.Context(), old.out, connector.Resume{Done: 1, Planned: 1}) == nil {
		p.Error("the older driver opened the sink again")
	}
	p.must(driver.run(4))
	driver.expect(1, 4)
}

func olderCheckpoint(p *pipeline) {
	driver := p.start(0, 0)
	p.must(errors.Join(driver.run(1), driver.run(3)))
	if _, err := p.tryStart(connector.Resume{Done: 1, Planned: 2}); !errors.Is(err, connector.ErrSinkAhead) {
		p.Fatalf("a log that ends at batch 2 gave %v and not connector.ErrSinkAhead, though the sink holds batch 3", err)
	}
	p.must(driver.run(4)) // the refused start has fenced nobody
	driver.expect(1, 3, 4)

	// The engine opens a sink with a log that ends one batch early, to learn whether the sink holds any of that batch.
	driver = p.start(3, 4)
	if err := driver.sink.Open(p.Context(), driver.out, connector.Resume{Done: 3, Planned: 3}); !errors.Is(err, connector.ErrSinkAhead) {
		p.Fatalf("a second Open, with a log that ends one batch early, gave %v", err)
	}
	p.must(driver.sink.Open(p.Context(), driver.out, connector.Resume{Done: 3, Planned: 4}))
	p.must(driver.run(5))
	driver.expect(1, 3, 4, 5)
}

func otherPipeline(p *pipeline) {
	first := p.start(0, 0)
	p.must(first.run(3))
	first.expect(3)
	other := &pipeline{T: p.T, Target: p.Target, id: newID()}
	if _, err := other.tryStart(connector.Resume{}); err == nil {
		p.Fatal("a new pipeline was accepted, though the sink holds another's output")
	}
	second, err := other.tryStart(connector.Resume{Share: true})
	p.must(err)
	p.must(second.run(1))
	second.expect(1, 3)
}

func twoOutputs(p *pipeline) {
	first := p.start(0, 0)
	second := p.worker()
	second.out.Name = "another/'name"
	p.must(second.sink.Open(p.Context(), second.out, connector.Resume{}))
	p.must(errors.Join(first.run(3), first.sink.Flush(p.Context()), second.run(1)))
	second.expect(1, 3)
}
