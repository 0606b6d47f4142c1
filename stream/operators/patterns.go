package operators

import (
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// KindPattern is the kind of a [Patterns].
const KindPattern Kind = "pattern"

// Patterns gives each key's rows in time order to a handler that finds patterns in them.
type Patterns[C any] struct {
	Keyed[C, C]
	// Lag is how far the event time of a match may be behind the watermark.
	Lag time.Duration
}

// Traits implements Operator.
func (p *Patterns[C]) Traits() (Traits, error) {
	t, err := p.Keyed.Traits()
	t.Lag = p.Lag
	return t, err
}

// Batch gives each key one turn with all of its rows, in at most state.Groups partitions.
func (p *Patterns[C]) Batch(input *rdd.RDD[C], partitions int) *rdd.RDD[C] {
	shuffled := route(input, min(partitions, state.Groups), windows.Beginning, p.NewEncoder, skipNone)
	start := func(marks Marks, out *collector) reducer {
		return &keyReducer{results: out, handle: p.NewHandler(), marks: marks, alarm: Never}
	}
	return reduceOnce(shuffled, "match", start, func() decoder[C] { return p.NewDecoder().ofValues() })
}

// Allowance returns how many bytes of working memory the handler may use.
func (k *Key) Allowance() int { return k.results.task.Allowance() }

// Cancelled returns an error once the task is no longer wanted. It is for a turn that may take long.
func (k *Key) Cancelled() error { return k.results.cancelled() }
