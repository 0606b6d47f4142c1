package kafka

import (
	"bytes"
	"context"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

const (
	// smallSplitBytes is the most that a split may need to share a fetch. A larger one is worth a request of its own.
	smallSplitBytes = 256 << 10
	// sharedFetchBytes bounds one fetch of small splits, and aheadBytes all that a task holds of the splits it has yet to read.
	sharedFetchBytes = 4 << 20
	aheadBytes       = 16 << 20
)

// splitGroup reads the splits of one task. With a small split it fetches the first page of the following
// small ones that have the same leader. Whatever such a page lacks is fetched as for a single split.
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
		if err == nil { // or else its read fails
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

// sharing returns, by partition, the splits to fetch with the given one, which is among them, and their requests.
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
