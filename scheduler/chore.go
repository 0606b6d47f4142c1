package scheduler

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

// replicate makes the next worker copy a cached partition that has no replica. The job does not end until the copy has succeeded or failed.
func (s *Scheduler) replicate(j *job, p piece) {
	at, holder := p.place(), p.heldBy()
	to := s.executors[(slices.Index(s.executors, holder)+1)%len(s.executors)]
	if at.replica.alive() || to == holder || to.stalled > 0 || at.copied == [2]*Executor{holder, to} {
		return
	}
	at.copied = [2]*Executor{holder, to}
	j.copies++
	s.launch(&attempt{job: j, piece: p, chore: copyChore, cached: []piece{p}}, to)
}

// ErrNotHeld says that a cached partition has been evicted or lost.
var ErrNotHeld = errors.New("the partition is no longer cached")

// savesAtOnce limits the partitions that are saved in parallel, to leave the disks and the cores to the job.
const savesAtOnce = 4

// Save calls Cache.Save for each of a node's partitions, where it is held. The job
// function may go on meanwhile, on the workers too.
func (s *Scheduler) Save(ctx context.Context, n *Node, target []byte) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(savesAtOnce)
	for partition := range n.Partitions {
		group.Go(func() error {
			_, err := s.await(ctx, Job{Action: n, Partitions: []int{partition}, Background: true}, func(j *job) {
				if p := (piece{n, partition}); p.heldBy() == nil {
					s.end(j, ErrNotHeld)
				} else {
					j.target = target
					s.launch(&attempt{job: j, piece: p, chore: saveChore}, p.heldBy())
				}
			})
			return err
		})
	}
	return group.Wait()
}

// finishChore handles the end of a chore. Its failure f is nil if it succeeded. Chores are not retried.
func (s *Scheduler) finishChore(a *attempt, f *Failure) {
	switch j := a.job; {
	case a.chore == copyChore:
		j.copies--
		if j.complete() {
			s.end(j, nil)
		}
	case f == nil:
		s.end(j, nil)
	case f.Stale:
		s.end(j, ErrNotHeld)
	default:
		s.end(j, f)
	}
}
