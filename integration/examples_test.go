package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/avro"

	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/internal/pgtest"
)

// ownTopic returns the brokers, on which a topic that an example names is new.
func ownTopic(t *testing.T, name string) []string {
	brokers := kafkatest.Brokers(t)
	kafkatest.CreateTopic(t, brokers, name, 1)
	kafkatest.DeleteAtEnd(t, brokers, name)
	return brokers
}

func expect(t *testing.T, got string, want ...string) {
	t.Helper()
	if got != strings.Join(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
	}
}

func TestBillingExampleIsEditedWithoutLosingItsState(t *testing.T) {
	t.Parallel()
	db, brokers, text := pgtest.New(t), ownTopic(t, "ad-events"), read(t, "../examples/billing/billing.sql")
	dir := folder(t, "billing.sql", text)
	db.Query("CREATE TABLE campaigns (ad_id text, campaign_id text); INSERT INTO campaigns VALUES ('a', 'tents'), ('b', 'coffee')")
	click := func(ad, cost, minute string) {
		kafkatest.Produce(t, brokers, "ad-events", 0, fmt.Sprintf(`{"ad_id":%q,"event_type":"click","cost":%s,"ts":"2026-01-01T10:%s:00Z"}`, ad, cost, minute))
	}
	streamd := func(command string, flags ...string) *process {
		return start(t, dir, "streamd", append([]string{command, "billing.sql", "--set", "BROKERS=" + brokers[0], "--set", "DATABASE_URL=" + db.URL}, flags...)...)
	}
	bills := func(columns string) string {
		return strings.Join(db.Query("SELECT to_char(period, 'HH24:MI'), campaign_id, "+columns+" FROM bills ORDER BY 1, 2"), "\n")
	}
	click("a", "1.50", "00")
	click("b", "2", "01")
	click("unknown", "1", "02")
	click("a", "4", "16")
	streamd("check", "--connect").succeed()
	streamd("run", "--once").succeed()
	expect(t, bills("clicks, spend"), "10:00|coffee|1|2.00", "10:00|tents|1|1.50", "10:00||1|1.00")

	edit := strings.NewReplacer("AS spend", "AS spend, max(cost) AS dearest", "= 'click'", "= 'click' AND cost > 0")
	write(t, filepath.Join(dir, "billing.sql"), edit.Replace(text))
	streamd("check", "--connect").fail(1, "--accept-changes", `ADD COLUMN "dearest"`)
	db.Query("ALTER TABLE bills ADD dearest numeric(10,2)")
	click("a", "7", "03") // late, and so a correction
	click("a", "0", "17")
	click("a", "0.25", "18")
	click("b", "1", "31")
	streamd("run", "--once", "--accept-changes", "--workers", "2").succeed()
	expect(t, bills("clicks, spend, dearest"), "10:00|coffee|1|2.00|", "10:00|tents|2|8.50|7.00", "10:00||1|1.00|", "10:15|tents|2|4.25|0.25")
}

func TestSessionsExampleIsWrittenAndExplored(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"record","name":"View","fields":[{"name":"user_id","type":"string"},{"name":"page","type":"string"},
		{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}}]}`
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"id": 1, "schema": schema})
	}))
	defer registry.Close()
	brokers, evening := ownTopic(t, "page-views"), time.Date(2026, 1, 1, 23, 0, 0, 0, time.UTC)
	for _, v := range []struct {
		user, page string
		minute     time.Duration
	}{{"u1", "/", 0}, {"u2", "/sale", 5}, {"u1", "/tents", 20}, {"u2", "/", 50}, {"u2", "/buy", 70}, {"u1", "/sale", 90}} {
		view := map[string]any{"user_id": v.user, "page": v.page, "ts": evening.Add(v.minute * time.Minute)}
		framed, err := avro.MustParse(schema).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, 1), view)
		if err != nil {
			t.Fatal(err)
		}
		kafkatest.Produce(t, brokers, "page-views", 0, string(framed))
	}
	dir := folder(t, "sessions.sql", read(t, "../examples/sessions/sessions.sql"), "explore.sql", read(t, "../examples/sessions/explore.sql"))
	start(t, dir, "streamd", "run", "sessions.sql", "--drain", "--set", "BROKERS="+brokers[0], "--set", "REGISTRY="+registry.URL).succeed()
	if read(t, dir+"/visits/day=2026-01-02/*.parquet") == "" {
		t.Error("the second day has no folder")
	}
	expect(t, start(t, dir, "streamd", "sql", "-f", "explore.sql", "--format", "csv").succeed(),
		"day,visits,visitors", "2026-01-01,3,2", "2026-01-02,1,1", "landing,visits,bounces,seconds", "/,2,0,1200.0", "/sale,2,2,0.0")
}

// The job is built as a user's is: in a module of its own, which fetches streamd with git.
func TestFraudExamplePostsAlertsFromAnotherModule(t *testing.T) {
	t.Parallel()
	if !kafkatest.Real() {
		t.Skip("compiles streamd again, so it runs only under integration/kafka.sh")
	}
	module := folder(t, "main.go", read(t, "../examples/fraud/main.go"))
	if output, err := exec.Command("./module.sh", module, filepath.Join(binaries, "fraud")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if unset := start(t, module, "fraud", "run", "fraud"); unset.wait() != 1 || len(unset.log.find(`pass --set (BROKERS|ALERTS)=`)) != 2 {
		t.Errorf("without its settings, it logged:\n%s", unset.log)
	}

	posted := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- string(body)
	}))
	defer server.Close()
	brokers := ownTopic(t, "payments")
	for second, cents := range []int{50, 70, 90_000} {
		kafkatest.Produce(t, brokers, "payments", 0, fmt.Sprintf(`{"card":"c","cents":%d,"ts":"2026-01-01T10:00:0%dZ"}`, cents, second))
	}
	kafkatest.Produce(t, brokers, "payments", 0, `{"card":"other","cents":2000,"ts":"2026-01-01T10:01:00Z"}`)
	run := start(t, module, "fraud", "run", "fraud", "--workers", "2", "--set", "BROKERS="+brokers[0], "--set", "ALERTS="+server.URL)
	select {
	case body := <-posted:
		expect(t, body, `[{"card":"c","cents":90000,"ts":"2026-01-01T10:00:02Z","probes":2}]`)
	case <-time.After(patience):
		t.Fatalf("no alert came; the log:\n%s", run.log)
	}
	run.signal(syscall.SIGTERM)
	run.succeed()
}
