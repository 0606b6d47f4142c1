package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

// Summary describes a checkpoint that is kept.
type Summary struct {
	Batch int64
	Time  time.Time
	Bytes int64 // the size of its state files, which it may share with other checkpoints
	// Pinned says that the checkpoint comes just before or after an edit or a rewind, so Thin does not thin it out.
	Pinned bool

	Name      string
	Files     []string // of its state and its corrections
	Appending []string // as in the checkpoint
	build     string
}

// Summarise describes the checkpoint that is stored under a name.
func Summarise(name string, c *Checkpoint) Summary {
	summary := Summary{Batch: c.Batch, Time: time.UnixMicro(c.Time).UTC(), Name: name, Appending: c.Appending, build: c.Build}
	summary.Files = c.Handover.Files()
	for _, s := range c.State {
		for _, f := range slices.Concat(s.Layers...) {
			summary.Files, summary.Bytes = append(summary.Files, f.Name), summary.Bytes+f.Size
		}
	}
	return summary
}

func pin(all []Summary) {
	for i := range all {
		all[i].Pinned = i > 0 && all[i-1].build != all[i].build || i+1 < len(all) && all[i+1].build != all[i].build
	}
}

// Edits returns the batches after which the program changed or was rewound.
func Edits(all []Summary) (after []int64) {
	for i := 1; i < len(all); i++ {
		if all[i-1].build != all[i].build {
			after = append(after, all[i].Batch)
		}
	}
	return after
}

// Summaries returns the checkpoints in a folder that can be read, oldest first.
func Summaries(ctx context.Context, store storage.Store) (all []Summary, err error) {
	names, err := list(ctx, store, "checkpoints")
	for _, name := range names {
		c, err := ReadCheckpoint(ctx, store, "checkpoints/"+name)
		if Unreadable(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, Summarise("checkpoints/"+name, c))
	}
	pin(all)
	return all, err
}

// Unreadable reports whether an error says that a file is damaged or missing.
func Unreadable(err error) bool {
	_, damaged := errors.AsType[*storage.DamagedError](err)
	return damaged || errors.Is(err, fs.ErrNotExist)
}

// Thin returns the checkpoints to keep: the last, the pinned ones, and others at intervals that grow with their age. A
// checkpoint of age T is about T from the next, so a day has about twenty. The oldest checkpoint is dropped once the next one
// is at least as old as history.
func Thin(all []Summary, history time.Duration) (kept []Summary) {
	pin(all)
	last := all[len(all)-1]
	age := func(c Summary) time.Duration { return max(0, last.Time.Sub(c.Time)) }
	for _, c := range all[:len(all)-1] {
		stretch := bits.Len64(uint64(age(c) / time.Second / 2))
		if c.Pinned || len(kept) == 0 || kept[len(kept)-1].Time.Unix()>>stretch != c.Time.Unix()>>stretch {
			kept = append(kept, c)
		}
	}
	kept, first := append(kept, last), 0
	for first+1 < len(kept) && age(kept[first+1]) >= history {
		first++
	}
	// A rewind to the batch of an edit needs the checkpoint from before that.
	for history > 0 && first > 0 && kept[first-1].Batch == kept[first].Batch && kept[first-1].build != kept[first].build {
		first--
	}
	return kept[first:]
}

// Choose returns the last checkpoint that early accepts, and all the checkpoints that can be read.
func Choose(ctx context.Context, store storage.Store, early func(Summary) bool) (chosen Summary, all []Summary, err error) {
	all, err = Summaries(ctx, store)
	if err != nil {
		return chosen, nil, err
	} else if len(all) == 0 {
		return chosen, nil, fmt.Errorf("%s has no checkpoint", store.Path(""))
	}
	for _, c := range slices.Backward(all) {
		if early(c) {
			return c, all, nil
		}
	}
	return chosen, nil, fmt.Errorf("no checkpoint that early is kept; there are:\n%s", Describe(all))
}

// Describe lists, a line each, the batches that a rewind can go back to.
func Describe(all []Summary) string {
	var lines []string
	for _, c := range slices.CompactFunc(slices.Clone(all), func(a, b Summary) bool { return a.Batch == b.Batch }) {
		line := fmt.Sprintf("  batch %d at %s", c.Batch, c.Time.Format(time.RFC3339))
		if slices.Contains(Edits(all), c.Batch) {
			line += ", after which the program changed or went on from a rewind"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
