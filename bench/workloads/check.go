package workloads

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// Check compares one run's output with the answer.
type Check interface {
	// Add takes the next row. Those of one key must come in the order written.
	Add(row []byte) error
	// Done says whether the rows added are the whole answer.
	Done() error
}

// row is a JSON object of an output that has a value for each key.
type row[K, V comparable] interface{ split() (K, V) }

// answer is the last value that each key must have.
type answer[R row[K, V], K, V comparable] struct {
	want map[K]V
	// revises reports whether a key's next value may follow its last. If it is nil,
	// each key must be written once.
	revises func(last, next V) bool
}

func (a answer[R, K, V]) newCheck() Check { return check[R, K, V]{a, make(map[K]V, len(a.want))} }

type check[R row[K, V], K, V comparable] struct {
	answer[R, K, V]
	got map[K]V
}

func (c check[R, K, V]) Add(text []byte) error {
	var r R
	if err := json.Unmarshal(text, &r, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("the row %q: %w", text, err)
	}
	key, value := r.split()
	if last, seen := c.got[key]; seen && (c.revises == nil || !c.revises(last, value)) {
		return fmt.Errorf("the row %s repeats or undoes an earlier one, %+v", text, last)
	} else if _, wanted := c.want[key]; !wanted {
		return fmt.Errorf("the row %s has a key that is not in the answer", text)
	}
	c.got[key] = value
	return nil
}

func (c check[R, K, V]) Done() error {
	for key, want := range c.want {
		if got, seen := c.got[key]; !seen {
			return fmt.Errorf("%d of %d keys have no row, such as %+v", len(c.want)-len(c.got), len(c.want), key)
		} else if got != want {
			return fmt.Errorf("%+v ends as %+v, and should be %+v", key, got, want)
		}
	}
	return nil
}
