package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/streamd/streamd/bench/peer"
)

//go:embed flink.sql
var flinkScript string

type keyTotal struct{ n, total int32 }

// besideFlink runs the totals over 4 million keys on Flink with RocksDB. A JVM cannot run in 192 MiB, so RocksDB
// alone gets that much. streamd runs twice: in 192 MiB, and in as much as Flink's process had resident.
func besideFlink(binary string) {
	const batch = 100_000
	answer := make([]keyTotal, totalsKeys)
	p := largeTotals(binary, false, func(key uint64, value int) {
		answer[key] = keyTotal{answer[key].n + 1, answer[key].total + int32(value)}
	})
	defer p.remove()
	jvm, err := peer.Project(filepath.Join("bench", "flink")).Start(context.Background(), "Peer",
		"-Xms512m", "-Xmx512m", "-XX:-UseDynamicNumberOfCompilerThreads")
	check(err)
	runFlink := func(sink string) peer.Usage {
		p.reset()
		path := filepath.Join(p.folder, "flink.sql")
		script := strings.NewReplacer(
			"${CORES}", strconv.Itoa(runtime.NumCPU()),
			"${BATCH}", strconv.Itoa(batch/runtime.NumCPU()),
			"${FOLDER}", p.folder,
			"${SINK}", sink,
		)
		check(os.WriteFile(path, []byte(script.Replace(flinkScript)), 0o600))
		took, err := jvm.Run(path, func() {})
		check(err)
		return took
	}
	// The first run warms the JVM, and its output is checked. The second discards its output, as streamd does.
	output := filepath.Join(p.folder, "out")
	first := runFlink("'connector' = 'filesystem', 'path' = 'file://" + output + "', 'format' = 'upsert-json', 'sink.rolling-policy.file-size' = '64 GB'")
	checkTotals(output, answer)
	flink := runFlink("'connector' = 'blackhole'")
	jvm.Close()

	peak := min(first.PeakRSS, flink.PeakRSS) >> 20 // the second run may count memory that the first left behind
	fmt.Printf("totals over 4M keys of 64 bytes on Flink with RocksDB: %.1f CPU-s in %d MiB\n", flink.CPU.Seconds(), peak)
	for _, mebibytes := range []int64{peak, 192} {
		p.reset()
		u := p.mustRun(totalsRecords, "--batch-records", strconv.Itoa(batch), "--memory", fmt.Sprint(mebibytes, "MiB"))
		fmt.Printf("streamd under %d MiB: %v, which is %.1f times the records for each CPU-second\n", mebibytes, u, ratio(flink.CPU, u.cpu))
	}
}

// checkTotals compares the last row of each key with the answer.
func checkTotals(output string, answer []keyTotal) {
	last := make([]keyTotal, len(answer))
	eachRow(output, func(text []byte) error {
		var row struct {
			Key   string `json:"k"`
			N     int32  `json:"n"`
			Total int32  `json:"total"`
		}
		check(json.Unmarshal(text, &row))
		key, err := strconv.Atoi(row.Key[16:])
		if row.N > last[key].n {
			last[key] = keyTotal{row.N, row.Total}
		}
		return err
	})
	for key := range answer {
		if last[key] != answer[key] {
			check(fmt.Errorf("key %d ends with the count and total %v on Flink, and should have %v", key, last[key], answer[key]))
		}
	}
}
