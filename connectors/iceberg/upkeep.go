package iceberg

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// upkeepFailures is the failures of upkeep since it last succeeded.
type upkeepFailures struct {
	mu    sync.Mutex
	count int
	since time.Time
	last  error
}

func (f *upkeepFailures) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count == 0 {
		f.since = time.Now()
	}
	f.count, f.last = f.count+1, err
	if err == nil {
		f.count = 0
	}
}

// status reports upkeep that has failed at least twice in a row. After a single failure, an idle pipeline would show it until its
// next snapshot.
func (f *upkeepFailures) status() (since time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count < 2 {
		return time.Time{}, nil
	}
	return f.since, f.last
}

// maintain compacts up to about the given bytes of data files, and expires old snapshots. No row depends on that, so a failure does
// not stop the pipeline.
func (s *sink) maintain(ctx context.Context, bytes int64) {
	const attempts = 3 // another writer may be busy with the same files
	tried := 0
	err := s.transact(ctx, func(t *table) (*change, *draft, error) {
		tried++
		if tried > attempts {
			return nil, nil, errors.New("its compaction could not be committed in three attempts; another writer may be changing the same files")
		}
		d, err := newDraft(ctx, t, len(s.manifest.Key) > 0)
		if err != nil {
			return nil, nil, err
		}
		changed, err := d.compact(ctx, bytes)
		if !changed {
			return nil, d, err
		}
		snapshot, err := d.finish(ctx, map[string]string{"operation": "replace"})
		return &change{snapshot: snapshot}, d, err
	})
	err = errors.Join(err, s.expire(ctx))
	if ctx.Err() != nil {
		return
	}
	s.upkeep.note(err)
	if err != nil {
		slog.Warn("an Iceberg table could not be compacted or expired; the next commit tries again", "table", s.config.name(), "error", err)
	}
}

func (s *sink) expire(ctx context.Context) error {
	var base *table
	var unneeded []string
	err := s.transact(ctx, func(t *table) (*change, *draft, error) {
		expired, files, err := t.expiring(ctx, time.Now())
		base, unneeded = t, files
		if len(expired) == 0 {
			return nil, nil, err
		}
		c := new(change)
		for _, old := range expired {
			c.expired = append(c.expired, old.ID)
		}
		return c, nil, err
	})
	if err != nil {
		return err
	}
	return base.remove(ctx, unneeded...)
}
