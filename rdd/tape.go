package rdd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/scheduler"
)

// Tape is the log of a job: what its actions and its calls of Outside gave. With it, the job
// function can build the same RDDs again, and run none of them.
type Tape struct {
	Partitions int
	Lanes      map[string][][]byte
}

// deck records a tape, or plays one.
type deck struct {
	mu      sync.Mutex
	tape    *Tape
	playing bool
	built   []Replayed
	stopAt  string
}

// WithTape has the driver fill a tape as its job runs.
func WithTape(tape *Tape) Option {
	return func(c *Context) {
		*tape = Tape{c.partitions, map[string][][]byte{}}
		c.deck = &deck{tape: tape}
	}
}

func (d *deck) record(lane string, entry []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tape.Lanes[lane] = append(d.tape.Lanes[lane], entry)
}

var errStopped = errors.New("the replay has come far enough")

// next returns a lane's next recorded entry. Once the RDD stopAt has been built, it stops the job instead,
// so that the job cannot go on to change a variable which that RDD captures.
func (d *deck) next(lane string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	entries := d.tape.Lanes[lane]
	if len(entries) == 0 || slices.ContainsFunc(d.built, func(r Replayed) bool { return r.Node.ID.String() == d.stopAt }) {
		return nil, errStopped
	}
	d.tape.Lanes[lane] = entries[1:]
	return entries[0], nil
}

// Replayed is an RDD of a job that is replayed.
type Replayed struct {
	Node *scheduler.Node
	// Rows computes partitions, or all if none is given, and returns their rows as text.
	Rows func(ctx context.Context, partitions ...int) ([]string, error)
}

func remember[T any](d *deck, r *RDD[T]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.built = append(d.built, Replayed{r.node, func(ctx context.Context, partitions ...int) ([]string, error) {
		rows, _, err := NewAction(r, "replay", func(_ *Task, in Partition[T]) (rows []string, err error) {
			err = in.Each(func(row T) error {
				rows = append(rows, fmt.Sprintf("%+v", row))
				return nil
			})
			return rows, err
		}).Submit(ctx, scheduler.Job{Partitions: partitions})
		return slices.Concat(rows...), err
	}})
}

// Replay calls a job function, and answers its actions from the tape. It stops once the RDD with the given id is built, or at the job's
// end if id is empty. It then passes the RDDs that were built to inspect. Their tasks run one at a time.
func Replay(tape Tape, job func(*Context) error, id string, inspect func([]Replayed) error) error {
	c := OnDriver(scheduler.NewLocal(1), tape.Partitions)
	c.deck = &deck{tape: &tape, playing: true, stopAt: id}
	err := job(c)
	if len(c.deck.built) > 0 {
		err = inspect(slices.Clone(c.deck.built)) // the job's own error is expected: it was recorded, or is errStopped
	}
	return cmp.Or(err, c.Close())
}

// Deterministic computes each of the RDDs twice, and names the first that then differs.
func Deterministic(ctx context.Context, rdds []Replayed) error {
	for _, r := range rdds {
		var sums [2]uint64
		for i := range sums {
			rows, err := r.Rows(ctx)
			if err != nil {
				return err
			}
			for _, row := range rows {
				sums[i] = xxh3.HashStringSeed(row, sums[i])
			}
		}
		if sums[0] != sums[1] {
			return fmt.Errorf("%s [%s] is not deterministic: it gave different rows when it was computed again", r.Node, r.Node.ID)
		}
	}
	return nil
}
