package sql_test

import (
	"fmt"
	"testing"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
)

func TestAKafkaTopicIsATableWhoseColumnsAreInferred(t *testing.T) {
	brokers := kafkatest.Brokers(t)
	topic := kafkatest.Topic(t, brokers, 2)
	kafkatest.Produce(t, brokers, topic, 0, `{"n":1,"tags":["a"]}`, `{"n":2}`)
	kafkatest.Produce(t, brokers, topic, 1, `{"n":3,"x":0.5}`)
	rc := rdd.Local()
	s := sql.NewSession(rc, sql.Config{Connectors: []table.Connector{kafka.Connector}})
	defer s.Close()
	seen(t, rc, run(t, s, fmt.Sprintf("CREATE TABLE t USING kafka OPTIONS (brokers '%s', topic '%s')", brokers[0], topic)), "")

	var types []string
	for _, f := range s.Table("t").Schema() {
		types = append(types, f.Name+" "+f.Type.String())
	}
	seen(t, rc, types, []string{"n BIGINT", "tags ARRAY<STRING>", "x DOUBLE"})
	seen(t, rc, show(t, s.Table("t").OrderBy("n")), "n | tags | x; 1 | [a] | null; 2 | null | null; 3 | null | 0.5")

	kafkatest.Produce(t, brokers, topic, 1, `{"n":10}`)
	seen(t, rc, show(t, s.SQL("SELECT sum(n) AS n FROM t")), "n; 16")
}
