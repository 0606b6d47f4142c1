package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

const trafficSQL = `
CREATE TABLE clicks (user STRING, ad_id STRING, event_type STRING, cost DECIMAL(10,2), ts TIMESTAMP)
  USING kafka OPTIONS (brokers '${BROKERS}', topic '${CLICKS}');
CREATE TABLE campaigns (ad_id STRING, campaign_id STRING) USING csv OPTIONS (path 'campaigns.csv', header 'true');
CREATE TABLE stats USING kafka OPTIONS (brokers '${BROKERS}', topic '${STATS}', key 'campaign_id');
CREATE TABLE totals USING kafka OPTIONS (brokers '${BROKERS}', topic '${TOTALS}', key 'user');
CREATE TABLE copies USING kafka OPTIONS (brokers '${BROKERS}', topic '${COPIES}');

INSERT INTO stats
SELECT window.start AS start, campaign_id, count(*) AS clicks, sum(cost) AS spend
FROM STREAM clicks WATERMARK ts DELAY OF INTERVAL 5 SECONDS AS c
JOIN campaigns p ON c.ad_id = p.ad_id
WHERE event_type = 'click'
GROUP BY window(ts, '15 minutes'), campaign_id;

INSERT INTO totals SELECT user, count(*) AS events, sum(cost) AS spend FROM STREAM clicks GROUP BY user;

INSERT INTO copies SELECT user, ts FROM STREAM clicks WHERE event_type = 'view';
`

// traffic produces ad events, and works out on the side what must come of them.
type traffic struct {
	t       *testing.T
	random  *rand.Rand
	brokers []string
	client  *kgo.Client
	topics  map[string]string // by the variable that names each
	clock   time.Time
	users   int

	windows   map[string][2]int // by the start of an output row: clicks and cents
	running   map[string][]int  // by user: cents after each event
	views     []string
	malformed []string
}

const inputPartitions = 3

// newTraffic sets the variables of trafficSQL.
func newTraffic(t *testing.T, brokers []string) *traffic {
	t.Setenv("BROKERS", strings.Join(brokers, ","))
	topics := map[string]string{}
	for _, name := range []string{"CLICKS", "STATS", "TOTALS", "COPIES"} {
		topics[name] = kafkatest.Topic(t, brokers, inputPartitions)
		t.Setenv(name, topics[name])
	}
	return &traffic{
		t: t, random: rand.New(rand.NewPCG(*seed, 1)), brokers: brokers, client: kafkatest.Client(t, brokers, kgo.ProducerLinger(0)), topics: topics,
		users: 500, clock: time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC), windows: map[string][2]int{}, running: map[string][]int{},
	}
}

// campaignsCSV leaves out ad-4, whose clicks so match no campaign.
const campaignsCSV = "ad_id,campaign_id\nad-0,c0\nad-1,c1\nad-2,c0\nad-3,c1\n"

func money(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }

func (tr *traffic) produce(events int) {
	if err := tr.client.ProduceSync(tr.t.Context(), tr.next(events)...).FirstErr(); err != nil {
		tr.t.Fatal(err)
	}
}

// next returns events that must then be produced.
func (tr *traffic) next(events int) (records []*kgo.Record) {
	for range events {
		user, ad, cents := tr.random.IntN(tr.users), tr.random.IntN(5), tr.random.IntN(500)
		if len(tr.running) < tr.users {
			user = len(tr.running)
		}
		tr.clock = tr.clock.Add(time.Duration(tr.random.IntN(3)) * time.Second)
		at, kind := tr.clock.Add(-time.Duration(tr.random.IntN(5))*time.Second), []string{"view", "click"}[tr.random.IntN(2)]
		name, stamp := fmt.Sprint("u", user), at.Format(time.RFC3339)
		value := fmt.Sprintf(`{"user":%q,"ad_id":"ad-%d","event_type":%q,"cost":%s,"ts":%q}`, name, ad, kind, money(cents), stamp)
		// A user's events keep to one partition, so their running total has one order.
		record := &kgo.Record{Topic: tr.topics["CLICKS"], Partition: int32(user % inputPartitions), Value: []byte(value)}
		if records = append(records, record); tr.random.IntN(200) == 0 {
			record.Value = record.Value[:len(value)/2]
			tr.malformed = append(tr.malformed, string(record.Value))
			continue
		}

		if before := tr.running[name]; len(before) > 0 {
			tr.running[name] = append(before, before[len(before)-1]+cents)
		} else {
			tr.running[name] = []int{cents}
		}
		if kind == "view" {
			tr.views = append(tr.views, fmt.Sprintf(`{"user":%q,"ts":%q}`, name, stamp))
		} else if ad < 4 {
			row := fmt.Sprintf(`{"start":%q,"campaign_id":"c%d"`, at.Truncate(15*time.Minute).Format(time.RFC3339), ad%2)
			tr.windows[row] = [2]int{tr.windows[row][0] + 1, tr.windows[row][1] + cents}
		}
	}
	return records
}

// check compares all that a drained pipeline has written and rejected.
func (tr *traffic) check(dir, checkpoint string) {
	consume := func(name string) []string {
		return kafkatest.Values(kafkatest.Consume(tr.t, tr.brokers, tr.topics[name]))
	}
	tr.checkWindows(consume("STATS"))
	tr.checkTotals(consume("TOTALS"))
	sameRows(tr.t, "copies", tr.views, consume("COPIES"))
	sameRows(tr.t, "rejected", tr.malformed, rejected(tr.t, dir, checkpoint))
}

func sameRows(t *testing.T, what string, want, got []string) {
	t.Helper()
	if want, got = slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)); !slices.Equal(want, got) || len(want) == 0 {
		t.Errorf("%s, %d rows (-want +got):\n%.3000s", what, len(want), cmp.Diff(want, got))
	}
}

// rejected returns the bytes of the records that a pipeline has rejected.
func rejected(t *testing.T, dir, checkpoint string) (records []string) {
	rows := start(t, dir, "streamd", "sql", "--checkpoint", checkpoint, "--format", "json",
		"-e", "SELECT CAST(record AS STRING) AS record FROM streamd.rejected").succeed()
	for text := range strings.Lines(rows) {
		var row struct{ Record string }
		if err := json.Unmarshal([]byte(text), &row); err != nil {
			t.Fatal(err)
		}
		records = append(records, row.Record)
	}
	return records
}

func (tr *traffic) checkWindows(got []string) {
	var want []string
	for row, total := range tr.windows {
		want = append(want, fmt.Sprintf(`%s,"clicks":%d,"spend":%s}`, row, total[0], money(total[1])))
	}
	sameRows(tr.t, "windows", want, got)
}

// checkTotals wants each row to be a user's true total after some event, a later one
// than in the user's row before, and the last to be after all of them.
func (tr *traffic) checkTotals(got []string) {
	reached := map[string]int{}
	for _, text := range got {
		var row struct {
			User   string
			Events int
			Spend  json.Number
		}
		err := json.Unmarshal([]byte(text), &row)
		if running := tr.running[row.User]; err != nil || row.Events <= reached[row.User] || row.Events > len(running) || row.Spend.String() != money(running[row.Events-1]) {
			tr.t.Fatalf("%s (%v) follows a row for %d events; the totals are %v", text, err, reached[row.User], running)
		}
		reached[row.User] = row.Events
	}
	if !maps.EqualFunc(reached, tr.running, func(events int, running []int) bool { return events == len(running) }) {
		tr.t.Error("some user's last total is missing")
	}
}
