package kafka

import (
	"context"
	"errors"
	"sync"
	"time"
)

// leaderPatience is how long an offer waits for a silent broker before it goes on with the other brokers' partitions.
const leaderPatience = 2 * time.Second

var errSilent = unreachable{errors.New("no answer in time")}

// A flight is a background request that finds how far the partitions of one leader can be read. It is a fetch of one byte. That
// single round trip gives the last stable offset and the high watermark, and checks that the topic is the same and still has the
// next offsets. If the leader is new, the flight first asks whether it has truncated the log. A flight that outlasts its offer keeps
// running, and a later offer takes its result.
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
		defer flightBuffers.Put(buffer) // only the answers' records point into the buffer, and they are not used
		fl.answers, fl.err = f.client.fetch(ctx, t, requests, 0, buffer)
	}()
	return fl
}

var flightBuffers = sync.Pool{New: func() any { return new([]byte) }}

// wait waits for the flight's result, and reports whether there is one. With partial, it waits only until fl.patience.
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
