package kafka

import (
	"bytes"
	"context"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

const (
	// smallSplitBytes is the largest split that shares a fetch with others. A larger split is worth its own request.
	smallSplitBytes = 256 << 10
	// sharedFetchBytes bounds one fetch of small splits. aheadBytes bounds all the pages that a task has fetched ahead.
	sharedFetchBytes = 4 << 20
	aheadBytes       = 16 << 20
)

// splitGroup reads the splits of one task. When it fetches a small split, it also fetches the first page of each later small split
// with the same leader. The rest of each split is fetched in the usual way.
type splitGroup struct {
	*source
	unread []span
	ahead  map[span]page // a page is empty if the answer was of no use
	held   int           // the bytes of those pages
}

// Group implements connector.GroupReader.
func (s *source) Group(splits []connector.Split) (connector.ReadFunc, func()) {
	g := &splitGroup{source: s, ahead: map[span]page{}}
	for _, split := range splits {
		sp, err := spanOf(split)
		if err == nil { // otherwise readSplit reports the error
			g.unread = append(g.unread, sp)
		}
	}
	return g.readSplit, func() { clear(g.ahead) }
}

func (g *splitGroup) readSplit(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	sp, err := spanOf(split)
	if err != nil {
		return about(g.config.name(), err)
	}
	g.unread = g.unread[slices.Index(g.unread, sp)+1:]
	_, asked := g.ahead[sp]
	if !asked {
		err = g.client.persist(ctx, func() error { return g.fetchAhead(ctx, sp) })
	}
	if err != nil {
		return about(sp.Topic, err)
	}
	first := g.ahead[sp]
	delete(g.ahead, sp)
	g.held -= len(first.RecordBatches)
	return g.readSpan(ctx, sp, first, columns, emit)
}

// fetchAhead fetches the first page of a split together with those of others, if any can share its fetch.
func (g *splitGroup) fetchAhead(ctx context.Context, sp span) error {
	t, err := g.client.topic(ctx, sp.Topic)
	if err != nil {
		return err
	}
	spans, requests := g.sharing(t, sp)
	if len(spans) < 2 {
		return nil
	}
	r := g.readers.Get().(*reader)
	defer g.release(r)
	answers, err := g.client.fetch(ctx, t, requests, 0, &r.buffer)
	if err != nil {
		return err
	}
	for _, answer := range answers {
		other := spans[answer.Partition]
		pg, err := g.pageOf(t, other, answer)
		if err != nil || pg.next <= other.From || pg.replaces(other) {
			g.ahead[other] = page{}
			continue
		}
		pg.RecordBatches = bytes.Clone(pg.RecordBatches)
		g.ahead[other] = pg
		g.held += len(pg.RecordBatches)
	}
	return nil
}

// sharing returns the splits that can share one fetch with first, by partition and including first, and the requests for them.
func (g *splitGroup) sharing(t *topic, first span) (map[int32]span, []pageRequest) {
	spans, room := map[int32]span{}, min(sharedFetchBytes, aheadBytes-g.held)
	var requests []pageRequest
	add := func(sp span) bool {
		size := fetchSize(sp.To-sp.From, g.bytesPerOffset.Load(), extent{})
		_, asked := g.ahead[sp]
		_, repeated := spans[sp.Partition]
		if asked || repeated || size > min(room, smallSplitBytes) || !t.serves(sp) || t.leaders[sp.Partition] != t.leaders[first.Partition] {
			return false
		}
		spans[sp.Partition], room = sp, room-size
		requests = append(requests, pageRequest{sp.Partition, sp.From, size})
		return true
	}
	if !add(first) {
		return nil, nil
	}
	for _, sp := range g.unread {
		if sp.Topic != first.Topic || room < fetchSlack {
			break
		}
		add(sp)
	}
	return spans, requests
}
