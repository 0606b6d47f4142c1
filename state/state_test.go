package state_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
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

// remote is a store whose files are not on this machine.
type remote struct{ storage.Store }

type remoteFile struct{ storage.File }

func (r remote) Open(ctx context.Context, name string) (storage.File, error) {
	f, err := r.Store.Open(ctx, name)
	return remoteFile{f}, err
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

// update tries a batch.
func (s *store) update(f state.Changes) (next []*state.Version, err error) {
	for _, versions := range s.versions {
		v, err := versions[len(versions)-1].Update(s.t.Context(), f)
		if err != nil {
			return nil, err
		}
		next = append(next, v)
	}
	return next, nil
}

func (s *store) commit(f state.Changes) (before state.Size) {
	next, err := s.update(f)
	if err != nil {
		s.t.Fatal(err)
	}
	for p, v := range next {
		s.versions[p], before = append(s.versions[p], v), before.Plus(v.Size())
	}
	return before
}

// save checkpoints all but the last few versions, and removes the files that are no longer needed.
func (s *store) save(lag int) {
	var saved []state.Saved
	for p, versions := range s.versions {
		s.saves++
		end := len(versions) - lag
		part, err := s.snapshot.Save(s.t.Context(), s.dir, fmt.Sprint("files/", s.saves), versions[1:end])
		if err != nil {
			s.t.Fatal(err)
		}
		saved, s.versions[p] = append(saved, part), versions[end-1:]
	}
	before := slices.Concat(s.snapshot.Layers...)
	s.snapshot = s.snapshot.Next(saved)
	for _, f := range before {
		if !slices.Contains(slices.Concat(s.snapshot.Layers...), f) {
			if err := s.dir.Remove(s.t.Context(), f.Name); err != nil {
				s.t.Fatal(err)
			}
		}
	}
}

// model is what the state should hold.
type model map[key]string

func (m model) size() (size state.Size) {
	for k, value := range m {
		size = size.Plus(state.Size{Keys: 1, Bytes: int64(3 + len(k.Key) + len(value))})
	}
	return size
}

// The test's keys are in a few groups, so that those have many blocks.
const usedGroups = 3

func groupOf(k string) int { return int(k[0]) % usedGroups * 100 }

// run makes random changes, and checks every way of reading against the model. It returns a digest of the order of all scans.
func (s *store) run(random *rand.Rand, valueBytes int) (order uint64, merges int) {
	m := model{}
	for batch := range int64(120) {
		randomBucket := func() int64 {
			return []int64{state.Forever, batch + random.Int64N(9), -1<<61 + batch + random.Int64N(9)}[random.IntN(3)]
		}
		randomKey := func() key { return key{randomBucket(), fmt.Sprint(random.IntN(1 + random.IntN(600)))} }
		var changed, probed []key
		for range random.IntN(200) {
			changed, probed = append(changed, randomKey()), append(probed, randomKey())
		}
		first, last := randomBucket(), randomBucket()
		drops := [][2]int64{{0, batch - 1}, {-1 << 62, -1<<61 + batch - 3}, {batch + 4, batch + 4 - int64(random.IntN(8))}}
		before, scanned := maps.Clone(m), model{}

		failAt := groupOf(randomKey().Key)
		if _, err := s.update(func(group int, entries *state.Group) ([]byte, error) {
			var w state.Writer
			w.Drop(entries, math.MinInt64, state.Forever)
			return w.Frame(), map[bool]error{true: errors.New("lost")}[group == failAt]
		}); err == nil {
			s.t.Fatal("the attempt did not fail")
		}
		size := s.commit(func(group int, entries *state.Group) ([]byte, error) {
			next, has := entries.Next(first, last)
			for e := range entries.Between(first, last) {
				if !has || e.Bucket < next {
					s.t.Fatalf("batch %d: bucket %d comes before the next, %d", batch, e.Bucket, next)
				}
				scanned[key{e.Bucket, string(e.Key)}], order = string(e.Value), order*31+shuffle.Hash(e.Key)
			}
			for _, k := range slices.Concat(probed, changed[:len(changed)/2]) {
				want, there := before[k]
				if got, found := entries.Get(k.Bucket, shuffle.Hash([]byte(k.Key)), []byte(k.Key)); groupOf(k.Key) == group && (found != there || string(got) != want) {
					s.t.Fatalf("batch %d: %v is %q, %v, and should be %q, %v", batch, k, got, found, want, there)
				}
			}
			var w state.Writer
			for i, k := range changed {
				if i == len(changed)/2 {
					for _, d := range drops {
						w.Drop(entries, d[0], d[1])
						if _, has := entries.Next(d[0], d[1]); has {
							maps.DeleteFunc(m, func(k key, _ string) bool { return groupOf(k.Key) == group && d[0] <= k.Bucket && k.Bucket <= d[1] })
						}
					}
				}
				if groupOf(k.Key) != group {
					continue
				}
				if random.IntN(4) == 0 {
					w.Delete(k.Bucket, []byte(k.Key))
					delete(m, k)
				} else {
					m[k] = strings.Repeat(string(rune('a'+batch%26)), random.IntN(valueBytes))
					w.Put(k.Bucket, []byte(k.Key), []byte(m[k]))
				}
			}
			return w.Frame(), nil
		})
		if size != before.size() {
			s.t.Fatalf("batch %d: the size is %v, and should be %v", batch, size, before.size())
		}
		maps.DeleteFunc(before, func(k key, _ string) bool { return k.Bucket < first || k.Bucket > last })
		if !maps.Equal(before, scanned) {
			s.t.Fatalf("batch %d (-want +got):\n%s", batch, cmp.Diff(before, scanned))
		}

		if random.IntN(3) == 0 {
			continue
		}
		layers, lag := len(s.snapshot.Layers), random.IntN(len(s.versions[0])-1)
		if s.save(lag); len(s.snapshot.Layers) < layers {
			merges++
		}
		if lag == 0 && s.snapshot.Live != m.size() {
			s.t.Fatalf("batch %d: the snapshot's size is %v, and should be %v", batch, s.snapshot.Live, m.size())
		}
		if lag == 0 && random.IntN(4) == 0 {
			s.restore(1 + random.IntN(3))
		}
	}
	return order, merges
}

func TestStateAgreesWithAMapThroughFailuresSavesAndRescales(t *testing.T) {
	for seed := range uint64(3) {
		var orders []uint64
		for _, c := range []struct {
			memory int64
			remote bool
		}{{1 << 30, false}, {1 << 30, true}, {1 << 20, false}, {128 << 10, true}, {1 << 10, false}} {
			if testing.Short() && seed != 1 {
				continue
			}
			budget := memory.New(c.memory)
			s := &store{t: t, dir: storage.Dir(t.TempDir()), home: state.NewHome(budget)}
			if c.remote {
				s.dir = remote{s.dir}
			}
			s.restore(2)
			order, merges := s.run(rand.New(rand.NewPCG(seed, 0)), 1<<(4*seed+3))
			if merges == 0 || len(s.snapshot.Layers) > 12 {
				t.Errorf("seed %d: %d merges left %d layers", seed, merges, len(s.snapshot.Layers))
			}
			orders = append(orders, order)
			s.home.Close()
			if err := budget.Close(); err != nil || budget.Reserved() != 0 {
				t.Errorf("seed %d: %d bytes are left reserved: %v", seed, budget.Reserved(), err)
			}
		}
		if len(slices.Compact(orders)) > 1 {
			t.Errorf("seed %d: the order of entries depends on where they are", seed)
		}
	}
}

func TestMemoryGoesToThePipelineThatHasLittle(t *testing.T) {
	budget := memory.New(16 << 20)
	fill := func(s *store, batches int) {
		for batch := range batches {
			s.commit(func(int, *state.Group) ([]byte, error) {
				var w state.Writer
				for i := range 20 {
					w.Put(state.Forever, fmt.Append(nil, batch, i), make([]byte, 100))
				}
				return w.Frame(), nil
			})
			s.save(0)
		}
	}
	var stores [2]*store
	for i := range stores {
		stores[i] = &store{t: t, dir: storage.Dir(t.TempDir()), home: state.NewHome(budget)}
		stores[i].restore(1)
		fill(stores[i], 10)
	}
	stores[0].home.Close()
	if second := budget.Reserved(); second < budget.Capacity()/5 {
		t.Errorf("the second has %d bytes of %d", second, budget.Capacity())
	}
	stores[1].home.Close()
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

func TestADamagedByteIsNoticed(t *testing.T) {
	s := &store{t: t, dir: storage.Dir(t.TempDir()), home: state.NewHome(memory.New(0))}
	defer s.home.Close()
	one := state.Range{To: 1}
	s.versions = [][]*state.Version{{s.home.Empty(one)}}
	const keys = 100
	s.commit(func(int, *state.Group) ([]byte, error) {
		var w state.Writer
		for i := range keys {
			w.Put(int64(i%2), fmt.Append(nil, i), fmt.Append(nil, "the value of ", i))
		}
		return w.Frame(), nil
	})
	s.save(0)
	path := s.dir.Path(s.snapshot.Layers[0][0].Name)
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// With no memory, each lookup reads the file.
	read := func() error {
		home := state.NewHome(memory.New(1))
		defer home.Close()
		v, err := s.snapshot.Restore(t.Context(), s.dir, home, one)
		if err != nil {
			return err
		}
		wrong := 0
		_, err = v.Update(t.Context(), func(_ int, entries *state.Group) ([]byte, error) {
			for i := range 2 * keys {
				key := fmt.Append(nil, i)
				if value, found := entries.Get(int64(i%2), shuffle.Hash(key), key); found != (i < keys) || found && string(value) != fmt.Sprint("the value of ", i) {
					wrong++
				}
			}
			return nil, nil
		})
		if err == nil && wrong > 0 {
			t.Fatalf("%d lookups were wrong", wrong)
		}
		return err
	}
	if err := read(); err != nil {
		t.Fatal(err)
	}
	for i := range whole {
		spoilt := slices.Clone(whole)
		spoilt[i] ^= 0x10
		if err := os.WriteFile(path, spoilt, 0o600); err != nil {
			t.Fatal(err)
		}
		err := read()
		if _, damaged := errors.AsType[*storage.DamagedError](err); !damaged && !errors.Is(err, storage.ErrFormat) {
			t.Fatalf("with byte %d of %d damaged, got %v", i, len(whole), err)
		}
	}
}
