package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/kafkatest"
)

// tool runs another program, and returns the lines that it prints.
func tool(t *testing.T, dir, name string, args ...string) []string {
	t.Helper()
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &log
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, log.String())
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// Java writes with each codec, streamd copies every part of each record with the same codec, and Java reads the copies.
func TestJavasClientReadsWhatStreamdWritesAndTheReverse(t *testing.T) {
	jars := os.Getenv("STREAMD_TEST_KAFKA_JARS")
	if jars == "" {
		t.Skip("needs Apache Kafka and its Java client: run it under integration/kafka.sh")
	}
	brokers := kafkatest.Brokers(t)
	java := func(verb string, pairs []string) []string {
		return tool(t, "", "java", append([]string{"-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8",
			"-cp", jars + "/*", "kafka/Peer.java", verb, brokers[0]}, pairs...)...)
	}
	var script string
	var inputs, outputs, want []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		in, out := kafkatest.Topic(t, brokers, 3, "retention.ms=-1"), kafkatest.Topic(t, brokers, 3, "retention.ms=-1")
		inputs, outputs = append(inputs, codec+"="+in), append(outputs, codec+"="+out)
		script += fmt.Sprintf(`
			CREATE TABLE in_%[1]s (_key STRING, _headers MAP<STRING, STRING>, _timestamp TIMESTAMP, _tombstone BOOLEAN, _partition INT, n INT, s STRING)
				USING kafka OPTIONS (brokers '%[2]s', topic '%[3]s');
			CREATE TABLE out_%[1]s USING kafka OPTIONS (brokers '%[2]s', topic '%[4]s', compression '%[1]s');
			INSERT INTO out_%[1]s SELECT * FROM STREAM in_%[1]s;`, codec, brokers[0], in, out)
		for n := range 1000 {
			value := fmt.Sprintf(`{"_partition":P,"n":%d,"s":"é"}`, n)
			if n%100 == 0 {
				value = "null"
			}
			want = append(want, fmt.Sprintf("%s k%d %s v%[2]d %[4]d", codec, n, value, 1_700_000_000_000+n))
		}
	}
	java("write", inputs)
	start(t, folder(t, "job.sql", script), "streamd", "run", "job.sql", "--once").succeed()
	got := java("read", outputs)
	for i, line := range got { // each copy must be in the partition that Java chose for its key
		words := strings.SplitN(line, " ", 3)
		got[i] = words[0] + " " + strings.Replace(words[2], `"_partition":`+words[1], `"_partition":P`, 1)
	}
	sameRows(t, "copies", want, got)
}
