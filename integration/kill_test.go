package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

var (
	seed  = flag.Uint64("seed", 1, "of the kill test")
	kills = flag.Int("kills", 24, "how many processes the kill test kills")
)

const killedSQL = `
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
	t      *testing.T
	random *rand.Rand
	client *kgo.Client
	topic  string
	clock  time.Time

	windows   map[string][2]int // by the start of an output row: clicks and cents
	running   map[string][]int  // by user: cents after each event
	views     []string
	malformed int
}

const inputPartitions = 3

func newTraffic(t *testing.T, brokers []string, topic string) *traffic {
	return &traffic{
		t: t, random: rand.New(rand.NewPCG(*seed, 1)), client: kafkatest.Client(t, brokers, kgo.ProducerLinger(0)), topic: topic,
		clock: time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC), windows: map[string][2]int{}, running: map[string][]int{},
	}
}

// campaignsCSV leaves out ad-4, whose clicks so match no campaign.
const campaignsCSV = "ad_id,campaign_id\nad-0,c0\nad-1,c1\nad-2,c0\nad-3,c1\n"

func money(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }

func (tr *traffic) produce(events int) {
	var records []*kgo.Record
	for range events {
		user, ad, cents := tr.random.IntN(500), tr.random.IntN(5), tr.random.IntN(500)
		tr.clock = tr.clock.Add(time.Duration(tr.random.IntN(3)) * time.Second)
		at, kind := tr.clock.Add(-time.Duration(tr.random.IntN(5))*time.Second), []string{"view", "click"}[tr.random.IntN(2)]
		name, stamp := fmt.Sprint("u", user), at.Format(time.RFC3339)
		value := fmt.Sprintf(`{"user":%q,"ad_id":"ad-%d","event_type":%q,"cost":%s,"ts":%q}`, name, ad, kind, money(cents), stamp)
		// A user's events keep to one partition, so their running total has one order.
		record := &kgo.Record{Topic: tr.topic, Partition: int32(user % inputPartitions), Value: []byte(value)}
		if records = append(records, record); tr.random.IntN(200) == 0 {
			record.Value = record.Value[:len(value)/2]
			tr.malformed++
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
	if err := tr.client.ProduceSync(tr.t.Context(), records...).FirstErr(); err != nil {
		tr.t.Fatal(err)
	}
}

func sameRows(t *testing.T, what string, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" || len(want) == 0 {
		t.Errorf("%s, %d rows (-want +got):\n%.3000s", what, len(want), diff)
	}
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

func TestKilledWorkersAndDriversLoseAndDoubleNothing(t *testing.T) {
	t.Logf("seed %d", *seed)
	brokers, topics := kafkatest.Brokers(t), map[string]string{}
	args := []string{"run", "job.sql", "-v", "--workers", "2", "--partitions", "4", "--interval", "10ms", "--set", "BROKERS=" + strings.Join(brokers, ",")}
	for _, name := range []string{"CLICKS", "STATS", "TOTALS", "COPIES"} {
		topics[name] = kafkatest.Topic(t, brokers, inputPartitions)
		args = append(args, "--set", name+"="+topics[name])
	}
	dir, tr := folder(t, "job.sql", killedSQL, "campaigns.csv", campaignsCSV), newTraffic(t, brokers, topics["CLICKS"])

	var driver *process
	var workersKilled, recomputations int
	retire := func() {
		lost := driver.log.find(`msg="worker lost" worker=(\S+)`)
		for _, holder := range driver.log.find(`([\d.:]+/driver-\w+/\d+):\d+`) {
			if recomputations++; !slices.Contains(lost, holder) {
				t.Errorf("partitions of %s were recomputed, though it was never lost:\n%s", holder, driver.log)
			}
		}
	}
	for kill := range *kills {
		if driver == nil {
			driver, workersKilled = start(t, dir, "streamd", args...), 0
		}
		// Input goes on arriving, so the kill lands anywhere in a batch, or in a recovery.
		driver.await("worker joined", 2+workersKilled)
		for range tr.random.IntN(4) {
			done := len(driver.log.find("batch done"))
			tr.produce(100)
			driver.await("batch done", done+1)
		}
		for range 1 + tr.random.IntN(60) {
			tr.produce(10)
		}
		if kill%3 == 2 {
			driver.signal(syscall.SIGKILL)
			if driver.wait() != -1 {
				t.Fatalf("the driver had ended by itself:\n%s", driver.log)
			}
			retire()
			driver = nil
			continue
		}
		alive := slices.DeleteFunc(driver.log.find(`started a worker process" pid=(\d+)`), func(pid string) bool {
			return slices.Contains(driver.log.find(`restarting a worker process" pid=(\d+)`), pid)
		})
		pid, err := strconv.Atoi(alive[tr.random.IntN(len(alive))])
		if err == nil {
			err = syscall.Kill(pid, syscall.SIGKILL)
		}
		if workersKilled++; err != nil {
			t.Fatal(err)
		}
	}
	if driver != nil {
		driver.signal(syscall.SIGTERM)
		driver.succeed()
		retire()
	}
	start(t, dir, "streamd", append(args, "--drain")...).succeed()

	consume := func(name string) []string { return kafkatest.Values(kafkatest.Consume(t, brokers, topics[name])) }
	tr.checkWindows(consume("STATS"))
	tr.checkTotals(consume("TOTALS"))
	sameRows(t, "copies", tr.views, consume("COPIES"))
	rejected := start(t, dir, "streamd", "sql", "--checkpoint", "job.checkpoint", "--format", "json",
		"-e", "SELECT reason, count(*) AS n FROM streamd.rejected GROUP BY reason").succeed()
	if want := fmt.Sprintf(`{"reason":"malformed","n":%d}`, tr.malformed); rejected != want {
		t.Errorf("rejected %s, want %s", rejected, want)
	}
	if recomputations == 0 {
		t.Error("no kill made the driver recompute anything")
	}
	t.Logf("%d kills, %d recomputations, %d windows, %d views", *kills, recomputations, len(tr.windows), len(tr.views))
}
