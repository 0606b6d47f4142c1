package integration

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/internal/kafkatest"
)

func TestAnEditedResultFillsANewTopicAndRefusesItsOldOne(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.Brokers(t)
	s := &debeziumShop{
		t: t, client: kafkatest.Client(t, brokers), random: rand.New(rand.NewPCG(1, 0)),
		orderTopic: kafkatest.Topic(t, brokers, 3), customerTopic: kafkatest.Topic(t, brokers, 3),
		orders: map[int]struct{ customer, cents int }{}, tiers: map[int]string{},
	}
	old, fresh := kafkatest.Topic(t, brokers, 2), kafkatest.Topic(t, brokers, 2)
	script := fmt.Sprintf(revenueOverDebezium, brokers[0], s.orderTopic, s.customerTopic, old, kafkatest.Topic(t, brokers, 1))
	dir := folder(t, "job.sql", strings.Replace(script, "INTO keyed SELECT * FROM revenue", "INTO keyed SELECT * FROM revenue WHERE cents % 2 = 0", 1))
	s.change(200)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()

	s.change(5)
	write(t, filepath.Join(dir, "job.sql"), script)
	start(t, dir, "streamd", "check", "job.sql", "--connect", "--accept-changes").fail(1, "has rows that an earlier program wrote")
	start(t, dir, "streamd", "run", "job.sql", "--once", "--accept-changes").fail(1, "has rows that an earlier program wrote")
	for _, topic := range []string{fresh, kafkatest.Topic(t, brokers, 1)} { // the second is a move with no other edit
		write(t, filepath.Join(dir, "job.sql"), strings.Replace(script, old, topic, 1))
		start(t, dir, "streamd", "check", "job.sql", "--connect", "--accept-changes").succeed()
		start(t, dir, "streamd", "run", "job.sql", "--once", "--accept-changes", "--workers", "2").succeed()
		got, _ := afterUpserts(t, kafkatest.Consume(t, brokers, topic))
		if diff := cmp.Diff(s.revenue(), got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
