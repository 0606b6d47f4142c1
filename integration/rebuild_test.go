package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/internal/kafkatest"
)

func TestARebuildCorrectsATableAndLeavesOtherWritersRows(t *testing.T) {
	t.Parallel()
	j := newLedgerJob(t, ", key 'k'")
	j.deploy("SELECT k, sum(n) AS total FROM STREAM sales GROUP BY k")
	j.feed(`{"k":"a","n":1}`, `{"k":"a","n":-4}`, `{"k":"test","n":2}`).succeed()
	j.deploy("SELECT k, sum(n) AS total FROM STREAM sales WHERE k <> 'test' GROUP BY k")
	j.feed(`{"k":"b","n":3}`).succeed()
	j.db.Query("INSERT INTO t VALUES ('other', 9)")

	j.deploy("SELECT k, sum(abs(n)) AS total FROM STREAM sales WHERE k <> 'test' GROUP BY k")
	j.streamd("run", "--once").fail(1, "--rebuild")
	j.move("in/1.jsonl", "elsewhere")
	j.streamd("check", "--rebuild").fail(1, "1.jsonl", "as it was")
	j.streamd("run", "--once", "--rebuild").fail(1, "1.jsonl", "as it was")
	j.expect("a|-3", "b|3", "other|9", "test|2")

	j.move("elsewhere", "in/1.jsonl")
	j.add(`{"k":"b","n":-10}`)
	j.streamd("run", "--once", "--rebuild", "--workers", "2").succeed()
	j.expect("a|5", "b|13", "other|9")

	// A rebuild is an edit like any other to a rewind.
	j.deploy("SELECT k, sum(n) AS total FROM STREAM sales WHERE k <> 'test' GROUP BY k")
	j.streamd("rewind", "--to", "2").succeed()
	j.streamd("run", "--once").succeed()
	j.expect("a|-3", "b|-7", "other|9", "test|2")
}

func TestARebuildStopsWhereThePipelineStoodInAFileThatHasGrown(t *testing.T) {
	t.Parallel()
	const script = `CREATE TABLE e (n INT) USING json OPTIONS (path 'in');
		CREATE TABLE rows USING json OPTIONS (path 'out'); CREATE TABLE total USING json OPTIONS (path 'total', envelope 'debezium');
		INSERT INTO rows SELECT n FROM STREAM e; INSERT INTO total SELECT %s AS n FROM STREAM e`
	dir := folder(t, "in/1.jsonl", "{\"n\":5}\n", "job.sql", fmt.Sprintf(script, "count(*)"))
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	write(t, filepath.Join(dir, "in/1.jsonl"), "{\"n\":5}\n{\"n\":6}\n")
	write(t, filepath.Join(dir, "in/2.jsonl"), "{\"n\":7}\n")
	write(t, filepath.Join(dir, "job.sql"), fmt.Sprintf(script, "sum(n)"))
	start(t, dir, "streamd", "run", "job.sql", "--once", "--rebuild").succeed()
	expect(t, strings.TrimSpace(read(t, dir+"/out/*.jsonl")), `{"n":5}`, `{"n":6}`, `{"n":7}`)
	expect(t, strings.TrimSpace(read(t, dir+"/total/*.jsonl")), `{"op":"c","before":null,"after":{"n":1}}`,
		`{"op":"u","before":{"n":1},"after":{"n":5}}`, `{"op":"u","before":{"n":5},"after":{"n":18}}`)
}

func TestARebuildRunsAnEarlierProgramWithTheColumnsThatItInferred(t *testing.T) {
	t.Parallel()
	dir := folder(t, "in/1.jsonl", "{\"n\":1}\n", "job.sql", `CREATE TABLE e USING json OPTIONS (path 'in');
		CREATE TABLE rows USING json OPTIONS (path 'out', envelope 'debezium'); INSERT INTO rows SELECT n FROM STREAM e`)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	write(t, filepath.Join(dir, "in/2.jsonl"), "{\"n\":1.5}\n")
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed() // which rejects it
	start(t, dir, "streamd", "run", "job.sql", "--once", "--rebuild").succeed()
	expect(t, strings.TrimSpace(read(t, dir+"/out/*.jsonl")), `{"op":"c","before":null,"after":{"n":1}}`, `{"op":"c","before":null,"after":{"n":1.5}}`)
}

func TestARebuildAsksIfItCannotTellWhichEnvelopesWereWritten(t *testing.T) {
	t.Parallel()
	for words, query := range map[string]string{
		"a lookup table may have changed": "SELECT name FROM STREAM e JOIN names USING (n)",
		"the variables had other values":  "SELECT n FROM STREAM e WHERE n > ${LEAST}",
	} {
		dir := folder(t, "in/1.jsonl", "{\"n\":1}\n", "names.csv", "n,name\n1,one\n", "job.sql", `CREATE TABLE e (n INT) USING json OPTIONS (path 'in');
			CREATE TABLE names USING csv OPTIONS (path 'names.csv', header 'true');
			CREATE TABLE rows USING json OPTIONS (path 'out', envelope 'debezium'); INSERT INTO rows `+query)
		start(t, dir, "streamd", "run", "job.sql", "--once", "--set", "LEAST=0").succeed()
		write(t, filepath.Join(dir, "names.csv"), "n,name\n1,uno\n")
		start(t, dir, "streamd", "run", "job.sql", "--once", "--set", "LEAST=1", "--rebuild").fail(1, words, "--accept-changes")
	}
}

func TestARebuildReadsEachKafkaPartitionFromWhereThePipelineBegan(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.Brokers(t)
	topic := kafkatest.Topic(t, brokers, 1)
	dir := folder(t)
	run := func(measure string, flags ...string) {
		write(t, filepath.Join(dir, "job.sql"), fmt.Sprintf(`CREATE TABLE e (n INT) USING kafka OPTIONS (brokers '%s', topic_pattern '%s.*', start 'latest');
			CREATE TABLE total USING json OPTIONS (path 'total', envelope 'debezium'); INSERT INTO total SELECT %s AS n FROM STREAM e`, brokers[0], topic, measure))
		start(t, dir, "streamd", append([]string{"run", "job.sql", "--once"}, flags...)...).succeed()
	}
	addPartition := func(count int32) {
		request := kmsg.CreatePartitionsRequest{TimeoutMillis: 10_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}}
		must(request.RequestWith(t.Context(), kafkatest.Client(t, brokers)))
	}
	kafkatest.Produce(t, brokers, topic, 0, `{"n":9000000}`)
	run("count(*)")
	addPartition(2)
	kafkatest.CreateTopic(t, brokers, topic+"-read", 1)
	kafkatest.Produce(t, brokers, topic, 0, `{"n":1}`)
	kafkatest.Produce(t, brokers, topic, 1, `{"n":20}`)
	kafkatest.Produce(t, brokers, topic+"-read", 0, `{"n":300}`)
	run("count(*)")
	addPartition(3)
	kafkatest.CreateTopic(t, brokers, topic+"-unread", 1)
	kafkatest.Produce(t, brokers, topic, 2, `{"n":4000}`)
	kafkatest.Produce(t, brokers, topic+"-unread", 0, `{"n":50000}`)
	run("sum(n)", "--rebuild")
	if events := read(t, dir+"/total/*.jsonl"); !strings.Contains(events, `{"op":"u","before":{"n":3},"after":{"n":321}}`) || !strings.HasSuffix(events, `"after":{"n":54321}}`+"\n") {
		t.Error(events)
	}
}

func TestARebuildOfAJoinOverKafkaSurvivesKills(t *testing.T) {
	t.Parallel()
	brokers, random := kafkatest.Brokers(t), rand.New(rand.NewPCG(1, 0))
	s := &debeziumShop{
		t: t, client: kafkatest.Client(t, brokers), random: random,
		orderTopic: kafkatest.Topic(t, brokers, 3), customerTopic: kafkatest.Topic(t, brokers, 3),
		orders: map[int]struct{ customer, cents int }{}, tiers: map[int]string{},
	}
	keyed := kafkatest.Topic(t, brokers, 2)
	script := fmt.Sprintf(revenueOverDebezium, brokers[0], s.orderTopic, s.customerTopic, keyed, kafkatest.Topic(t, brokers, 1))
	dir := folder(t, "job.sql", strings.NewReplacer("SELECT tier,", "SELECT upper(tier) AS tier,", "GROUP BY tier", "GROUP BY 1").Replace(script))
	s.change(300)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()

	write(t, filepath.Join(dir, "job.sql"), script)
	for _, sign := range []string{"rebuilding", "rebuilding", "the state is rebuilt", "batch done"} {
		s.change(10)
		p := start(t, dir, "streamd", "run", "job.sql", "--rebuild", "--batch-records", "10", "-v")
		p.log.until(func(lines []string) bool {
			all := strings.Join(lines, "\n")
			return strings.Contains(all, sign) || strings.Contains(all, "batch done")
		})
		p.signal(syscall.SIGKILL)
		p.wait()
	}
	start(t, dir, "streamd", "run", "job.sql", "--rebuild", "--once").succeed()
	got, _ := afterUpserts(t, kafkatest.Consume(t, brokers, keyed))
	if diff := cmp.Diff(s.revenue(), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// deleteFirstRecord deletes that of partition 0, as retention would.
func deleteFirstRecord(t *testing.T, brokers []string, topic string) {
	deletion := kmsg.DeleteRecordsRequest{TimeoutMillis: 10_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}}
	must(deletion.RequestWith(t.Context(), kafkatest.Client(t, brokers)))
}

func TestARebuildIsRefusedIfKafkaHasDeletedItsInput(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.Brokers(t)
	topic := kafkatest.Topic(t, brokers, 1)
	script := func(options, measure string) string {
		return fmt.Sprintf(`CREATE TABLE e (n INT) USING kafka OPTIONS (brokers '%s', topic '%s', start 'earliest'%s);
			CREATE TABLE total USING json OPTIONS (path 'total', envelope 'debezium'); INSERT INTO total SELECT %s AS n FROM STREAM e`, brokers[0], topic, options, measure)
	}
	dir := folder(t, "job.sql", script("", "count(*)"))
	kafkatest.Produce(t, brokers, topic, 0, `{"n":5}`, `{"n":6}`, `{"n":7}`)
	start(t, dir, "streamd", "run", "job.sql", "--once").succeed()
	deleteFirstRecord(t, brokers, topic)

	epochs := len(must(os.ReadDir(dir + "/job.checkpoint/epochs")))
	write(t, filepath.Join(dir, "job.sql"), script("", "sum(n)"))
	start(t, dir, "streamd", "run", "job.sql", "--once", "--rebuild").fail(1, "offsets 0 to 0 of partition 0", "as it was")
	if now := len(must(os.ReadDir(dir + "/job.checkpoint/epochs"))); now != epochs {
		t.Error("the refused rebuild has fenced off the pipeline's driver")
	}
	write(t, filepath.Join(dir, "job.sql"), script(", on_data_loss 'continue'", "sum(n)"))
	start(t, dir, "streamd", "run", "job.sql", "--once", "--rebuild").succeed()
	expect(t, strings.TrimSpace(read(t, dir+"/total/*.jsonl")), `{"op":"c","before":null,"after":{"n":3}}`, `{"op":"u","before":{"n":3},"after":{"n":13}}`)
}

func TestAServerRunsTheEarlierProgramUntilARebuildHasCaughtUp(t *testing.T) {
	t.Parallel()
	const script = `CREATE TABLE e (n INT) USING json OPTIONS (path 'data/in');
		CREATE TABLE total USING json OPTIONS (path 'data/total', envelope 'debezium'); INSERT INTO total SELECT %s AS n FROM STREAM e`
	const records = 3000
	dir := folder(t, "data/in/1.jsonl", strings.Repeat("{\"n\":2}\n", records), "a.sql", fmt.Sprintf(script, "count(*)"))
	s := serve(t, dir, "--workers", "2")
	s.command("submit", "a.sql", "--interval", "20ms").succeed()
	s.eventually("/api/pipelines/a", fmt.Sprintf(`"read":%d`, records))
	s.command("pause", "a").succeed() // for a checkpoint
	s.command("resume", "a").succeed()

	write(t, filepath.Join(dir, "a.sql"), fmt.Sprintf(script, "sum(10 DIV (n - 2))"))
	s.command("update", "a.sql", "--rebuild").succeed()
	s.eventually("/api/pipelines/a/events", "rebuild_failed")
	if said := s.command("list").succeed(); !strings.Contains(said, "running") || !strings.Contains(said, "the rebuild has failed") {
		t.Error(said)
	}

	// With a record to a batch, the rebuild is still going when the earlier program has written again, and when the server is killed.
	write(t, filepath.Join(dir, "a.sql"), fmt.Sprintf(script, "sum(n)"))
	s.command("update", "a.sql", "--rebuild", "--batch-records", "1").succeed()
	s.eventually("/api/pipelines/a", `"pass":"computing`)
	write(t, filepath.Join(dir, "data/in/2.jsonl"), "{\"n\":100}\n")
	s.eventually("/api/pipelines/a", fmt.Sprintf(`"read":%d`, records+1))
	s.signal(syscall.SIGKILL)
	s.wait()
	s = serve(t, dir)
	s.eventually("/api/pipelines/a", `"pass":"computing`)
	s.command("update", "a.sql", "--rebuild", "--batch-records", "0").succeed()
	s.eventually("/api/pipelines/a/events", `"edited"`)
	s.eventually("/api/pipelines/a", `"state":"running"`)
	if _, status := s.request("GET", "/api/pipelines/a", ""); strings.Contains(status, `"rebuild":{`) {
		t.Errorf("the rebuild is still shown: %s", status)
	}
	s.signal(syscall.SIGTERM)
	s.succeed()
	expect(t, strings.TrimSpace(read(t, dir+"/data/total/*.jsonl")), `{"op":"c","before":null,"after":{"n":3000}}`,
		`{"op":"u","before":{"n":3000},"after":{"n":3001}}`, `{"op":"u","before":{"n":3001},"after":{"n":6100}}`)
}
