package operators

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/state"
)

// oneGroup is the state of a single key group, which each turn moves on by a version.
type oneGroup struct {
	*testing.T
	version *state.Version
}

func newOneGroup(t *testing.T) *oneGroup {
	var unlimited *state.Home
	return &oneGroup{t, unlimited.Empty(state.Range{From: 0, To: 1})}
}

// turn returns how many bytes of changes f made to a collection.
func (g *oneGroup) turn(f func(*Collection) error) (written int, err error) {
	next, err := g.version.Update(g.Context(), func(_ int, stored *state.Group) ([]byte, error) {
		var c Collection
		var w state.Writer
		c.open(stored, []byte("key"), 7)
		if err := f(&c); err != nil {
			return nil, err
		}
		c.save(&w)
		written = len(w.Frame())
		return bytes.Clone(w.Frame()), nil
	})
	if err == nil {
		g.version = next
	}
	return written, err
}

func (g *oneGroup) apply(changes []Member) int {
	written, err := g.turn(func(c *Collection) error { return c.Apply(Consolidate(changes), nil) })
	if err != nil {
		g.Fatal(err)
	}
	return written
}

func TestACollectionIsASortedMultiset(t *testing.T) {
	for seed := range uint64(30) {
		r, g, model := rand.New(rand.NewPCG(seed, 0)), newOneGroup(t), map[string]int64{}
		prefix := strings.Repeat("p", []int{0, 60, 3000}[seed%3])
		for round := range 40 {
			var changes []Member
			// It grows, and then shrinks to nothing.
			for range r.IntN(2+400/(1+len(prefix)/100)) * (1 - round/30) {
				value := prefix + fmt.Sprint(r.IntN(3000))
				changes = append(changes, Member{Value: []byte(value), Count: 1 + r.Int64N(2)})
			}
			for _, value := range slices.Sorted(maps.Keys(model)) {
				if round == 39 || r.IntN(40-round) == 0 {
					changes = append(changes, Member{Value: []byte(value), Count: -model[value]})
				}
			}
			for _, c := range changes {
				model[string(c.Value)] += c.Count
			}
			maps.DeleteFunc(model, func(_ string, count int64) bool { return count == 0 })
			g.apply(changes)
			_, _ = g.turn(func(c *Collection) error {
				want := slices.Sorted(maps.Keys(model))
				same := func(m Member, value string) bool { return string(m.Value) == value && m.Count == model[value] }
				if got := slices.Collect(c.All()); !slices.EqualFunc(got, want, same) {
					t.Fatalf("seed %d, round %d: %d members differ from the %d of the model", seed, round, len(got), len(want))
				}
				return nil
			})
		}
		g.apply(nil)
		if size := g.version.Size(); size.Keys != 0 {
			t.Errorf("seed %d: an empty collection leaves %d entries", seed, size.Keys)
		}
	}
}

func TestChangingOneMemberOfALargeCollectionWritesLittle(t *testing.T) {
	g := newOneGroup(t)
	var all []Member
	for i := range 200_000 {
		all = append(all, Member{Value: fmt.Appendf(nil, "member %d", i), Count: 1})
	}
	g.apply(all)
	if written := g.apply([]Member{{Value: []byte("member 5.5"), Count: 1}}); written > 4*mostPageBytes {
		t.Errorf("adding a member wrote %d bytes", written)
	}
	_, err := g.turn(func(c *Collection) error { return c.Apply([]Member{{Value: []byte("stranger"), Count: -1}}, nil) })
	if !errors.Is(err, errNeverAdded) {
		t.Errorf("removing what is not there gave %v", err)
	}
}
