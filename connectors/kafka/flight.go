package kafka

import (
	"context"
	"errors"
	"sync"
	"time"
)

// leaderPatience is how long one silent broker may hold up an offer from the others.
const leaderPatience = 2 * time.Second

var errSilent = unreachable{errors.New("no answer in time")}

// flight is a look at partitions that have one leader, with a fetch that asks for
// next to nothing. In one round trip that gives both the stable offset and the high
// watermark, and checks that the topic is the same and still has the next offsets.
// A leader that is new is first asked whether it has truncated the log.
// One that outlasts its offer goes on, and a later offer takes its answer.
type flight struct {
	topic    *topic
	from     []cursor
	patience time.Time
	cancel   context.CancelFunc
	landed   chan struct{}
	ends     map[int32]int64 // from epochEnds
	answers  []fetched
	err      error
}

func (f *follower) launch(ctx context.Context, t *topic, partitions []int32, patience time.Duration) *flight {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	fl := &flight{topic: t, patience: time.Now().Add(patience), cancel: cancel, landed: make(chan struct{})}
	var requests []pageRequest
	for _, p := range partitions {
		fl.from, requests = append(fl.from, f.at.cursor(p)), append(requests, pageRequest{p, f.at.Next[p], 1})
	}
	go func() {
		defer close(fl.landed)
		defer cancel()
		fl.ends, fl.err = f.epochEnds(ctx, t, fl.from)
		if fl.err != nil {
			return
		}
		buffer := flightBuffers.Get().(*[]byte)
		defer flightBuffers.Put(buffer) // which only the answers' records point into
		fl.answers, fl.err = f.client.fetch(ctx, t, requests, 0, buffer)
	}()
	return fl
}

var flightBuffers = sync.Pool{New: func() any { return new([]byte) }}

// wait reports whether the flight has landed. With partial, it waits only as long as its patience lasts.
func (fl *flight) wait(ctx context.Context, partial bool) bool {
	var impatient <-chan time.Time
	if partial {
		impatient = time.After(max(time.Millisecond, time.Until(fl.patience)))
	}
	select {
	case <-fl.landed:
		return true
	case <-impatient:
	case <-ctx.Done():
	}
	return false
}

func (f *follower) abandonFlights() {
	for _, fl := range f.flights {
		fl.cancel()
		<-fl.landed
	}
	clear(f.flights)
}
