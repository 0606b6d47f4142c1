package iceberg

import (
	"context"
	"time"
)

// recentTable caches the table, so that each task need not ask the catalog. Tasks need only the table's schema, its location and its
// S3 keys. A catalog may vend keys that last as little as 15 minutes, so the cache expires sooner.
type recentTable struct {
	catalog catalog
	// latest is a lock that a context can interrupt. It holds one value, except while a caller is using or replacing that value.
	latest chan loadedTable
}

type loadedTable struct {
	*table
	version int64
	at      time.Time
}

func newRecentTable(c catalog) recentTable {
	r := recentTable{c, make(chan loadedTable, 1)}
	r.latest <- loadedTable{}
	return r
}

// get returns the table. It loads the table again if the cached one is old, or was loaded under another version. The sink's version
// is the driver's epoch, and the source's is the schema's id.
func (r recentTable) get(ctx context.Context, version int64) (*table, error) {
	const maxAge = 5 * time.Minute
	var latest loadedTable
	select {
	case latest = <-r.latest:
		defer func() { r.latest <- latest }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if latest.table == nil || latest.version != version || time.Since(latest.at) > maxAge {
		t, err := r.catalog.load(ctx)
		if err != nil {
			return nil, err
		}
		latest = loadedTable{t, version, time.Now()}
	}
	return latest.table, nil
}

// set caches a table that has just been loaded. It does nothing while a call of get is running.
func (r recentTable) set(t *table, version int64) {
	select {
	case <-r.latest:
		r.latest <- loadedTable{t, version, time.Now()}
	default:
	}
}

func (r recentTable) forget() {
	<-r.latest
	r.latest <- loadedTable{}
}
