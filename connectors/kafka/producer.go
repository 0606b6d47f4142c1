package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const abortTimeout = 2 * time.Second

// producer runs one transaction after another under one transactional id, until
// it is fenced. It is not safe for concurrent use.
type producer struct {
	client *client
	topic  string
	id     string
	pid    int64
	epoch  int16

	timeoutMillis int32 // of a transaction

	sequences map[int32]int32 // each partition's next sequence number
	enlisted  map[int32]bool  // the partitions of the open transaction
	groups    []string        // the groups in which the open transaction writes notes
	// spent says that a request went unanswered. That request may still arrive, and must not join a later transaction of the same epoch.
	// So the current transaction is this producer's last.
	spent bool

	driver    int64 // the epoch of the driver that it works for
	published int64 // its slot's marker, which stays valid until the producer is fenced
	signed    bool  // it has written the note that names the topic's owner
}

// fenced reports whether an error ends a producer, though a new one may succeed.
func fenced(err error) bool {
	return is(err, kafkago.ProducerFenced, kafkago.InvalidProducerEpoch, kafkago.InvalidProducerIDMapping,
		kafkago.InvalidTransactionState, kafkago.UnknownProducerId, kafkago.OutOfOrderSequenceNumber, kafkago.TransactionCoordinatorFenced)
}

// newProducer fences the earlier producers of an id, and returns once their last
// transaction has been committed or aborted.
func (l ledger) newProducer(ctx context.Context, id string) (*producer, error) {
	p := &producer{
		client: l.client, topic: l.config.Topic, id: id, timeoutMillis: int32(l.config.TransactionTimeout.Milliseconds()),
		sequences: map[int32]int32{}, enlisted: map[int32]bool{},
	}
	err := ask(ctx, p, transaction(id), &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &id, ProducerID: -1, ProducerEpoch: -1, TransactionTimeoutMillis: p.timeoutMillis,
	}, func(resp *kmsg.InitProducerIDResponse) int16 {
		p.pid, p.epoch = resp.ProducerID, resp.ProducerEpoch
		return resp.ErrorCode
	})
	if is(err, kafkago.InvalidTransactionTimeout) {
		err = optionError("transaction_timeout", "is %v, which is more than the brokers' transaction.max.timeout.ms", l.config.TransactionTimeout)
	}
	return p, err
}

// persist retries a request that a broker may safely get twice, and marks the producer as spent if an attempt goes unanswered.
func (p *producer) persist(ctx context.Context, try func() error) error {
	return p.client.persist(ctx, func() error {
		err := try()
		p.spent = p.spent || isUnreachable(err) || is(err, kafkago.RequestTimedOut)
		return err
	})
}

// ask sends a request to a coordinator until it succeeds. take returns the response's error code.
func ask[Response kmsg.Response](ctx context.Context, p *producer, of coordinated, req kmsg.Request, take func(Response) int16) error {
	return p.persist(ctx, func() error {
		resp, err := callCoordinator[Response](ctx, p.client, of, req)
		if err != nil {
			return err
		}
		return brokerError(take(resp))
	})
}

// enlist adds partitions to the transaction, and so begins it.
func (p *producer) enlist(ctx context.Context, partitions []int32) error {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(n int32) bool { return p.enlisted[n] })
	if len(partitions) == 0 {
		return nil
	}
	for _, n := range partitions {
		p.enlisted[n] = true
	}
	return ask(ctx, p, transaction(p.id), &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic, Partitions: partitions}},
	}, func(resp *kmsg.AddPartitionsToTxnResponse) (code int16) {
		for _, t := range resp.Topics {
			for _, answer := range t.Partitions {
				if answer.ErrorCode != int16(kafkago.BrokerAuthorizationFailed) { // kafka-go's name for "not attempted"
					code = cmp.Or(code, answer.ErrorCode)
				}
			}
		}
		return code
	})
}

// commit adds notes to the transaction, by their groups' names, and commits it. After an error, only a new producer can tell whether
// the transaction committed.
func (p *producer) commit(ctx context.Context, notes map[string]note) error {
	for _, id := range slices.Sorted(maps.Keys(notes)) {
		if err := p.write(ctx, id, notes[id]); err != nil {
			return err
		}
	}
	err := ask(ctx, p, transaction(p.id), &kmsg.EndTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Commit: true,
	}, func(resp *kmsg.EndTxnResponse) int16 { return resp.ErrorCode })
	if err != nil {
		return err
	}
	if p.spent {
		// A delayed TxnOffsetCommit would now stay pending forever, and block every stable read of its group. Bumping the epoch makes the
		// broker refuse it.
		p.abort(ctx)
	}
	clear(p.enlisted)
	p.groups = nil
	return nil
}

// enlistGroup adds a group to the transaction, with one try.
func (p *producer) enlistGroup(ctx context.Context, id string) error {
	resp, err := callCoordinator[*kmsg.AddOffsetsToTxnResponse](ctx, p.client, transaction(p.id), &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Group: id,
	})
	if err != nil {
		return err
	}
	return brokerError(resp.ErrorCode)
}

func (p *producer) write(ctx context.Context, id string, n note) error {
	p.groups = append(p.groups, id)
	err := p.persist(ctx, func() error { return p.enlistGroup(ctx, id) })
	if err != nil {
		return err
	}
	return ask(ctx, p, group(id), &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Group: id, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      p.topic,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: n.number, LeaderEpoch: -1, Metadata: &n.text}},
		}},
	}, func(resp *kmsg.TxnOffsetCommitResponse) int16 {
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return int16(kafkago.Unknown)
		}
		return resp.Topics[0].Partitions[0].ErrorCode
	})
}

// abort tries briefly to abort the transaction, even if ctx has ended. If that fails, the id's next producer or the transaction
// timeout aborts it. The producer cannot be used afterwards.
//
// It has the coordinator bump the epoch, which aborts the transaction under the new one. After an
// EndTxn, a Produce that was still on its way would be appended behind the abort marker, and
// committed with the id's next transaction (KIP-890).
func (p *producer) abort(ctx context.Context) {
	ctx, cancel := impatient(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	groups := p.groups
	if groups == nil {
		groups = []string{p.id}
	}
	_ = p.persist(ctx, func() error {
		// A bump aborts whichever transaction is open, even a later producer's. Enlisting a group first guards against that: it fails if a
		// later producer exists, or if an earlier attempt has already bumped the epoch.
		for _, id := range groups {
			err := p.enlistGroup(ctx, id)
			if err != nil {
				return err
			}
		}
		resp, err := callCoordinator[*kmsg.InitProducerIDResponse](ctx, p.client, transaction(p.id), &kmsg.InitProducerIDRequest{
			Version: 4, TransactionalID: &p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, TransactionTimeoutMillis: p.timeoutMillis,
		})
		if err != nil {
			return err
		}
		return brokerError(resp.ErrorCode)
	})
}
