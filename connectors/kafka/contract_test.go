package kafka_test

import (
	"testing"

	"github.com/streamd/streamd/connectors/connectortest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/stream/connector"
)

func TestSinkContract(t *testing.T) {
	connectortest.Sink(t, func(t *testing.T) connectortest.Target {
		f := newTopic(t, 2)
		return connectortest.Target{New: func() connector.Sink { return f.sink(kafka.SinkConfig{}) }, Read: f.consumed}
	})
}

func TestKeyedSinkContract(t *testing.T) {
	connectortest.Sink(t, func(t *testing.T) connectortest.Target {
		f := newTopic(t, 2)
		return connectortest.Target{New: func() connector.Sink { return f.sink(kafka.SinkConfig{Key: []string{"n"}}) }, Read: f.undeleted}
	})
}

func TestSourceContract(t *testing.T) {
	connectortest.Source(t, func(t *testing.T) connectortest.Input {
		a := newTopic(t, 2)
		b := topicOn(t, a.brokers, 1)
		both := fixture{t, a.brokers, a.topic + ", " + b.topic}
		return connectortest.Input{
			New: func() connector.Source { return both.source(kafka.SourceConfig{}) },
			Add: func(ns []int64) {
				a.produce(1, ns[:len(ns)/2]...)
				b.produce(0, ns[len(ns)/2:]...)
			},
		}
	})
}
