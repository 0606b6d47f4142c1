package scheduler

import "github.com/streamd/streamd/shuffle"

// Discard frees the map output of a node's ancestors within the node's scope. It does so only in a local run, where no worker can
// be lost and so recovery never needs that output. A later job that needs the output computes it again.
func (s *Scheduler) Discard(last *Node) {
	if !s.Local() {
		return
	}
	for _, d := range last.Dependencies() {
		if n := d.Parent; n.ID.Scope == last.ID.Scope && !n.discarded {
			n.discarded = true
			s.Discard(n)
			if d.Narrow == nil {
				s.Forget(n)
				n.outputs.Range(func(partition, out any) bool {
					n.outputs.Delete(partition)
					out.(*shuffle.Output).Free()
					return true
				})
			}
		}
	}
}
