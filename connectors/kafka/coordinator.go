package kafka

import (
	"context"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// coordinated is a consumer group or a transactional id, each of which has one broker as its coordinator.
type coordinated struct {
	kind kafkago.CoordinatorKeyType
	id   string
}

func group(id string) coordinated { return coordinated{kafkago.CoordinatorKeyTypeConsumer, id} }

func transaction(id string) coordinated {
	return coordinated{kafkago.CoordinatorKeyTypeTransaction, id}
}

// callCoordinator sends a request to the coordinator, without retrying.
func callCoordinator[Response kmsg.Response](ctx context.Context, c *client, of coordinated, req kmsg.Request) (none Response, err error) {
	c.mu.Lock()
	broker, known := c.coordinators[of]
	c.mu.Unlock()
	if !known {
		resp, err := call[*kmsg.FindCoordinatorResponse](ctx, c, anyBroker, &kmsg.FindCoordinatorRequest{
			Version: 3, CoordinatorKey: of.id, CoordinatorType: int8(of.kind),
		})
		if err != nil {
			return none, err
		}
		if err := brokerError(resp.ErrorCode); err != nil {
			return none, err
		}
		broker = resp.NodeID
		c.mu.Lock()
		c.coordinators[of] = broker
		c.mu.Unlock()
	}
	return call[Response](ctx, c, broker, req)
}

// note is a number and a text, stored as a group's committed offset for partition 0 of a topic, and as that offset's metadata.
// Nothing else in Kafka commits with a transaction and stays out of the topic's data.
type note struct {
	number int64
	text   string
}

func (n note) exists() bool { return n.number >= 0 }

// reading says whether to wait for a transaction that is writing a note.
type reading bool

const (
	atOnce      reading = false
	onceSettled reading = true
)

func (c *client) readNote(ctx context.Context, id, topic string, when reading) (n note, err error) {
	err = c.persist(ctx, func() error {
		n = note{number: -1}
		resp, err := callCoordinator[*kmsg.OffsetFetchResponse](ctx, c, group(id), &kmsg.OffsetFetchRequest{
			Version: 7, Group: id, RequireStable: bool(when),
			Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		})
		if err != nil {
			return err
		}
		if err := brokerError(resp.ErrorCode); is(err, kafkago.GroupIdNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errNoProgress
		}
		p := resp.Topics[0].Partitions[0]
		n.number = p.Offset
		if p.Metadata != nil {
			n.text = *p.Metadata
		}
		return brokerError(p.ErrorCode)
	})
	return n, err
}

// offsetRetention returns how long every broker keeps a group's offsets, up to Kafka's default of a week.
// It assumes that default for a broker that does not show its settings to this user.
func (c *client) offsetRetention(ctx context.Context, topic string) (time.Duration, error) {
	const setting = "offsets.retention.minutes"
	retention := 7 * 24 * time.Hour
	err := c.persist(ctx, func() error {
		t, err := c.topic(ctx, topic)
		if err != nil {
			return err
		}
		for _, broker := range t.brokers {
			resource := kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(broker)), ConfigNames: []string{setting},
			}
			request := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{resource}}
			resp, err := call[*kmsg.DescribeConfigsResponse](ctx, c, broker, request)
			if err != nil {
				return err
			}
			if minutes, err := strconv.ParseInt(configsIn(resp)[setting], 10, 32); err == nil {
				retention = time.Duration(min(minutes, int64(retention/time.Minute))) * time.Minute
			}
		}
		return nil
	})
	return retention, err
}

// groups lists the groups that this user may see, on the cluster that holds a topic.
func (c *client) groups(ctx context.Context, topic string) (ids []string, err error) {
	err = askAll(ctx, c, topic, &kmsg.ListGroupsRequest{Version: 3}, func(resp *kmsg.ListGroupsResponse) int16 {
		for _, g := range resp.Groups {
			ids = append(ids, g.Group)
		}
		return resp.ErrorCode
	})
	return ids, err
}

// transactions lists the transactional ids that this user may see and that are in one of the given states, or in any state if none is given.
func (c *client) transactions(ctx context.Context, topic string, states ...string) (ids []string, err error) {
	err = askAll(ctx, c, topic, &kmsg.ListTransactionsRequest{StateFilters: states}, func(resp *kmsg.ListTransactionsResponse) int16 {
		for _, t := range resp.TransactionStates {
			ids = append(ids, t.TransactionalID)
		}
		return resp.ErrorCode
	})
	return ids, err
}

// askAll sends a request to every broker. take returns the response's error code.
func askAll[Response kmsg.Response](ctx context.Context, c *client, topic string, req kmsg.Request, take func(Response) int16) error {
	t, err := c.topic(ctx, topic)
	if err != nil {
		return err
	}
	for _, broker := range t.brokers {
		resp, err := call[Response](ctx, c, broker, req)
		if err != nil {
			return err
		}
		if err := brokerError(take(resp)); err != nil {
			return err
		}
	}
	return nil
}
