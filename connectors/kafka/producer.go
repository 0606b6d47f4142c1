package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/stream/connector"
)

const (
	produceTimeout = 20 * time.Second
	abortTimeout   = 2 * time.Second
)

// producer runs one transaction after another under one transactional id, until
// it is fenced. It is not safe for concurrent use.
type producer struct {
	client *client
	topic  string
	id     string
	pid    int64
	epoch  int16

	timeoutMillis int32 // of a transaction

	sequences map[int32]int32 // the next of each partition
	enlisted  map[int32]bool  // the partitions of the open transaction
	groups    []string        // and the groups that it writes notes in
	// spent says that a request went unanswered. It may yet arrive, and must not
	// find the same epoch, so this transaction is the last.
	spent bool

	driver    int64 // the epoch of the driver that it works for
	published int64 // the marker of its slot, for as long as it is not fenced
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

// persist is the client's, for requests that a broker may safely get twice.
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

// sequence returns the sequence number for a partition's next count records.
func (p *producer) sequence(partition int32, count int) int32 {
	first := p.sequences[partition]
	p.sequences[partition] = (first + int32(count)) & math.MaxInt32
	return first
}

// produce writes one batch to each of some enlisted partitions, and empties
// batches. Brokers know a batch that is sent again by its sequence number.
func (p *producer) produce(ctx context.Context, batches map[int32]batch, buffer *[]byte) error {
	return p.persist(ctx, func() error {
		t, err := p.client.topic(ctx, p.topic)
		if err != nil {
			return err
		}
		byLeader := map[int32][]kmsg.ProduceRequestTopicPartition{}
		for partition, b := range batches {
			leader, err := t.leader(partition)
			if err != nil {
				return err
			}
			byLeader[leader] = append(byLeader[leader], kmsg.ProduceRequestTopicPartition{Partition: partition, Records: b})
		}
		answers, failure := p.sendToLeaders(ctx, byLeader, buffer)
		for _, answer := range answers {
			err := produceError(answer)
			switch {
			case err == nil:
				delete(batches, answer.Partition)
			case failure == nil || !passing(err):
				failure = fmt.Errorf("partition %d: %w", answer.Partition, err)
			}
		}
		if failure == nil && len(batches) > 0 {
			return errNoProgress
		}
		return failure
	})
}

// sendToLeaders sends every leader its batches before it waits for the first. It returns the
// answers that came, and why any did not.
func (p *producer) sendToLeaders(ctx context.Context, byLeader map[int32][]kmsg.ProduceRequestTopicPartition, buffer *[]byte) (answers []kmsg.ProduceResponseTopicPartition, failure error) {
	var links []*link
	for leader, partitions := range byLeader {
		l, err := p.client.borrow(ctx, leader)
		if err == nil {
			defer l.giveBack()
			err = l.send(&kmsg.ProduceRequest{
				Version: 9, TransactionID: &p.id, Acks: -1, TimeoutMillis: int32(produceTimeout.Milliseconds()),
				Topics: []kmsg.ProduceRequestTopic{{Topic: p.topic, Partitions: partitions}},
			}, buffer)
		}
		if err != nil {
			failure = err
			break
		}
		links = append(links, l)
	}
	for _, l := range links {
		resp, err := receive[*kmsg.ProduceResponse](l, buffer)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		for _, topic := range resp.Topics {
			answers = append(answers, topic.Partitions...)
		}
	}
	return answers, failure
}

func produceError(answer kmsg.ProduceResponseTopicPartition) error {
	switch err := brokerError(answer.ErrorCode); {
	case err == nil || is(err, kafkago.DuplicateSequenceNumber):
		return nil
	case is(err, kafkago.MessageSizeTooLarge, kafkago.RecordListTooLarge):
		return errors.New("the broker found a record batch too large; raise the topic's max.message.bytes, " +
			"or allow this user DescribeConfigs on the topic so that rows are fitted to it")
	case is(err, errCorrupt):
		return connector.Retry(errors.New("a record batch reached the broker corrupt"))
	case is(err, kafkago.InvalidTimestamp):
		return fmt.Errorf("the broker found a timestamp beyond the topic's %s or %s; check the clocks, "+
			"and allow this user DescribeConfigs on the topic so that such rows are rejected", beforeConfig, afterConfig)
	case answer.ErrorMessage != nil:
		return fmt.Errorf("%w (%s)", err, *answer.ErrorMessage)
	default:
		return err
	}
}

// commit adds notes, by group, to the transaction and commits it. After an error
// only a new producer can tell whether it did.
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
		// A note that arrived now would stay pending for good, and keep every reader of its group waiting.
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

// abort tries briefly to end the transaction, even if ctx has ended. If it fails,
// the id's next producer or the timeout does. The producer is of no further use.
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
		// A bump aborts whichever transaction is open, even a later producer's. Enlisting fails
		// if there is one, or once the bump is done.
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
