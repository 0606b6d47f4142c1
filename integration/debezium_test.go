package integration

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

const revenueOverDebezium = `
CREATE TABLE orders (id BIGINT, customer BIGINT, amount DECIMAL(12,2), PRIMARY KEY (id))
  USING kafka OPTIONS (brokers '%[1]s', topic '%[2]s', envelope 'debezium');
CREATE TABLE customers (id BIGINT, tier STRING, PRIMARY KEY (id)) USING kafka OPTIONS (brokers '%[1]s', topic '%[3]s', envelope 'debezium');
CREATE TABLE keyed USING kafka OPTIONS (brokers '%[1]s', topic '%[4]s', key 'tier');
CREATE TABLE events USING kafka OPTIONS (brokers '%[1]s', topic '%[5]s', envelope 'debezium');
CREATE VIEW revenue AS
  SELECT tier, CAST(sum(amount) * 100 AS BIGINT) AS cents, count(*) AS orders
  FROM STREAM orders o LEFT JOIN STREAM customers c ON o.customer = c.id GROUP BY tier;
INSERT INTO keyed SELECT * FROM revenue;
INSERT INTO events SELECT * FROM revenue;`

// debeziumShop changes two tables at random, and says so as Debezium would.
type debeziumShop struct {
	t                         *testing.T
	client                    *kgo.Client
	random                    *rand.Rand
	orderTopic, customerTopic string
	orders                    map[int]struct{ customer, cents int }
	tiers                     map[int]string
}

func (s *debeziumShop) change(times int) {
	var records []*kgo.Record
	send := func(topic string, id int, existed bool, after string) {
		op, before := "c", "null"
		if existed {
			op = "u"
		}
		if after == "null" {
			op, before = "d", fmt.Sprintf(`{"id":%d}`, id)
		}
		tombstone := kgo.Record{Topic: topic, Partition: int32(id % 3), Key: fmt.Appendf(nil, `{"id":%d}`, id)}
		event := tombstone
		event.Value = fmt.Appendf(nil, `{"before":%s,"after":%s,"op":%q}`, before, after, op)
		records = append(records, &event)
		if op == "d" {
			records = append(records, &tombstone)
		}
	}
	for range times {
		id, customer, deletes := s.random.IntN(60), s.random.IntN(20), s.random.IntN(3) == 0
		_, ordered := s.orders[id]
		_, known := s.tiers[customer]
		switch ofCustomer := s.random.IntN(3) == 0; {
		case ofCustomer && deletes && known:
			delete(s.tiers, customer)
			send(s.customerTopic, customer, true, "null")
		case ofCustomer:
			s.tiers[customer] = fmt.Sprint("tier ", s.random.IntN(12))
			send(s.customerTopic, customer, known, fmt.Sprintf(`{"id":%d,"tier":%q}`, customer, s.tiers[customer]))
		case deletes && ordered:
			delete(s.orders, id)
			send(s.orderTopic, id, true, "null")
		default:
			cents := s.random.IntN(40_000) - 10_000
			s.orders[id] = struct{ customer, cents int }{customer, cents}
			amount := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint16(nil, uint16(cents)))
			send(s.orderTopic, id, ordered, fmt.Sprintf(`{"id":%d,"customer":%d,"amount":%q}`, id, customer, amount))
		}
	}
	err := s.client.ProduceSync(s.t.Context(), records...).FirstErr()
	if err != nil {
		s.t.Fatal(err)
	}
}

// tierRevenue is a row of the result. A null tier is empty.
type tierRevenue struct {
	Tier          string
	Cents, Orders int
}

func (s *debeziumShop) revenue() map[string]tierRevenue {
	byTier := map[string]tierRevenue{}
	for _, o := range s.orders {
		tier := s.tiers[o.customer]
		byTier[tier] = tierRevenue{tier, byTier[tier].Cents + o.cents, byTier[tier].Orders + 1}
	}
	return byTier
}

func decoded[T any](t *testing.T, text []byte) (value T) {
	err := json.Unmarshal(text, &value)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// afterUpserts applies records by key. One that changes nothing was written twice.
func afterUpserts(t *testing.T, records []*kgo.Record) (rows map[string]tierRevenue, tombstones int) {
	rows = map[string]tierRevenue{}
	for _, r := range records {
		key := string(r.Key)
		old, present := rows[key]
		if r.Value == nil {
			delete(rows, key)
			tombstones++
		} else {
			rows[key] = decoded[tierRevenue](t, r.Value)
		}
		now, stays := rows[key]
		if now == old && stays == present {
			t.Fatalf("the record of %q at offset %d changes nothing", key, r.Offset)
		}
	}
	return rows, tombstones
}

// afterEvents removes each before and adds each after.
func afterEvents(t *testing.T, records []*kgo.Record) map[string]tierRevenue {
	copies := map[tierRevenue]int{}
	for _, r := range records {
		event := decoded[struct{ Before, After *tierRevenue }](t, r.Value)
		if event.Before != nil {
			copies[*event.Before]--
			if copies[*event.Before] < 0 {
				t.Fatalf("%s removes a row that is not there", r.Value)
			}
		}
		if event.After != nil {
			copies[*event.After]++
		}
	}
	rows := map[string]tierRevenue{}
	for row, n := range copies {
		for range n {
			_, twice := rows[row.Tier]
			if twice {
				t.Fatalf("%q has two rows", row.Tier)
			}
			rows[row.Tier] = row
		}
	}
	return rows
}

func TestAJoinOfDebeziumTopicsSurvivesKills(t *testing.T) {
	t.Logf("seed %d", *seed)
	brokers := kafkatest.Brokers(t)
	s := &debeziumShop{
		t: t, client: kafkatest.Client(t, brokers), random: rand.New(rand.NewPCG(*seed, 0)),
		orderTopic: kafkatest.Topic(t, brokers, 3), customerTopic: kafkatest.Topic(t, brokers, 3, "cleanup.policy=compact"),
		orders: map[int]struct{ customer, cents int }{}, tiers: map[int]string{},
	}
	keyed, events := kafkatest.Topic(t, brokers, 4), kafkatest.Topic(t, brokers, 4)
	dir := folder(t, "job.sql", fmt.Sprintf(revenueOverDebezium, brokers[0], s.orderTopic, s.customerTopic, keyed, events))
	for kill := range 6 {
		driver := start(t, dir, "streamd", "run", "job.sql", "-v", "--interval", "10ms", "--partitions", fmt.Sprint(1+kill%4))
		for range 3 {
			done := len(driver.log.find("batch done"))
			s.change(40)
			driver.await("batch done", done+1)
		}
		// Input goes on arriving, so the kill lands anywhere in a batch.
		for range 1 + s.random.IntN(40) {
			s.change(5)
		}
		driver.signal(syscall.SIGKILL)
		if driver.wait() != -1 {
			t.Fatalf("the driver had ended by itself:\n%s", driver.log)
		}
	}
	start(t, dir, "streamd", "run", "job.sql", "--drain", "--workers", "2").succeed()

	upserted, tombstones := afterUpserts(t, kafkatest.Consume(t, brokers, keyed))
	for sink, got := range map[string]map[string]tierRevenue{"keyed": upserted, "events": afterEvents(t, kafkatest.Consume(t, brokers, events))} {
		diff := cmp.Diff(s.revenue(), got)
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", sink, diff)
		}
	}
	if tombstones == 0 {
		t.Error("no tier ever lost its last order")
	}
}
