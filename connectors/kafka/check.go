package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/stream/connector"
)

// Check names each missing topic and permission, with the command that fixes it.
func (s *source) Check(ctx context.Context) error {
	if err := s.config.check(); err != nil {
		return err
	}
	names, err := s.topicsAtOpen(ctx)
	problems := []error{err}
	for _, name := range names {
		problems = append(problems, s.client.checkTopic(ctx, name, kmsg.ACLOperationRead))
	}
	if s.config.usesRegistry() {
		problems = append(problems, s.decoders.registry.ping(ctx))
	}
	return errors.Join(problems...)
}

// Check names each missing topic and permission, with the command that fixes it.
func (s *sink) Check(ctx context.Context, out connector.Output) error {
	c := &s.config
	l, err := c.layoutOf(out.Schema)
	if err := cmp.Or(c.check(), err); err != nil {
		return about(c.Topic, err)
	}
	_, err = c.encodingOf(ctx, l, true)
	problems := []error{err, s.client.checkTopic(ctx, c.Topic, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)}
	if isUnreachable(problems[1]) {
		return errors.Join(problems...)
	}
	if rules, err := s.client.rules(ctx, c.Topic); err == nil && rules.needsKey && len(l.key) == 0 {
		problems = append(problems, errNeedsKey)
	}
	id := ledger{config: c, out: out}.headID()
	prefixed := fmt.Sprintf("%q --resource-pattern-type prefixed", c.IDPrefix)
	ctx, cancel := impatient(ctx, openTimeout)
	defer cancel()
	err = s.client.persist(ctx, func() error { return s.client.mayUseGroup(ctx, id) })
	if is(err, kafkago.GroupAuthorizationFailed) {
		err = s.client.denied("the groups that hold its markers", "--operation Read --group "+prefixed)
	}
	problems = append(problems, err)
	// Only a write could prove the Write permission. But a user with no permission at all on the id cannot even find its coordinator.
	err = s.client.persist(ctx, func() error {
		_, err := callCoordinator[*kmsg.ApiVersionsResponse](ctx, s.client, transaction(id), kmsg.NewPtrApiVersionsRequest())
		return err
	})
	if is(err, kafkago.TransactionalIDAuthorizationFailed) {
		err = s.client.denied("its transactional ids", "--operation Write --transactional-id "+prefixed)
	}
	return errors.Join(append(problems, err)...)
}

// CheckResume fails where Open would, and changes nothing.
func (s *sink) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	l := ledger{s.client, &s.config, out}
	return about(s.config.Topic, s.client.open(ctx, s.config.Topic, false, func(ctx context.Context, _ *topic) error {
		err := l.checkAlone(ctx, from)
		if err != nil {
			return err
		}
		h, err := l.survey(ctx, atOnce, atOnce)
		if err != nil {
			return err
		}
		return l.agrees(ctx, h, from)
	}))
}

func (c *client) denied(what, arguments string) error {
	return fmt.Errorf("this user may not use %s; to mend it: kafka-acls.sh --bootstrap-server %s --add --allow-principal User:NAME %s", what, c, arguments)
}

// lacks reports whether a broker's bit set of authorized operations leaves an operation out. A negative set means that the broker gave none.
func lacks(permitted int32, operation kmsg.ACLOperation) bool {
	return permitted >= 0 && permitted&(1<<operation) == 0
}

func (c *client) checkTopic(ctx context.Context, name string, operations ...kmsg.ACLOperation) error {
	var permitted int32
	err := c.open(ctx, name, false, func(ctx context.Context, _ *topic) error {
		resp, err := call[*kmsg.MetadataResponse](ctx, c, anyBroker, &kmsg.MetadataRequest{
			Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}, IncludeTopicAuthorizedOperations: true,
		})
		if err == nil && len(resp.Topics) == 1 {
			permitted = resp.Topics[0].AuthorizedOperations
		}
		return err
	})
	if errors.Is(err, errMissingTopic) {
		return about(name, fmt.Errorf("%w; to mend it: kafka-topics.sh --bootstrap-server %s --create --topic %s", errMissingTopic, c, name))
	} else if err != nil && !is(err, kafkago.TopicAuthorizationFailed) {
		return about(name, err)
	}
	var lacking string
	for _, operation := range operations {
		if lacks(permitted, operation) {
			lacking += "--operation " + map[kmsg.ACLOperation]string{kmsg.ACLOperationRead: "Read ", kmsg.ACLOperationWrite: "Write "}[operation]
		}
	}
	if lacking == "" {
		return nil
	}
	return c.denied("the topic "+name, lacking+"--topic "+name)
}

func (c *client) mayUseGroup(ctx context.Context, id string) error {
	resp, err := callCoordinator[*kmsg.DescribeGroupsResponse](ctx, c, group(id), &kmsg.DescribeGroupsRequest{
		Version: 5, Groups: []string{id}, IncludeAuthorizedOperations: true,
	})
	if err != nil || len(resp.Groups) != 1 {
		return cmp.Or(err, errNoProgress)
	}
	if g := resp.Groups[0]; g.ErrorCode != 0 || !lacks(g.AuthorizedOperations, kmsg.ACLOperationRead) {
		return brokerError(g.ErrorCode)
	}
	return kafkago.GroupAuthorizationFailed
}
