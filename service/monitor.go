package service

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Monitor follows one pipeline, across its restarts. It is safe for concurrent use.
type Monitor struct {
	name string

	mu     sync.Mutex
	status Status
	drawn  time.Time

	scheduler *scheduler.Scheduler
}

// NewMonitor returns the monitor of a pipeline that is starting.
func NewMonitor(name string) *Monitor {
	return &Monitor{name: name, status: Status{Summary: Summary{Name: name, State: Starting, Totals: Totals{Rejected: map[string]int64{}}}}}
}

func (m *Monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

// Set says what the pipeline is doing, and why if it has failed.
func (m *Monitor) Set(state State, err error) {
	m.update(func(s *Status) {
		if s.State, s.Error = state, ""; err != nil {
			s.Error = err.Error()
		}
	})
}

// Attach has a run report to the monitor. It takes OnBatch and OnCheckpoint, and follows any OnPlan.
func (m *Monitor) Attach(o *engine.Options, s *scheduler.Scheduler) {
	m.update(func(status *Status) {
		m.scheduler = s
		status.Checkpoint, status.Interval = o.Checkpoint.Path(""), o.Interval.Seconds()
	})
	o.Sample, o.OnBatch, o.OnCheckpoint = true, m.batch, m.checkpoints
	before := o.OnPlan
	o.OnPlan = func(standing engine.Standing) {
		if before != nil {
			before(standing)
		}
		m.plan(standing)
	}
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
	m.update(func(s *Status) {
		t, point := &s.Totals, s.point()
		t.Batches, t.Seconds = t.Batches+1, t.Seconds+r.Took.Seconds()
		t.Read, t.Used, t.Filtered = t.Read+r.Read, t.Used+r.Used, t.Filtered+r.Filtered
		t.Unmatched, t.Written = t.Unmatched+r.Unmatched, t.Written+r.Written
		for reason, n := range r.Rejected {
			t.Rejected[string(reason)] += n
		}
		s.Batch, s.Took = r.Batch, r.Took.Seconds()
		point.Read, point.Took = point.Read+r.Read, max(point.Took, s.Took)

		s.States = nil
		for _, name := range slices.Sorted(maps.Keys(r.State)) {
			s.States = append(s.States, StateSize{name, r.State[name].Keys, r.State[name].Bytes})
		}
		for _, output := range slices.Sorted(maps.Keys(r.Samples)) {
			for _, row := range r.Samples[output] {
				s.Results = append(s.Results[max(0, len(s.Results)+1-keptResults):], Result{r.Batch, output, row})
			}
		}
		// A batch that only closes windows says little of where the time goes.
		if since := time.Since(m.drawn); since >= time.Second && r.Read > 0 || since >= time.Minute {
			m.drawn, s.Graph = time.Now(), draw(r)
		}
	})
}

const keptResults = 20

func eventTime(t int64) *time.Time {
	if t == windows.Beginning || t >= windows.End {
		return nil
	}
	return new(time.UnixMicro(t).UTC())
}

func (m *Monitor) plan(standing engine.Standing) {
	m.update(func(s *Status) {
		if s.State == Starting {
			s.State, s.Error = Running, ""
		}
		s.Partitions, s.Waits, s.Lag = nil, nil, 0
		lags := map[string]int64{}
		for _, p := range standing.Partitions {
			s.Partitions = append(s.Partitions, Partition{p.Source, p.Name, p.Lag, p.Blocked, eventTime(p.Latest)})
			if s.Lag += p.Lag; p.Lag > 0 && len(lags) < chartedPartitions {
				lags[p.Source+" "+p.Name] = p.Lag
			}
		}
		s.point().Lag = lags
		for _, w := range standing.Waits {
			s.Waits = append(s.Waits, Wait{w.Operator, w.String(), eventTime(w.Watermark)})
		}
	})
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
	s, tasks := m.status, m.scheduler
	s.Totals.Rejected, s.Points, s.Results = maps.Clone(s.Totals.Rejected), slices.Clone(s.Points), slices.Clone(s.Results)
	m.mu.Unlock()
	if tasks != nil && (s.State == Starting || s.State == Running || s.State == Draining) {
		for _, w := range tasks.Status().Workers {
			s.Workers = append(s.Workers, Worker(w))
		}
		budget := tasks.Memory()
		s.Memory = &Memory{budget.Limit(), budget.Reserved(), budget.Output().Used()}
	}
	return s
}
