package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// reportEvery bounds how often progress is committed.
const reportEvery = time.Second

// reporter commits a source's offsets to a consumer group, only for lag monitors. streamd never reads them back, and no batch waits
// for the commit.
type reporter struct {
	client  *client
	latest  chan *kmsg.OffsetCommitRequest // holds at most one
	stop    chan struct{}
	running sync.WaitGroup
	warned  bool
}

// Committed reports the position, in the background.
func (s *source) Committed(ctx context.Context, pipeline string) {
	if s.reporter == nil {
		r := &reporter{client: s.client, latest: make(chan *kmsg.OffsetCommitRequest, 1), stop: make(chan struct{})}
		r.running.Go(func() { r.run(context.WithoutCancel(ctx)) })
		s.reporter = r
	}
	req := &kmsg.OffsetCommitRequest{Version: 8, Generation: -1, Group: cmp.Or(s.config.Group, cmp.Or(s.config.IDPrefix, defaultPrefix)+":"+pipeline)}
	for _, t := range s.topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: t.at.Topic}
		for p, offset := range t.at.Next {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: offset, LeaderEpoch: noEpoch})
		}
		req.Topics = append(req.Topics, topic)
	}
	select {
	case <-s.reporter.latest:
	default:
	}
	s.reporter.latest <- req
}

func (r *reporter) run(ctx context.Context) {
	var unsent *kmsg.OffsetCommitRequest
	for stopping := false; !stopping; {
		select {
		case <-r.stop:
			stopping = true
		case <-time.After(reportEvery):
		}
		select {
		case unsent = <-r.latest:
		default:
		}
		if unsent != nil && !r.commit(ctx, unsent) {
			unsent = nil
		}
	}
}

// commit commits the offsets, and reports whether it failed with a transient error.
func (r *reporter) commit(ctx context.Context, req *kmsg.OffsetCommitRequest) (again bool) {
	ctx, cancel := impatient(ctx, reportEvery)
	defer cancel()
	err := r.client.persist(ctx, func() error {
		resp, err := callCoordinator[*kmsg.OffsetCommitResponse](ctx, r.client, group(req.Group), req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				err = cmp.Or(err, brokerError(p.ErrorCode))
			}
		}
		return err
	})
	again = passing(err)
	if err != nil && !again && !r.warned {
		r.warned = true
		slog.Warn("cannot commit progress to the consumer group, so lag monitors will not see it; the pipeline does not need it",
			"group", req.Group, "cause", err)
	}
	return again
}

// close makes a last report.
func (r *reporter) close() {
	close(r.stop)
	r.running.Wait()
}
