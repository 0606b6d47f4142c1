package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/kafkatest"
)

func (s server) metric(name string) float64 {
	_, text := s.request("GET", "/metrics", "")
	value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(text)[1], 64)
	if err != nil {
		s.t.Fatal(err)
	}
	return value
}

// BenchmarkIdle is ten pipelines from Kafka to Kafka, at an interval of 1 s, with no more input.
func BenchmarkIdle(b *testing.B) {
	brokers, dir := kafkatest.Brokers(b), folder(b)
	s := serve(b, dir)
	for i := range 10 {
		in, out, name := kafkatest.Topic(b, brokers, 2), kafkatest.Topic(b, brokers, 2), fmt.Sprint("p", i)
		kafkatest.Produce(b, brokers, in, 0, oneEvent)
		topic := func(name string) string {
			return fmt.Sprintf("kafka OPTIONS (brokers '%s', topic '%s')", brokers[0], name)
		}
		write(b, filepath.Join(dir, name+".sql"), strings.NewReplacer("json OPTIONS (path 'in')", topic(in), "json OPTIONS (path 'out')", topic(out)).Replace(totalsSQL))
		s.command("submit", name+".sql").succeed()
		s.eventually("/api/pipelines/"+name, `"written":1`)
	}
	before := s.metric("process_cpu_seconds_total")
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*(s.metric("process_cpu_seconds_total")-before)/b.Elapsed().Seconds(), "%core")
	b.ReportMetric(s.metric("process_resident_memory_bytes")/(1<<20), "MiB")
}

// BenchmarkPause is the time from an event until the next batch is done, with a million keys of
// state on two workers.
func BenchmarkPause(b *testing.B) {
	var keys strings.Builder
	for user := range 1_000_000 {
		fmt.Fprintf(&keys, "{\"user\":\"user-%d\",\"n\":1}\n", user)
	}
	for _, event := range []string{"worker killed", "driver killed", "all restarted"} {
		b.Run(event, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				pause(b, folder(b, "job.sql", totalsSQL, "in/1.jsonl", keys.String()), event)
				b.StartTimer()
			}
		})
	}
}

func pause(b *testing.B, dir, event string) {
	start(b, dir, "streamd", "run", "job.sql", "--once").succeed()
	address := freeAddress(b)
	run := []string{"run", "job.sql", "--interval", "10ms", "--bind", address, "--min-workers", "2"}
	worker := func() *process { return start(b, dir, "streamd", "worker", "--join", address) }
	driver, workers := listening(b, dir, run...), []*process{worker(), worker()}
	driver.eventually("/readyz", "ok")
	standby := driver
	if event == "driver killed" {
		standby = listening(b, dir, "run", "job.sql", "--interval", "10ms", "--standby", "--join", address, "--min-workers", "2")
		standby.await("found a worker", 2)
	}

	b.StartTimer()
	switch event {
	case "worker killed":
		workers[0].signal(syscall.SIGKILL)
	case "driver killed":
		driver.signal(syscall.SIGKILL)
	default:
		for _, p := range append([]*process{driver.process}, workers...) {
			p.signal(syscall.SIGTERM)
			p.succeed()
		}
		standby, workers = listening(b, dir, run...), []*process{worker(), worker()}
	}
	write(b, filepath.Join(dir, "in/2.jsonl"), oneEvent)
	standby.await("batch done", 1)
	b.StopTimer()
	for _, p := range append([]*process{standby.process}, workers...) {
		_ = p.cmd.Process.Kill() // one may be dead already
	}
}
