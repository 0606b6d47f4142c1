package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rules is what a topic accepts.
type rules struct {
	partitions int
	maxBytes   int // of a record batch; 0 if this user may not know
	needsKey   bool
	mayCompact bool // the topic is compacted, or this user may not read its cleanup.policy
	// How many milliseconds a timestamp may be from the broker's clock.
	before, after int64
	asOf          time.Time
}

const (
	rulesAge     = 10 * time.Second
	noLimit      = math.MaxInt64
	beforeConfig = "message.timestamp.before.max.ms"
	afterConfig  = "message.timestamp.after.max.ms"
)

func (s *sink) topicRules(ctx context.Context) (rules, error) {
	s.mu.Lock()
	r := s.rules
	s.mu.Unlock()
	if time.Since(r.asOf) < rulesAge {
		return r, nil
	}
	err := s.client.persist(ctx, func() (err error) {
		r, err = s.client.rules(ctx, s.config.Topic)
		return err
	})
	if err != nil {
		return r, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = r
	return r, nil
}

func (c *client) rules(ctx context.Context, name string) (rules, error) {
	t, err := c.topic(ctx, name)
	if err != nil {
		return rules{}, err
	}
	r := rules{partitions: len(t.leaders), asOf: time.Now()}
	resp, err := call[*kmsg.DescribeConfigsResponse](ctx, c, anyBroker, &kmsg.DescribeConfigsRequest{
		Version: 4,
		Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name,
			ConfigNames: []string{
				"max.message.bytes", "cleanup.policy", "message.timestamp.type", beforeConfig, afterConfig, "message.timestamp.difference.max.ms",
			},
		}},
	})
	if err != nil {
		return r, err
	}
	for _, resource := range resp.Resources {
		if err := brokerError(resource.ErrorCode); err != nil && !is(err, kafkago.TopicAuthorizationFailed) {
			return r, err
		}
	}
	return r, r.adopt(configsIn(resp))
}

// configsIn returns the settings that a broker has given values for.
func configsIn(resp *kmsg.DescribeConfigsResponse) map[string]string {
	configs := map[string]string{}
	for _, resource := range resp.Resources {
		for _, config := range resource.Configs {
			if config.Value != nil {
				configs[config.Name] = *config.Value
			}
		}
	}
	return configs
}

// adopt sets the rules from a topic's configs, some of which may be missing.
func (r *rules) adopt(configs map[string]string) (err error) {
	number := func(name string, otherwise int64) int64 {
		text, given := configs[name]
		if !given {
			return otherwise
		}
		n, failure := strconv.ParseInt(text, 10, 64)
		if failure != nil {
			err = fmt.Errorf("%s: %w", name, failure)
		}
		return n
	}
	r.maxBytes = int(number("max.message.bytes", 0))
	r.needsKey = strings.Contains(configs["cleanup.policy"], "compact")
	r.mayCompact = r.needsKey || configs["cleanup.policy"] == ""
	limit := func(name string) int64 {
		if configs["message.timestamp.type"] == "LogAppendTime" {
			return noLimit
		}
		if millis := number(name, noLimit); millis != noLimit {
			return millis
		}
		return number("message.timestamp.difference.max.ms", noLimit) // before Kafka 4
	}
	r.before, r.after = limit(beforeConfig), limit(afterConfig)
	return err
}

// chunkRoom returns how many bytes of records may be sent together.
func (r *rules) chunkRoom() int {
	if r.maxBytes == 0 {
		return chunkBytes
	}
	return min(chunkBytes, r.maxBytes-headerBytes)
}

var errNullKey = errors.New("the key is null, and the topic is compacted")

// admit returns why the topic would refuse a record, or nil. now is in milliseconds.
func (r *rules) admit(p *recordShape, now int64) error {
	// A record ages on its way to the broker.
	const longestWay = 60_000
	switch bytes := p.size + headerBytes + recordOverhead; {
	case r.maxBytes > 0 && bytes > r.maxBytes:
		return fmt.Errorf("a row takes %d bytes, and the topic's max.message.bytes is %d", bytes, r.maxBytes)
	case r.needsKey && !p.keyed:
		return errNullKey
	case p.millis < 0:
		return nil
	case p.millis-now > r.after:
		return fmt.Errorf("its timestamp is too far ahead: the topic's %s is %d", afterConfig, r.after)
	case now-p.millis > r.before-min(r.before/10, longestWay):
		return fmt.Errorf("its timestamp is too old: the topic's %s is %d", beforeConfig, r.before)
	}
	return nil
}
