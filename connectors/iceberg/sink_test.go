package iceberg_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/stream/connector"
)

const accountColumns = "id BIGINT, region STRING, v INT"

// accounts draws edits of a table with the key id, and knows the rows that they leave. An edit may move a row to another region.
type accounts struct {
	random *rand.Rand
	keys   int
	rows   map[int]string
}

func newAccounts(seed uint64, keys int) *accounts {
	return &accounts{rand.New(rand.NewPCG(seed, 1)), keys, map[int]string{}}
}

func (a *accounts) edits(count int) (edits []string) {
	for range count {
		id := a.random.IntN(a.keys)
		if a.random.IntN(5) == 0 {
			delete(a.rows, id)
			edits = append(edits, fmt.Sprintf(`-{"id":%d}`, id))
		} else {
			a.rows[id] = fmt.Sprintf(`{"id":%d,"region":"r%d","v":%d}`, id, a.random.IntN(3), a.random.IntN(1000))
			edits = append(edits, a.rows[id])
		}
	}
	return edits
}

func (a *accounts) all() []string { return slices.Sorted(maps.Values(a.rows)) }

func TestRandomUpsertsLeaveEachKeysLastRow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		c := inMemory()
		c.Key, c.PartitionBy = []string{"id"}, [][]string{nil, {"region"}, {"bucket(2, id)"}}[seed%3]
		if seed >= 3 {
			c = c.WithKeyMemory(1) // a round for each segment
		}
		p, a := start(t, c, accountColumns), newAccounts(seed, []int{20, 3000}[seed%2])
		for range 25 {
			for range a.random.IntN(3) {
				must(t, p.commit(a.edits(1+a.random.IntN(a.keys/4))...))
			}
			if a.random.IntN(4) == 0 {
				must(t, p.restart())
			}
			p.publish(a.edits(1 + a.random.IntN(a.keys/10))...)
			p.expect(a.all()...)
		}
	}
}

func TestALargeBatchIsWrittenByItsTaskAndAReplayOfItLeavesNothing(t *testing.T) {
	t.Parallel()
	c := inFolder(t)
	c.PartitionBy = []string{"bucket(9, n)"}
	p := start(t, c, "n INT, s STRING")
	var rows []string
	for n := range 10_000 {
		rows = append(rows, fmt.Sprintf(`{"n":%d,"s":"%01000d"}`, n, n))
	}
	must(t, p.commit(rows...))
	written := filesIn(t, c.Path, ".parquet")
	if len(written) != 9 {
		t.Fatalf("there are %d data files for 9 partitions", len(written))
	}
	p.at.Done--
	must(t, p.restart())
	p.publish(rows...)
	p.expect(rows...)
	rowtest.Equal(t, filesIn(t, c.Path, ".parquet"), written...)
}

func TestAWaitingFileThatWasRemovedStaysOutOfTheTable(t *testing.T) {
	t.Parallel()
	p := start(t, inFolder(t), "s STRING")
	rows := slices.Repeat([]string{fmt.Sprintf(`{"s":"%0100000d"}`, 0)}, 100)
	must(t, p.commit(rows...))
	orphan := filesIn(t, p.config.Path, ".parquet")[0]
	must(t, os.Rename(orphan, orphan+".copy"))
	rowtest.Fails(t, p.sink.Flush(t.Context()), orphan, "has been removed")
	rowtest.Fails(t, p.restart(), orphan, "has been removed")
	p.expect()

	must(t, os.Rename(orphan+".copy", orphan))
	must(t, p.restart())
	p.expect(rows...)
}

func TestAnEmptyKeyIsNoKey(t *testing.T) {
	t.Parallel()
	c := inMemory()
	c.Key = []string{}
	p := start(t, c, "n INT")
	p.publish(`{"n":1}`, `{"n":2}`)
	p.expect(`{"n":1}`, `{"n":2}`)
}

func TestATableThatWasDroppedIsNewToEveryPipeline(t *testing.T) {
	t.Parallel()
	p := start(t, inFolder(t), "n INT")
	drop := func() { must(t, os.RemoveAll(p.config.Path+"/metadata")) } // as a catalog does, which leaves _streamd
	p.publish(`{"n":1}`)
	must(t, p.commit(`{"n":2}`))
	drop()
	other := newPipeline(t, p.config, "n INT")
	other.out.Pipeline = "fedcba9876543210"
	must(t, other.restart())
	other.publish(`{"n":3}`)
	rowtest.Fails(t, p.sink.Flush(t.Context()), "dropped and created again")
	other.expect(`{"n":3}`)

	drop()
	p.at = connector.Resume{} // as after a rewind to the start
	must(t, p.restart())
	p.publish(`{"n":4}`)
	p.expect(`{"n":4}`)
	other.at = connector.Resume{}
	rowtest.Fails(t, other.restart(), "holds the output of another pipeline")
}

func TestNoSnapshotExpiresWithoutGarbageCollection(t *testing.T) {
	t.Parallel()
	p := start(t, inFolder(t), "n INT")
	editMetadata(t, p.config, `"21600000"`, `"0","gc.enabled":"FALSE"`)
	p.publish(`{"n":0}`)
	first := filesIn(t, p.config.Path, ".avro")
	for range 12 {
		p.publish(`{"n":1}`)
	}
	for _, file := range first {
		_, err := os.Stat(file)
		must(t, err)
	}
}

func TestACrashAtAnyStepLeavesEachRowOnce(t *testing.T) {
	t.Parallel()
	for name, key := range map[string][]string{"appends": nil, "upserts": {"id"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAccounts(1, 10)
			var batches [][]string
			var want []string
			for range 6 {
				edits := a.edits(4)
				if key == nil {
					edits = slices.DeleteFunc(edits, func(edit string) bool { return edit[0] == '-' })
					want = append(want, edits...)
				} else {
					want = a.all()
				}
				batches = append(batches, edits)
			}
			for crashAt, crashed := 0, true; crashed; crashAt++ {
				c := inMemory()
				c.Key, c.RollBytes = key, 1
				p := newPipeline(t, c, accountColumns)
				run := func(steps int) error {
					p.config.Store = storagetest.Crashing(c.Store, steps)
					err := p.restart()
					for err == nil && int(p.at.Done) < len(batches) {
						err = p.commit(batches[p.at.Done]...)
					}
					if err != nil && !errors.Is(err, storagetest.ErrCrash) {
						t.Fatalf("after a crash at step %d: %v", crashAt, err)
					}
					return err
				}
				crashed = run(crashAt) != nil
				_ = run(crashAt % 17) // a crash in the recovery
				must(t, run(1000))
				p.expect(want...)
			}
		})
	}
}

// latest is the metadata of a table in a folder.
type latest struct {
	version    int
	Properties map[string]string
	Current    int64 `json:"current-snapshot-id"`
	Snapshots  []struct {
		ID      int64 `json:"snapshot-id"`
		Summary map[string]string
	}
	Log []struct {
		ID int64 `json:"snapshot-id"`
	} `json:"snapshot-log"`
}

func (p *pipeline) metadata(name string) io.Reader {
	f, err := p.config.Store.Open(p.Context(), "metadata/"+name)
	must(p, err)
	p.Cleanup(func() { f.Close() })
	return io.NewSectionReader(f, 0, f.Size())
}

func (p *pipeline) latest() (m latest) {
	must(p, json.NewDecoder(p.metadata("version-hint.text")).Decode(&m.version))
	must(p, json.NewDecoder(p.metadata(fmt.Sprintf("v%d.metadata.json", m.version))).Decode(&m))
	return m
}

// names lists the files in one of the table's folders that have a prefix.
func (p *pipeline) names(folder, prefix string) []string {
	names, err := p.config.Store.List(p.Context(), folder)
	must(p, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (m latest) total(what string) int {
	n, _ := strconv.Atoi(m.Snapshots[len(m.Snapshots)-1].Summary["total-"+what])
	return n
}

func TestRowsAreVisibleAfterAMinute(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := start(t, inMemory(), "n INT")
		must(t, p.commit(`{"n":1}`))
		time.Sleep(59 * time.Second)
		must(t, p.commit(`{"n":2}`))
		p.expect()
		time.Sleep(2 * time.Second)
		p.expect(`{"n":1}`, `{"n":2}`)
		if count := len(p.latest().Snapshots); count != 1 {
			t.Errorf("there are %d snapshots", count)
		}
	})
}

func TestATableStaysSmallThroughADayOfUpserts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := inMemory()
		c.Key = []string{"id"}
		p, a := start(t, c, accountColumns), newAccounts(2, 2000)
		const commits = 24 * 6
		for range commits {
			p.publish(a.edits(100)...)
			time.Sleep(10 * time.Minute)
		}
		p.expect(a.all()...)
		m := p.latest()
		if files, rows := m.total("data-files")+m.total("delete-files"), m.total("records"); files > 20 || rows > len(a.rows)*5/4 {
			t.Errorf("a scan for %d rows reads %d in %d files", len(a.rows), rows, files)
		}
		// Six hours of them stay, and a commit makes at most two.
		if count := len(m.Snapshots); count < 6*6 || count > 2*6*6+10 {
			t.Errorf("there are %d snapshots", count)
		}
		if len(p.names("metadata/manifests", "snap-")) != len(m.Snapshots) {
			t.Errorf("the manifest lists are not those of the %d snapshots", len(m.Snapshots))
		}

		// The marker outlasts its snapshot: another pipeline expires them all, and a replay changes nothing.
		other := newPipeline(t, c, accountColumns)
		other.out.Pipeline, other.at.Share = "fedcba9876543210", true
		must(t, other.restart())
		for range 20 {
			time.Sleep(7 * time.Hour)
			other.publish(a.edits(10)...)
		}
		if kept := len(p.names("data", "")); kept > 150 {
			t.Errorf("%d files are kept for a few snapshots", kept)
		}
		staged, err := c.Store.Walk(t.Context(), func(string) bool { return true })
		must(t, err)
		for _, file := range staged {
			if strings.HasPrefix(file.Name, "_streamd") {
				must(t, c.Store.Remove(t.Context(), file.Name))
			}
		}
		p.at.Done, p.at.Share = p.at.Done-1, true
		must(t, p.restart())
		p.publish(`{"id":-1}`)
		p.expect(a.all()...)
	})
}

func TestPipelinesThatShareATableLoseNothing(t *testing.T) {
	t.Parallel()
	c := inFolder(t)
	var want []string
	t.Run("writers", func(t *testing.T) {
		for writer := range 3 {
			var rows []string
			for n := range 15 {
				rows = append(rows, fmt.Sprintf(`{"n":%d}`, 100*writer+n))
			}
			want = append(want, rows...)
			t.Run("", func(t *testing.T) {
				t.Parallel()
				p := newPipeline(t, c, "n INT")
				p.out.Pipeline, p.at.Share = fmt.Sprintf("%016x", writer), true
				must(t, p.restart())
				for _, row := range rows {
					p.publish(row)
				}
			})
		}
	})
	rowtest.Equal(t, read(t, c, rowtest.Schema(t, "n INT")), slices.Sorted(slices.Values(want))...)
}
