package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Monitor follows one pipeline, across its restarts. It is safe for concurrent use.
type Monitor struct {
	name    string
	lasting bool // its events are stored
	events  eventLog

	mu         sync.Mutex
	status     Status
	drawn      time.Time
	stall      engine.Stall
	waits      []engine.Wait
	recovering bool              // it has stalled, and made no progress since
	variables  map[string]string // maps each variable's value to ${NAME}, to hide the value in events
	sampled    int64             // how many result rows have been sampled
	// unattached is when the pipeline began to wait for its cluster, or zero.
	unattached time.Time

	scheduler *scheduler.Scheduler
}

// NewMonitor returns the monitor of a pipeline that is starting. With lasting, it keeps the events in the checkpoint folder.
func NewMonitor(name string, lasting bool) *Monitor {
	return &Monitor{
		name: name, lasting: lasting, unattached: time.Now(), variables: map[string]string{},
		status: Status{Summary: Summary{Name: name, State: Starting, Totals: Totals{Rejected: map[string]int64{}}}},
	}
}

// Define says what the pipeline is.
func (m *Monitor) Define(d Definition) {
	d.SQL = sql.WithoutLogins(d.SQL)
	m.update(func(s *Status) { s.Definition = d })
}

func (m *Monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

// Set says what the pipeline is doing, and why if it has failed.
func (m *Monitor) Set(state State, err error) {
	m.update(func(s *Status) {
		s.State, s.Error, m.unattached = state, "", time.Now()
		if err != nil {
			s.Error = err.Error()
		}
	})
}

// Recall fills in the pipeline's progress from its checkpoint folder, so that a pipeline which is not running has a status too.
func (m *Monitor) Recall(ctx context.Context, store storage.Store) error {
	standing, err := ledger.ReadStanding(ctx, store)
	if err != nil {
		return err
	}
	m.checkpoints(standing.Checkpoints)
	m.update(func(s *Status) {
		s.Batch, s.Totals, s.Rejecting = standing.Batch, totalsOf(standing.Totals), ifMostlyRejected(standing.Lately)
	})
	return nil
}

func ifMostlyRejected(l ledger.Lately) *ledger.Lately {
	if !l.IsMostlyRejected() {
		return nil
	}
	return &l
}

func totalsOf(t ledger.Totals) Totals {
	rejected := map[string]int64{}
	for reason, n := range t.Rejected {
		rejected[string(reason)] = n
	}
	return Totals{
		Batches: t.Batches, Seconds: float64(t.Took) / 1e6, Read: t.Read, Used: t.Used, Filtered: t.Filtered,
		Rejected: rejected, Retried: t.Retried, Unmatched: t.Unmatched, Written: t.Written,
	}
}

// Attach makes a run report to the monitor, until detach is called. It replaces the callbacks in the
// options, except that it still calls any existing OnPlan first.
func (m *Monitor) Attach(ctx context.Context, o *engine.Options, s *scheduler.Scheduler) (detach func()) {
	if o.Rebuild == engine.PrepareRebuild {
		m.attachRebuild(o)
		return func() {}
	}
	_ = m.Recall(ctx, o.Checkpoint) // the run reads the same files, and says what is wrong with them
	m.update(func(status *Status) {
		m.scheduler, m.unattached, status.Operators = s, time.Time{}, nil
		status.point().First = true
		status.Checkpoint, status.Interval = o.Checkpoint.Path(""), o.Interval.Seconds()
	})
	o.Sample, o.OnBatch, o.OnCheckpoint, o.OnLag = true, m.batch, m.checkpoints, m.lag
	o.OnRebuild = m.rebuilding
	rebuilds := o.Rebuild == engine.RebuildFirst
	before := o.OnPlan
	o.OnPlan = func(standing engine.Standing) {
		if before != nil {
			before(standing)
		}
		if rebuilds {
			rebuilds = false
			m.update(func(s *Status) { s.Rebuild = nil })
		}
		m.plan(standing)
	}
	return m.attachEvents(o, s)
}

const keptPoints = 300

// point returns the chart's point for this second.
func (s *Status) point() *Point {
	now := time.Now().Unix()
	if n := len(s.Points); n == 0 || s.Points[n-1].Second != now {
		s.Points = append(s.Points[max(0, n+1-keptPoints):], Point{Second: now})
	}
	return &s.Points[len(s.Points)-1]
}

func (m *Monitor) batch(r engine.Report) {
	m.progressed()
	m.update(func(s *Status) {
		point := s.point()
		s.Batch, s.Took, s.Totals = r.Batch, r.Took.Seconds(), totalsOf(r.Totals)
		s.ReadInProcess += r.Read
		s.Rejecting = ifMostlyRejected(r.Lately)
		point.Read, point.Took = point.Read+r.Read, max(point.Took, s.Took)

		for i, w := range m.waits {
			if next, known := r.NextWindows[w.Operator]; known {
				m.waits[i].Next = next
			}
		}
		s.Operators, s.States = withBatch(s.Operators, r), nil
		for _, name := range slices.Sorted(maps.Keys(r.State)) {
			s.States = append(s.States, StateSize{name, r.State[name].Keys, r.State[name].Bytes})
		}
		for _, output := range slices.Sorted(maps.Keys(r.Samples)) {
			for _, row := range r.Samples[output] {
				m.sampled++
				s.Results = append(s.Results[max(0, len(s.Results)+1-keptResults):], Result{r.Batch, m.sampled, r.Time, output, row})
			}
		}
		// A batch that only closes windows says little of where the time goes.
		if since := time.Since(m.drawn); since >= time.Second && r.Read > 0 || since >= time.Minute {
			m.drawn, s.Graph = time.Now(), draw(r)
		}
	})
}

const keptResults = 20

// withBatch returns a batch's operators, with the batch's figures added to their earlier totals.
// Operators that share a name are matched in order.
func withBatch(before []Operator, r engine.Report) (after []Operator) {
	before = slices.Clone(before)
	for _, e := range r.Efforts() {
		o := Operator{Name: e.Operator, Role: e.Role}
		if at := slices.IndexFunc(before, func(b Operator) bool { return b.Name == o.Name && b.Role == o.Role }); at >= 0 {
			o = before[at]
			before = slices.Delete(before, at, at+1)
		}
		o.In, o.Out, o.Seconds = o.In+e.In, o.Out+e.Out, o.Seconds+e.Took.Seconds()
		if e.Role == engine.RoleStateful {
			o.Keys, o.Bytes = r.State[o.Name].Keys, r.State[o.Name].Bytes
		}
		after = append(after, o)
	}
	return after
}

func eventTime(t int64) *time.Time {
	if t == windows.Beginning || t >= windows.End {
		return nil
	}
	return new(time.UnixMicro(t).UTC())
}

func (m *Monitor) plan(standing engine.Standing) {
	m.progressed()
	m.update(func(s *Status) {
		if s.State == Starting {
			s.State, s.Error = Running, ""
		}
		s.Partitions = nil
		for _, p := range standing.Partitions {
			s.Partitions = append(s.Partitions, Partition{p.Source, p.Name, p.Lag, p.Retained, p.Blocked, p.Unreachable, eventTime(p.Latest)})
		}
		s.sumLag()
		s.Stale, s.Untended = nil, nil
		for _, t := range standing.Stale {
			s.Stale = append(s.Stale, TableFailure{t.Name, t.Since.UTC(), t.Err.Error()})
		}
		for _, t := range standing.Untended {
			s.Untended = append(s.Untended, TableFailure{t.Name, t.Since.UTC(), t.Err.Error()})
		}
		m.waits = slices.Clone(standing.Waits)
	})
}

// lag takes a measurement that was made while a batch was stuck.
func (m *Monitor) lag(source string, lags map[string]int64) {
	m.update(func(s *Status) {
		partitions, unlisted := slices.Clone(s.Partitions), maps.Clone(lags)
		for i, p := range partitions {
			if lag, measured := lags[p.Name]; measured && p.Source == source {
				partitions[i].Lag = lag
				delete(unlisted, p.Name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(unlisted)) {
			partitions = append(partitions, Partition{Source: source, Name: name, Lag: lags[name]})
		}
		s.Partitions = partitions
		s.sumLag()
	})
}

func (s *Status) sumLag() {
	s.Lag, s.Unreachable = 0, 0
	charted := map[string]int64{}
	for _, p := range s.Partitions {
		s.Lag += p.Lag
		if p.Unreachable {
			s.Unreachable++
		}
		if p.Lag > 0 && len(charted) < chartedPartitions {
			charted[p.Source+" "+p.Name] = p.Lag
		}
	}
	s.point().Lag = charted
}

const chartedPartitions = 32

func (m *Monitor) checkpoints(kept []ledger.Summary) {
	m.update(func(s *Status) {
		s.Checkpoints = nil
		for _, c := range slices.Backward(kept) {
			s.Checkpoints = append(s.Checkpoints, Checkpoint{c.Batch, c.Time, c.Bytes, c.Pinned})
		}
	})
}

// Status returns a copy of all that the monitor knows.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	s, tasks, stall := m.status, m.scheduler, m.stall
	if !m.unattached.IsZero() && time.Since(m.unattached) >= engine.DefaultStallAfter {
		stall = engine.Stall{Since: m.unattached, WaitingFor: "its workers to join, or its checkpoint folder to answer"}
	}
	s.Totals.Rejected, s.Points, s.Results = maps.Clone(s.Totals.Rejected), slices.Clone(s.Points), slices.Clone(s.Results)
	for _, w := range m.waits {
		s.Waits = append(s.Waits, Wait{w.Operator, w.String(), eventTime(w.Watermark)})
	}
	m.mu.Unlock()
	s.LastProblem = m.events.lastProblem()
	if s.State != Failed {
		s.RetryAt = nil
	}
	active := s.State == Starting || s.State == Running || s.State == Draining
	if active && !stall.Since.IsZero() {
		s.State, s.WaitingFor, s.WaitingSince = Stalled, stall.WaitingFor, new(stall.Since.UTC())
	}
	if active && tasks != nil {
		for _, w := range tasks.Status().Workers {
			s.Workers = append(s.Workers, Worker(w))
		}
		budget := tasks.Memory()
		s.Memory = &Memory{budget.Limit(), budget.Reserved(), budget.Output().Used()}
	}
	return s
}
