package integration

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/streamd/streamd/internal/kafkatest"
)

const totalsSQL = `
CREATE TABLE events (user STRING, n BIGINT) USING json OPTIONS (path 'in');
CREATE TABLE totals USING json OPTIONS (path 'out');
INSERT INTO totals SELECT user, sum(n) AS total FROM STREAM events GROUP BY user;
`

const oneEvent = `{"user":"ada","n":1}` + "\n"

func TestDemoShowsResults(t *testing.T) {
	demo := start(t, t.TempDir(), "streamd", "demo")
	row := regexp.MustCompile(`^\{"start":"[^"]+Z","campaign_id":"\w+","clicks":[1-9]\d*,"spend":\d+\.\d\d\}$`)
	if !demo.stdout.until(func(lines []string) bool { return slices.ContainsFunc(lines, row.MatchString) }) {
		t.Fatalf("it printed:\n%s\n%s", demo.stdout, demo.log)
	}
	demo.signal(os.Interrupt)
	if demo.succeed(); !strings.Contains(demo.log.String(), "INSERT INTO stats") {
		t.Errorf("it does not show its SQL:\n%s", demo.log)
	}
}

// The example's topics have fixed names, so it gets a broker of its own.
func TestExampleGivesTheSameRowsInGoAndSQL(t *testing.T) {
	for _, pipeline := range []string{"adclicks", "clicks.sql"} {
		t.Run(pipeline, func(t *testing.T) {
			brokers := kafkatest.Embedded(t).ListenAddrs()
			kafkatest.CreateTopic(t, brokers, "clicks", inputPartitions)
			kafkatest.CreateTopic(t, brokers, "stats", 2)
			dir := folder(t, "campaigns.csv", campaignsCSV, "clicks.sql", read(t, "../examples/adclicks/clicks.sql"))
			tr := newTraffic(t, brokers)
			tr.topics["CLICKS"] = "clicks"
			for _, flags := range [][]string{{"--once", "--workers=2"}, {"--drain", "--partitions=3"}} {
				tr.produce(3000)
				run := start(t, dir, "adclicks", append([]string{"run", pipeline, "--set", "BROKERS=" + brokers[0]}, flags...)...)
				if run.succeed(); (len(run.log.find("windows stay open")) == 1) != (flags[0] == "--once") {
					t.Errorf("with %s it logged:\n%s", flags[0], run.log)
				}
			}
			tr.checkWindows(kafkatest.Values(kafkatest.Consume(t, brokers, "stats")))
		})
	}
}

func TestSignalEndsARunCleanlyAndTheNextResumes(t *testing.T) {
	dir := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent)
	run := start(t, dir, "streamd", "run", "job.sql", "-v", "--workers", "1")
	run.await("batch done", 1)
	run.signal(syscall.SIGTERM)
	run.succeed()
	write(t, filepath.Join(dir, "in/2.jsonl"), oneEvent)
	again := start(t, dir, "streamd", "run", "job.sql", "--once")
	again.succeed()
	if got, want := read(t, dir+"/out/*.jsonl"), "{\"user\":\"ada\",\"total\":1}\n{\"user\":\"ada\",\"total\":2}\n"; got != want {
		t.Errorf("got %q", got)
	}
	if len(again.log.find(`msg=resuming checkpoint=\S+job.checkpoint batch=1 replay=0`)) != 1 {
		t.Errorf("the second run logged:\n%s", again.log)
	}
}

func TestDryRunWritesNothing(t *testing.T) {
	dir := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent)
	if got := start(t, dir, "streamd", "run", "job.sql", "--once", "--dry-run").succeed(); got != `{"user":"ada","total":1}` {
		t.Errorf("got %q", got)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 2 {
		t.Errorf("the folder has %v, %v", entries, err)
	}
}

func TestLostCheckpointDoesNotWriteEverythingTwice(t *testing.T) {
	dir := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	start(t, dir, "streamd", "run", "job.sql", "--once", "--checkpoint", "another").fail(1, "--share-sink")
	if got := read(t, dir+"/out/*.jsonl"); strings.Count(got, "\n") != 1 {
		t.Errorf("got %q", got)
	}
}

// freeAddress returns a loopback address that nothing listens on.
func TestOlderCopyOfTheCheckpointIsRefused(t *testing.T) {
	dir, backup := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent), t.TempDir()
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	if err := os.CopyFS(backup, os.DirFS(filepath.Join(dir, "job.checkpoint"))); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "in/2.jsonl"), oneEvent)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	start(t, dir, "streamd", "run", "job.sql", "--once", "--checkpoint", backup).fail(1, "use the newest checkpoint")
	if got := read(t, dir+"/out/*.jsonl"); got != totalsUpTo(2) {
		t.Errorf("got %q", got)
	}
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestWorkersStartedByHand(t *testing.T) {
	dir, address := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent, "secret", rand.Text()), freeAddress(t)
	run := []string{"run", "job.sql", "--once", "--bind", address, "--secret-file", "secret", "--min-workers", "1"}
	for _, binary := range []string{"adclicks", "streamd"} {
		worker := start(t, t.TempDir(), binary, "worker", "--join", address, "--secret-file", filepath.Join(dir, "secret"))
		if driver := start(t, dir, "streamd", run...); binary == "streamd" {
			driver.succeed()
		} else {
			driver.fail(1, "another binary")
		}
		worker.signal(syscall.SIGTERM)
		worker.succeed()
	}
	if got := read(t, dir+"/out/*.jsonl"); got != "{\"user\":\"ada\",\"total\":1}\n" {
		t.Errorf("got %q", got)
	}
}

func TestFrozenWorkerIsGivenUp(t *testing.T) {
	dir, address := folder(t, "job.sql", totalsSQL, "in/1.jsonl", oneEvent), freeAddress(t)
	driver := start(t, dir, "streamd", "run", "job.sql", "-v", "--interval", "10ms", "--bind", address, "--min-workers", "2", "--partitions", "2")
	frozen := start(t, dir, "streamd", "worker", "--join", address)
	start(t, dir, "streamd", "worker", "--join", address)
	driver.await("batch done", 1)
	frozen.signal(syscall.SIGSTOP)
	write(t, filepath.Join(dir, "in/2.jsonl"), oneEvent)
	driver.await("does not answer gossip", 1)
	driver.await("batch done", 2)
	frozen.signal(syscall.SIGCONT)
	driver.await("worker joined", 3)
	driver.signal(syscall.SIGTERM)
	driver.succeed()
	if got := read(t, dir+"/out/*.jsonl"); got != "{\"user\":\"ada\",\"total\":1}\n{\"user\":\"ada\",\"total\":2}\n" {
		t.Errorf("got %q", got)
	}
}

func TestMistakesGetOneClearMessage(t *testing.T) {
	fromKafka := func(brokers, topic string) string {
		return strings.Replace(totalsSQL, "json OPTIONS (path 'in')", fmt.Sprintf("kafka OPTIONS (brokers '%s', topic '%s')", brokers, topic), 1)
	}
	nobody, run := freeAddress(t), "run job.sql --once"
	for name, c := range map[string]struct {
		sql, command string
		status       int
		words        []string
	}{
		"bad SQL":            {strings.Replace(totalsSQL, "GROUP BY", "GROUP", 1), run, 1, []string{"job.sql:4:", "^"}},
		"unknown column":     {strings.Replace(totalsSQL, "sum(n)", "sum(users)", 1), run, 1, []string{"users", `"user"`}},
		"unknown option":     {strings.Replace(totalsSQL, "path 'in'", "pth 'in'", 1), run, 1, []string{"pth", `"path"`}},
		"unset variable":     {fromKafka("${NO_SUCH_VARIABLE}", "t"), run, 1, []string{"NO_SUCH_VARIABLE", "--set"}},
		"missing topic":      {fromKafka(kafkatest.Brokers(t)[0], "no-such-topic"), run, 1, []string{"no-such-topic"}},
		"unreachable broker": {fromKafka(nobody, "t"), run, 1, []string{nobody}},
		"missing input":      {totalsSQL, run, 1, []string{"events", "in"}},
		"missing file":       {"", "run nothing.sql", 1, []string{"nothing.sql"}},
		"unknown command":    {"", "rnu job.sql", 2, []string{`"run"`}},
		"unknown flag":       {"", "run job.sql --onse", 2, []string{`"--once"`}},
		"wrong interval":     {"", "run job.sql --interval 1ms", 2, []string{"10ms"}},
		"no pipeline":        {"", "run", 2, []string{"PIPELINE"}},
		"open address":       {totalsSQL, "run job.sql --bind 0.0.0.0:0", 1, []string{"--secret-file"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start(t, folder(t, "job.sql", c.sql), "streamd", strings.Fields(c.command)...).fail(c.status, c.words...)
		})
	}
}
