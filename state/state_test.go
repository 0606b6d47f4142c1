package state_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

type key struct {
	Bucket int64
	Key    string
}

// store is all partitions of some state, with its versions since the last snapshot.
type store struct {
	t        *testing.T
	dir      storage.Store
	snapshot state.Snapshot
	versions [][]*state.Version // by partition; the first of each is the snapshot's
	saves    int
	home     *state.Home
}

func (s *store) restore(partitions int) {
	s.versions = nil
	for p := range partitions {
		v, err := s.snapshot.Restore(s.t.Context(), s.dir, s.home, state.RangeOf(p, partitions))
		if err != nil {
			s.t.Fatal(err)
		}
		s.versions = append(s.versions, []*state.Version{v})
	}
}

// attempt tries a batch, and returns what it saw of the state, in order.
func (s *store) attempt(puts []state.Entry, expired int64, failAt int) (next []*state.Version, order []key, values map[key]string) {
	values = map[key]string{}
	for _, versions := range s.versions {
		v, _ := versions[len(versions)-1].Update(func(group int, entries *state.Group) ([]byte, error) {
			if group == failAt {
				return nil, errors.New("lost")
			}
			for e := range entries.All() {
				if got, found := entries.Get(e.Bucket, shuffle.Hash(e.Key), e.Key); !found || !bytes.Equal(got, e.Value) {
					s.t.Fatalf("Get(%q) = %q, want %q", e.Key, got, e.Value)
				}
				if e.Bucket != state.Forever {
					order = append(order, key{e.Bucket, string(e.Key)})
				}
				values[key{e.Bucket, string(e.Key)}] = string(e.Value)
			}
			var w state.Writer
			for _, e := range puts {
				if state.GroupOf(shuffle.Hash(e.Key)) == group {
					if e.Value == nil {
						w.Delete(e.Bucket, e.Key)
					} else {
						w.Put(e.Bucket, e.Key, e.Value)
					}
				}
			}
			w.Drop(entries, math.MinInt64, expired)
			return w.Frame(), nil
		})
		next = append(next, v)
	}
	return next, order, values
}

func (s *store) save() {
	var saved []state.Saved
	for p, versions := range s.versions {
		s.saves++
		part, err := s.snapshot.Save(s.t.Context(), s.dir, fmt.Sprint(s.saves), versions[1:])
		if err != nil {
			s.t.Fatal(err)
		}
		saved, s.versions[p] = append(saved, part), versions[len(versions)-1:]
	}
	s.snapshot = s.snapshot.Next(saved)
}

func TestStateAgreesWithAMapThroughFailuresSavesAndRescales(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget := memory.New([]int64{1 << 30, 1 << 30, 256 << 10}[seed])
		s := &store{t: t, dir: storage.Dir(t.TempDir()), home: state.NewHome(budget)}
		s.restore(2)
		model, merges := map[key]string{}, 0
		for batch := range int64(100) {
			var puts []state.Entry
			for range random.IntN(60) {
				bucket := []int64{state.Forever, batch + random.Int64N(5)}[random.IntN(2)]
				value := bytes.Repeat([]byte{byte(batch)}, random.IntN(1<<(4*seed+3)))
				if bucket == state.Forever && random.IntN(3) == 0 {
					value = nil
				}
				puts = append(puts, state.Entry{Bucket: bucket, Key: fmt.Append(nil, random.IntN(150)), Value: value})
			}
			s.attempt([]state.Entry{{Bucket: state.Forever, Key: []byte("from a failed attempt")}}, math.MaxInt64, random.IntN(state.Groups))
			next, _, got := s.attempt(puts, batch-1, -1)
			if !maps.Equal(model, got) {
				t.Fatalf("seed %d, batch %d (-want +got):\n%s", seed, batch, cmp.Diff(model, got))
			}
			for p, v := range next {
				s.versions[p] = append(s.versions[p], v)
			}
			for _, e := range puts {
				if model[key{e.Bucket, string(e.Key)}] = string(e.Value); e.Value == nil {
					delete(model, key{e.Bucket, string(e.Key)})
				}
			}
			maps.DeleteFunc(model, func(k key, _ string) bool { return k.Bucket < batch })

			if random.IntN(3) == 0 {
				continue
			}
			layers := len(s.snapshot.Layers)
			if s.save(); len(s.snapshot.Layers) < layers {
				merges++
			}
			if random.IntN(4) == 0 {
				_, before, _ := s.attempt(nil, batch-1, -1)
				s.restore(1 + random.IntN(3))
				if _, after, _ := s.attempt(nil, batch-1, -1); !slices.Equal(before, after) {
					t.Fatalf("seed %d, batch %d: a restore changed the order of the entries", seed, batch)
				}
			}
		}
		if merges == 0 || len(s.snapshot.Layers) > 32 {
			t.Errorf("seed %d: %d merges left %d layers", seed, merges, len(s.snapshot.Layers))
		}
		folder, err := budget.Folder()
		if spilled, _ := filepath.Glob(folder + "/state-*"); (len(spilled) > 0) != (seed == 2) || budget.Reserved() > budget.Capacity() {
			t.Errorf("seed %d: %d bytes are reserved, and the disk has %v", seed, budget.Reserved(), spilled)
		}
		if err := errors.Join(err, s.home.Close(), budget.Close()); err != nil || budget.Reserved() != 0 {
			t.Errorf("seed %d: %d bytes are left reserved: %v", seed, budget.Reserved(), err)
		}
	}
}

func TestEveryGroupIsInOnePartition(t *testing.T) {
	for partitions := 1; partitions <= state.Groups; partitions++ {
		next := 0
		for p := range partitions {
			r := state.RangeOf(p, partitions)
			if r.From != next || r.To <= r.From || state.PartitionOf(r.From, partitions) != p || state.PartitionOf(r.To-1, partitions) != p {
				t.Fatalf("partition %d of %d has %v", p, partitions, r)
			}
			next = r.To
		}
		if next != state.Groups {
			t.Fatalf("%d partitions end at group %d", partitions, next)
		}
	}
}

func TestIndexNumbersKeysInOrder(t *testing.T) {
	var x state.Index
	for range 2 {
		x.Reset()
		for i := range int32(20_000) {
			key := fmt.Append(nil, i/2)
			if missing := x.Find(shuffle.Hash(key), key) < 0; missing != (i%2 == 0) {
				t.Fatalf("%s is missing: %v", key, missing)
			}
			if id, added := x.Intern(shuffle.Hash(key), key); id != i/2 || added != (i%2 == 0) || !bytes.Equal(x.Key(id), key) {
				t.Fatalf("%s is number %d; added: %v", key, id, added)
			}
		}
	}
}
