package files_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

func (in *input) path(name string) string { return filepath.Join(in.dir, name) }

// move renames a file, if it exists.
func (in *input) move(from, to string) {
	if err := os.Rename(in.path(from), in.path(to)); !errors.Is(err, fs.ErrNotExist) {
		must(in, err)
	}
}

func (in *input) text(name string) string {
	text, err := os.ReadFile(in.path(name))
	must(in, err)
	return string(text)
}

// rotatedLog writes a CSV log and rotates it as logrotate does. It calls step wherever a stream could see the files.
type rotatedLog struct {
	*input
	r                                    *rand.Rand
	dated, copyTruncate, compress, delay bool
	step                                 func()
	rotations                            int
	written                              []string
}

func (l *rotatedLog) write(name string) {
	var text strings.Builder
	if l.text(name) == "" {
		text.WriteString("n,s\n")
	}
	for range []int{0, 1, 5, 300}[l.r.IntN(4)] {
		n, s := len(l.written), strings.Repeat("x", 1+l.r.IntN(60))
		fmt.Fprintf(&text, "%d,%s\n", n, s)
		l.written = append(l.written, fmt.Sprint(n, " ", s))
	}
	if text.Len() > 0 {
		time.Sleep(time.Millisecond)
		l.add(name, text.String())
	}
	l.step()
}

func (l *rotatedLog) name(age int) string {
	if l.dated {
		return fmt.Sprint("app.log-", 20260101+l.rotations-age)
	}
	return fmt.Sprint("app.log.", age)
}

// create writes a file in two halves.
func (l *rotatedLog) create(name, text string) {
	for _, half := range []string{text[:len(text)/2], text[len(text)/2:]} {
		time.Sleep(time.Millisecond)
		l.add(name, half)
		l.step()
	}
}

func (l *rotatedLog) rotate() {
	l.rotations++
	for age := l.rotations - 1; age > 0 && !l.dated; age-- {
		l.move(l.name(age), l.name(age+1))
		l.move(l.name(age)+".gz", l.name(age+1)+".gz")
		l.step()
	}
	if l.copyTruncate {
		l.create(l.name(1), l.text("app.log"))
		must(l, os.Truncate(l.path("app.log"), 0))
	} else {
		l.move("app.log", l.name(1))
		l.step()
		l.add("app.log", "")
		l.write(l.name(1)) // the writer has not yet opened the new file
	}
	l.step()
	old := l.name(1)
	if l.delay {
		old = l.name(2)
	}
	if l.compress && (!l.delay || l.rotations > 1) {
		l.create(old+".gz", gzipped(l.text(old)))
		must(l, os.Remove(l.path(old)))
		l.step()
	}
}

func TestEachLineOfARotatedLogIsReadOnce(t *testing.T) {
	// In the listed seeds, a log that has only its header is the start of the later ones.
	seeds := []uint64{190, 244, 444, 622, 1028, 1084, 1108, 1460}
	for seed := range uint64(96) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { rotateAndRead(t, seed) })
		})
	}
}

func rotateAndRead(t *testing.T, seed uint64) {
	r, in := rand.New(rand.NewPCG(seed, 1)), newInput(t, files.CSV, here)
	l := &rotatedLog{input: in, r: r, dated: seed&1 != 0, copyTruncate: seed&2 != 0, compress: seed&4 != 0, delay: seed&8 != 0}
	in.add("app.log", "")
	must(t, in.restart())
	var (
		checkpoint  []byte
		logged      []connector.Split // since the checkpoint
		kept, since []string          // the rows before the checkpoint, and after it
	)
	batch := func(records int64) {
		since = append(since, in.next(connector.Want{Tasks: 2, Records: records})...)
		logged = append(logged, in.last.Splits...)
	}
	rarity := []int{4, 8, 40}[r.IntN(3)] // at 40, whole rotations pass while the pipeline is down
	l.step = func() {
		switch r.IntN(rarity) {
		case 0, 1:
			batch([]int64{3, 100, 10000}[r.IntN(3)])
		case 2:
			var err error
			checkpoint, err = in.source.Position()
			must(t, errors.Join(err, in.restart()))
			kept, since, logged = append(kept, since...), nil, nil
		case 3: // a crash
			in.source, _ = in.newSource()
			must(t, errors.Join(in.source.Open(t.Context(), checkpoint), in.source.Advance(logged)))
			replayed, err := in.read(logged)
			must(t, err)
			equal(t, replayed, since...)
		}
	}
	for range 14 {
		if r.IntN(3) == 0 {
			l.rotate()
		} else {
			l.write("app.log")
		}
	}
	drain := func() []string {
		batch(1e6)
		time.Sleep(time.Minute)
		batch(1e6)
		return slices.Sorted(slices.Values(slices.Concat(kept, since)))
	}
	slices.Sort(l.written)
	equal(t, drain(), l.written...)

	// A rewind to the checkpoint reads the same lines again, even after one more rotation.
	reached, err := in.source.Position()
	l.step, since = func() {}, nil
	l.rotate()
	must(t, errors.Join(err, in.source.Open(t.Context(), checkpoint), in.source.Properties().Reread(reached, nil)))
	slices.Sort(l.written)
	equal(t, drain(), l.written...)
}

func TestALogThatGrewIsFollowedToAnyName(t *testing.T) {
	in := newInput(t, files.CSV, here)
	in.add("app.log", "1,a\n")
	if storage.Born(in.path("app.log")) == 0 {
		t.Skip("this file system does not say when a file was created")
	}
	equal(t, in.next(streaming), "1 a")
	in.add("app.log", "2,b\n")
	in.move("app.log", "monday")
	equal(t, in.next(streaming), "2 b")
}

func TestFilesThatOnlyStartAlikeAreBothRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text = "n,s\n1,a\n"
		in := newInput(t, files.CSV, here)
		in.add("part-1", text)
		equal(t, in.next(streaming), "1 a")
		must(t, os.Remove(in.path("part-1")))
		time.Sleep(time.Second)
		in.add("part-2", text)
		in.add("part-3.gz", gzipped(text))
		equal(t, in.next(streaming), "1 a", "1 a")

		// These could be a rotation under way, until the original proves to stay.
		in.add("part-2.1", text)
		in.add("part-2.gz", gzipped(text))
		equal(t, in.next(streaming))
		time.Sleep(time.Minute)
		equal(t, in.next(streaming), "1 a", "1 a")
	})
}

func TestTheOldestLogMayBeReplacedByOneThatWasNeverSeen(t *testing.T) {
	in := newInput(t, files.CSV, here)
	in.add("app.log.1", "1,a\n")
	in.add("app.log", "2,bb\n")
	equal(t, in.next(streaming), "2 bb", "1 a")
	for _, line := range []string{"3,ccc\n", "4,dddd\n"} {
		in.move("app.log.1", "app.log.2")
		in.move("app.log", "app.log.1")
		in.add("app.log", line)
	}
	equal(t, in.next(streaming), "4 dddd", "3 ccc")
}

func TestAPositionOfFormat1FollowsARotation(t *testing.T) {
	in := newInput(t, files.CSV, here)
	in.add("app.log", "1,a\n")
	equal(t, in.next(streaming), "1 a")
	position, err := in.source.Position()
	position = regexp.MustCompile(`,"(inode|born)":\d+`).ReplaceAll(position, nil)
	in.add("app.log", "2,b\n")
	in.move("app.log", "app.log.1")
	in.add("app.log", "3,c\n")
	must(t, errors.Join(err, in.source.Open(t.Context(), position)))
	equal(t, in.next(streaming), "3 c", "2 b")
}

func TestLinesThatWereReadButNotCopiedStopTheStream(t *testing.T) {
	in := newInput(t, files.CSV, here)
	in.add("app.log", "1,a\n2,b\n")
	equal(t, in.next(streaming), "1 a", "2 b")
	in.add("app.log.1", "1,a\n")
	must(t, os.Truncate(in.path("app.log"), 0))
	_, err := in.try(streaming)
	failsWith(t, err, "has changed since it was read")
}
