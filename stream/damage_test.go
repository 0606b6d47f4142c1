package stream_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// storedKinds are the folders of a checkpoint, and those of the file sink.
var storedKinds = strings.Fields("checkpoints edits epochs input log programs rejected state tables manifests segments")

var damages = map[string]func(*rand.Rand, []byte) []byte{
	"flipped": func(r *rand.Rand, b []byte) []byte {
		b = slices.Clone(b)
		b[r.IntN(len(b))] ^= byte(1 + r.IntN(255))
		return b
	},
	"truncated": func(r *rand.Rand, b []byte) []byte { return b[:r.IntN(len(b))*r.IntN(2)] },
	"deleted":   func(*rand.Rand, []byte) []byte { return nil },
}

// TestDamage stops or kills a pipeline somewhere, and spoils one file.
func TestDamage(t *testing.T) {
	var mu sync.Mutex
	tried, outcomes := map[string]bool{}, map[string]int{}
	t.Cleanup(func() {
		t.Log(outcomes)
		if *seedCount >= 300 && !testing.Short() && !t.Failed() && len(tried) < len(storedKinds)*len(damages) {
			t.Errorf("only these were tried: %v", slices.Sorted(maps.Keys(tried)))
		}
	})
	eachSeed(t, 1, func(t *testing.T, seed uint64) {
		kind, how := storedKinds[seed%uint64(len(storedKinds))], slices.Sorted(maps.Keys(damages))[seed%uint64(len(damages))]
		s, names := interrupted(t, seed, kind)
		if len(names) == 0 {
			return
		}
		name := names[max(s.random.IntN(len(names)), s.random.IntN(2)*(len(names)-1))] // often the newest
		outcome := s.damage(name, how)
		mu.Lock()
		defer mu.Unlock()
		tried[kind+" "+how] = true
		outcomes[outcome]++
	})
}

// interrupted returns a simulation that was ended early, and its files of one kind.
func interrupted(t *testing.T, seed uint64, kind string) (s *simulation, names []string) {
	s = newSimulation(t, seed, 60)
	switch kind {
	case "input":
		s.compacted, s.edited = true, false
	case "programs":
		s.compacted, s.edited = false, true
	case "tables":
		s.looksUp = true
	case "manifests", "segments":
		s.outputs[0].memory, s.outputs[0].inIceberg = nil, false
	}
	kills := s.random.IntN(4) > 0
	s.fuse.Store(60 + s.random.Int64N(150))
	s.blow = func(l *life) {
		if s.halted.Store(true); kills {
			l.kill()
		}
	}
	s.run()
	stored := s.disk.Files()
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if path.Base(path.Dir(name)) == kind && !strings.HasPrefix(path.Base(name), ".") && len(stored[name]) > 0 {
			names = append(names, name)
		}
	}
	return s, names
}

// damage checks that the next start gives the right answer or names the file, and that
// restoring the file mends that. It says which it was.
func (s *simulation) damage(name, how string) (outcome string) {
	whole, kind := s.disk.Files()[name], path.Base(path.Dir(name))
	if how == "deleted" && s.isOutput(name) {
		return "not seen: the deletion of output"
	}
	s.tell("%s is %s", name, how)
	s.disk.Replace(name, damages[how](s.random, whole))
	err := s.drain()
	if err == nil && kind == "rejected" {
		// Only queries read these. A batch that runs again writes its own anew if they are gone.
		if _, err = ledger.LatestRejections(s.t.Context(), s.store("checkpoint"), 1000); err == nil {
			s.t.Fatal("a query did not notice")
		}
	}
	// Nothing remembers the name of the last checkpoint or manifest.
	nameless := how == "deleted" && (kind == "checkpoints" || kind == "manifests")
	switch {
	case err == nil && strings.Contains(s.warnings.String(), "earlier checkpoint"):
		outcome = "went back to an earlier checkpoint"
	case err == nil:
		outcome = "went on"
	case !strings.Contains(err.Error(), name) && (!nameless || !strings.Contains(err.Error(), path.Dir(name))):
		s.t.Fatalf("the error does not name %s: %v", name, err)
	case nameless && strings.Contains(err.Error(), "replay differs"):
		return "stopped" // the replay has begun, so it takes a copy of the whole folder
	default:
		outcome = "stopped"
		s.disk.Replace(name, whole)
		if err := s.drain(); err != nil {
			s.t.Fatalf("with the file restored: %v", err)
		}
	}
	s.finish()
	return outcome
}

// isOutput reports whether a file holds rejected records, which users are told to move away, or is
// one rename from being visible, when it looks as if a reader had taken it.
func (s *simulation) isOutput(name string) bool {
	for other, contents := range s.disk.Files() {
		if _, moves, _ := strings.Cut(string(contents), `"moves"`); strings.Contains(other, "/manifests/") && strings.Contains(moves, path.Base(name)) {
			return true
		}
	}
	return strings.Contains(name, "/rejected/")
}

func (r *rig) spoil(name string, how func([]byte) []byte) (path string) {
	r.t.Helper()
	path = r.options.Checkpoint.Path(name)
	whole, err := os.ReadFile(path)
	if err := errors.Join(err, os.WriteFile(path, how(whole), 0o644)); err != nil {
		r.t.Fatal(err)
	}
	return path
}

func (r *rig) last(folder string) string { return folder + "/" + slices.Max(r.files(folder)) }

func halved(b []byte) []byte { return b[:len(b)/2] }

func TestRecoveryGoesBackToAnEarlierCheckpoint(t *testing.T) {
	for _, folder := range []string{"checkpoints", "state"} {
		r := newRig(t, 1, 0)
		r.options.History = time.Hour
		for i, value := range []int64{1, 2, 4} { // each run with other partitions
			r.cluster.Partitions = 1 + i
			r.feed(at(1, "a", value))
		}
		path := r.spoil(r.last(folder), halved)
		r.feed(at(1, "a", 8))
		r.want(sum{0, "a", 1}, sum{0, "a", 3}, sum{0, "a", 7}, sum{0, "a", 15})
		if log := r.log.String(); !strings.Contains(log, "earlier checkpoint") || !strings.Contains(log, path) {
			t.Errorf("the log does not say what happened to %s:\n%s", path, log)
		}
	}
}

func TestRecoveryDoesNotGoBackPastAnEdit(t *testing.T) {
	r := newRig(t, 1, 0)
	r.options.History = time.Hour
	r.feed(at(1, "a", 1))
	r.text = "edited"
	r.feed()
	path := r.spoil(r.last("checkpoints"), halved)
	r.fails(path, "damaged")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	r.fails(filepath.Dir(path), filepath.Base(path), "missing")
}

func TestNewerFormatIsRefusedAndFencesNobody(t *testing.T) {
	r := newRig(t, 1, 0)
	r.options.History = time.Hour
	r.feed(at(1, "a", 1))
	path := r.spoil(r.last("checkpoints"), func(b []byte) []byte { b[4]++; return b })
	if r.fails(path, "newer streamd"); len(r.files("epochs")) != 1 {
		t.Errorf("the epochs are %v", r.files("epochs"))
	}
}

// specimen is a pipeline that stores every kind of file and of state, with the first so many of its records.
// Its meaning must never change: the checkpoints in testdata were made by it.
func specimen(t *testing.T, records int) *rig {
	r, known := newRig(t, 1, 0), newRig(t, 1, 0).topic
	known.Append(0, at(0, "a", 0), at(0, "b", 0))
	r.topic.Append(0, []string{
		at(1, "a", 1), at(2, "b", 2), "{", at(3, "a", 4), at(3, "a", 4), at(4, "c", 8), at(5, "b", 16), at(6, "a", 32),
		at(7, "a", 1), at(8, "b", 64), at(9, "a", 128), at(40, "a", 256),
	}[:records]...)
	r.text, r.options.BatchRecords = "specimen", 2
	r.declare = func(p *stream.Pipeline, _ string) {
		all := stream.FromTimed(p, "events", watched{r.topic.Source(), new(atomic.Int64), true}, func(e event) time.Time { return e.Time }, time.Minute)
		events := stream.SemiJoin(stream.Distinct(all, "once", func(e event) int64 { return e.Value }), stream.NewTable(p, "known", known.Source(), keyOf), keyOf)
		pairs := stream.JoinStreams(events, events, "pairs", stream.NewJoiner(keyOf, keyOf, seconds(3), seconds(6)))
		r.write(stream.Union(
			sums(events, "total", 0), sums(events, "tumbling", seconds(20)),
			stream.Fold(events, "sliding", summing(windows.Sliding{Size: seconds(20), Slide: seconds(10)})),
			stream.Fold(events, "sessions", summing(windows.Sessions{Gap: seconds(4)})),
			sums(stream.Map(pairs, func(j stream.Joined[event, event]) event {
				return event{Key: "pairs", Value: j.Left.Value * j.Right.Value}
			}), "products", time.Minute),
		))
	}
	return r
}

// TestEveryStoredFormatOpens goes on from a checkpoint of each format. To store the current one, which is
// right only while it is unreleased or when storage.Format has just gone up:
//
//	UPDATE_FORMAT=1 go test ./stream -run EveryStoredFormat
func TestEveryStoredFormatOpens(t *testing.T) {
	folder := func(format int) string { return fmt.Sprint("testdata/format-", format) }
	if os.Getenv("UPDATE_FORMAT") != "" {
		r := specimen(t, 4)
		r.feed()
		stored := r.options.Checkpoint
		r = specimen(t, 8)
		r.options.Checkpoint = stored
		r.crashAfter(4)
		if err := errors.Join(os.RemoveAll(folder(storage.Format)), os.CopyFS(folder(storage.Format), os.DirFS(stored.Path("")))); err != nil {
			t.Fatal(err)
		}
	}
	for format := 1; format <= storage.Format; format++ {
		r := specimen(t, 12)
		for _, kind := range storedKinds[:slices.Index(storedKinds, "manifests")] {
			if _, err := fs.Stat(os.DirFS(folder(format)), kind); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.CopyFS(r.options.Checkpoint.Path(""), os.DirFS(folder(format))); err != nil {
			t.Fatal(err)
		}
		r.run(engine.Drained)
		r.wantRejected("malformed [0]@2")
		r.want(
			sum{0, "a", 37}, sum{0, "b", 18}, sum{0, "b", 82}, sum{0, "a", 421}, // totals, from the batch in doubt on
			sum{0, "a", 165}, sum{0, "b", 82}, sum{40, "a", 256}, // tumbling
			sum{-10, "a", 165}, sum{-10, "b", 82}, sum{0, "a", 165}, sum{0, "b", 82}, sum{30, "a", 256}, sum{40, "a", 256}, // sliding
			sum{1, "a", 165}, sum{2, "b", 82}, sum{40, "a", 256}, // sessions
			sum{0, "pairs", 1*32 + 4*32 + 4*128 + 32*128 + 2*16 + 2*64 + 16*64},
		)
	}
}
