package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

// Checkpoint describes one that is kept.
type Checkpoint struct {
	Batch int64
	Time  time.Time
	Bytes int64 // of its state files, which it may share with others
	// Pinned ones come just before or after an edit or a rewind, and are not thinned out.
	Pinned bool

	name, build string
	files       []string
}

func summarise(name string, c *checkpoint) Checkpoint {
	summary := Checkpoint{Batch: c.Batch, Time: time.UnixMicro(c.Time).UTC(), name: name, build: c.Build}
	for _, s := range c.State {
		for _, f := range slices.Concat(s.Layers...) {
			summary.files, summary.Bytes = append(summary.files, f.Name), summary.Bytes+f.Size
		}
	}
	return summary
}

func pin(all []Checkpoint) {
	for i := range all {
		all[i].Pinned = i > 0 && all[i-1].build != all[i].build || i+1 < len(all) && all[i+1].build != all[i].build
	}
}

// edits returns the batches after which the program changed or was rewound.
func edits(all []Checkpoint) (after []int64) {
	for i := 1; i < len(all); i++ {
		if all[i-1].build != all[i].build {
			after = append(after, all[i].Batch)
		}
	}
	return after
}

// Checkpoints returns those in a folder that can be read, oldest first.
func Checkpoints(ctx context.Context, store storage.Store) (all []Checkpoint, err error) {
	names, err := list(ctx, store, "checkpoints")
	for _, name := range names {
		c, err := readCheckpoint(ctx, store, "checkpoints/"+name)
		if _, damaged := errors.AsType[*storage.DamagedError](err); damaged || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, summarise("checkpoints/"+name, c))
	}
	pin(all)
	return all, err
}

// thin keeps the last checkpoint, the pinned ones, and of the others the first in each stretch
// of time that is about as long as it is old. So a day has about twenty. The oldest goes once
// the next one alone reaches back far enough.
func thin(all []Checkpoint, history time.Duration) (kept []Checkpoint) {
	pin(all)
	last := all[len(all)-1]
	age := func(c Checkpoint) time.Duration { return max(0, last.Time.Sub(c.Time)) }
	for _, c := range all[:len(all)-1] {
		stretch := bits.Len64(uint64(age(c) / time.Second / 2))
		if c.Pinned || len(kept) == 0 || kept[len(kept)-1].Time.Unix()>>stretch != c.Time.Unix()>>stretch {
			kept = append(kept, c)
		}
	}
	for kept = append(kept, last); len(kept) > 1 && age(kept[1]) >= history; {
		kept = kept[1:]
	}
	return kept
}

// replayable is how many batches back the log goes at most, once checkpoints cover them.
const replayable = 1000

// retain adds a checkpoint to the history, and returns what the folder must then keep.
func (l *loop) retain(name string, c *checkpoint) needs {
	l.kept = thin(append(l.kept, summarise(name, c)), l.options.History)
	needed := needs{files: map[string]bool{}, log: c.Batch}
	// A fenced driver may yet log the next plan, with tables of its own.
	needed.allTables = !l.appended
	for _, kept := range l.kept {
		if needed.files[kept.name] = true; kept.Batch >= c.Batch-replayable {
			needed.log = min(needed.log, kept.Batch)
		}
		for _, file := range kept.files {
			needed.files[file] = true
		}
	}
	// From an earlier checkpoint, the log can check the replay of every batch but the last.
	needed.input = max(needed.log, c.Batch-1)
	maps.DeleteFunc(l.progress.Tables, func(_ string, lastUse int64) bool { return lastUse <= needed.log })
	tables := slices.AppendSeq(slices.Collect(maps.Keys(l.progress.Tables)), maps.Values(l.tables))
	tables = slices.AppendSeq(tables, maps.Values(l.progress.Lent))
	for _, p := range l.plans {
		tables = slices.AppendSeq(tables, maps.Values(p.Tables))
	}
	for _, b := range l.batches {
		tables = slices.AppendSeq(tables, maps.Values(b.plan.Tables))
	}
	for _, file := range tables {
		needed.files[file] = true
	}
	if l.options.OnCheckpoint != nil {
		l.options.OnCheckpoint(slices.Clone(l.kept))
	}
	return needed
}

func choose(ctx context.Context, store storage.Store, early func(Checkpoint) bool) (Checkpoint, error) {
	all, err := Checkpoints(ctx, store)
	if err != nil {
		return Checkpoint{}, err
	} else if len(all) == 0 {
		return Checkpoint{}, fmt.Errorf("%s has no checkpoint", store.Path(""))
	}
	var kept []string
	for _, c := range slices.Backward(all) {
		if early(c) {
			return c, nil
		}
		kept = append(kept, fmt.Sprintf("batch %d at %s", c.Batch, c.Time.Format(time.RFC3339)))
	}
	return Checkpoint{}, fmt.Errorf("no checkpoint that early is kept; there are: %s", strings.Join(kept, ", "))
}
