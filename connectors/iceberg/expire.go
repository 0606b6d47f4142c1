package iceberg

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
)

// Each commit that expires snapshots expires between leastExpired and mostExpired of them.
const leastExpired, mostExpired = 10, 100

// expiring returns the snapshots that may expire under the table's properties, and the files that only they need. It returns none if
// the table has a tag or a branch other than main, since those may need the same files.
func (t *table) expiring(ctx context.Context, now time.Time) (expired []*snapshot, unneeded []string, err error) {
	const defaultMaxAge = 5 * 24 * time.Hour
	if t.current == nil || len(t.Refs) > 1 || !strings.EqualFold(cmp.Or(t.Properties["gc.enabled"], "true"), "true") {
		return nil, nil, nil
	}
	maxAge, history := numberOr(t.Properties[maxAgeProperty], defaultMaxAge.Milliseconds()), t.history()
	strays, oldestFork := t.strays(history)

	// Only a stray snapshot's manifest list is removed. Its other files may also belong to the history.
	for _, s := range strays {
		if s.Time < now.UnixMilli()-maxAge && len(expired) < mostExpired {
			expired, unneeded = append(expired, s), append(unneeded, s.ManifestList)
		}
	}
	if expired != nil {
		return expired, unneeded, nil
	}

	branch := t.Refs[mainBranch]
	maxAge = numberOr(string(branch["max-snapshot-age-ms"]), maxAge)
	kept := max(1, numberOr(string(branch["min-snapshots-to-keep"]), numberOr(t.Properties["history.expire.min-snapshots-to-keep"], 1)))
	count := 0
	for count < min(len(history)-int(kept), oldestFork, mostExpired) && history[count].Time < now.UnixMilli()-maxAge {
		count++
	}
	if count < leastExpired {
		return nil, nil, nil
	}
	unneeded, err = t.neededOnlyBy(ctx, history[:count+1])
	return history[:count], unneeded, err
}

func numberOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}

// strays returns the snapshots outside the history, which were rolled back or only staged. A stray needs the files of the snapshot
// that it forks from, so oldestFork is the lowest index in history from which any stray forks. It is 0 if a stray's parent has
// expired.
func (t *table) strays(history []*snapshot) (strays []*snapshot, oldestFork int) {
	index := map[int64]int{}
	for _, s := range t.Snapshots {
		index[s.ID] = len(history)
	}
	for i, s := range history {
		index[s.ID] = i
	}
	oldestFork = len(history)
	for _, s := range t.Snapshots {
		if index[s.ID] == len(history) {
			strays, oldestFork = append(strays, s), min(oldestFork, index[s.Parent])
		}
	}
	return strays, oldestFork
}

// neededOnlyBy takes consecutive snapshots, oldest first. It returns the files that no snapshot needs once all but the last have expired.
func (t *table) neededOnlyBy(ctx context.Context, line []*snapshot) (locations []string, err error) {
	var before []iceberg.ManifestFile
	var removed []string
	for i, s := range line {
		manifests, err := t.manifestsOf(ctx, s)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			locations = append(locations, line[i-1].ManifestList)
			gone, err := t.entriesOf(ctx, slices.DeleteFunc(slices.Clone(manifests), func(m iceberg.ManifestFile) bool {
				return m.SnapshotID() != s.ID || m.DeletedDataFiles() == 0
			}), iceberg.EntryStatusDELETED)
			if err != nil {
				return nil, err
			}
			for _, e := range gone {
				removed = append(removed, e.FilePath())
			}
		}
		for _, old := range before {
			if !slices.ContainsFunc(manifests, func(m iceberg.ManifestFile) bool { return m.FilePath() == old.FilePath() }) {
				locations = append(locations, old.FilePath())
			}
		}
		before = manifests
	}
	removed, err = t.notAddedAgain(ctx, removed, line[0].Sequence)
	return append(locations, removed...), err
}

// notAddedAgain returns the removed files that the current snapshot does not have. Another writer may have removed a file and then
// registered it again.
func (t *table) notAddedAgain(ctx context.Context, removed []string, since int64) ([]string, error) {
	if removed == nil {
		return nil, nil
	}
	manifests, err := t.manifestsOf(ctx, t.current)
	if err != nil {
		return nil, err
	}
	entries, err := t.entriesOf(ctx, slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return m.SequenceNum() < since }),
		iceberg.EntryStatusADDED, iceberg.EntryStatusEXISTING)
	live := map[string]bool{}
	for _, e := range entries {
		live[e.FilePath()] = true
	}
	return slices.DeleteFunc(removed, func(location string) bool { return live[location] }), err
}
