package results

import "slices"

// layout says what a table shows of its rows.
type layout struct {
	name    string
	unit    string
	figure  func(Row) float64
	ratios  []ratio
	charted bool
}

// ratio is a column of one figure divided by another. Each side is the best of some columns.
type ratio struct {
	heading     string
	over, under []string
	best        func([]float64) float64
}

var streamingPeers = []string{"spark", "flink", "kafka-streams"}

// faster makes a ratio for figures of speed, and cheaper one for figures of time or memory. In both, higher is better for streamd.
func faster(heading string, peers ...string) ratio {
	return ratio{heading, []string{"streamd"}, peers, slices.Max[[]float64]}
}

func cheaper(heading string, peers ...string) ratio {
	return ratio{heading, peers, []string{"streamd"}, slices.Min[[]float64]}
}

func quotient(over, under string) ratio {
	return ratio{over + " ÷ " + under, []string{over}, []string{under}, slices.Max[[]float64]}
}

func perSecond(r Row) float64       { return float64(r.Records) / r.Seconds / 1000 }
func perCPUSecond(r Row) float64    { return float64(r.Records) / r.CPUSeconds / 1000 }
func seconds(r Row) float64         { return r.Seconds }
func cpuSeconds(r Row) float64      { return r.CPUSeconds }
func milliseconds(r Row) float64    { return r.Seconds * 1000 }
func cpuMilliseconds(r Row) float64 { return r.CPUSeconds * 1000 }
func peakMiB(r Row) float64         { return r.PeakMiB }

var (
	overBestPeer  = faster("streamd ÷ best streaming peer", streamingPeers...)
	underBestPeer = cheaper("best peer ÷ streamd", streamingPeers...)
)

// borrowed maps each table that has no rows of its own to the table whose rows it shows.
var borrowed = map[string]string{
	"rate-kafka": "throughput-kafka", "peak-kafka": "throughput-kafka", "peak-files": "throughput-files", "change-cpu": "change-cost",
	"realistic-rate": "realistic-kafka", "steady-rate": "steady",
}

var layouts = []layout{
	{"throughput-kafka", "From Kafka: thousands of records per CPU-second", perCPUSecond, []ratio{overBestPeer}, true},
	{"rate-kafka", "From Kafka: thousands of records a second", perSecond, []ratio{overBestPeer}, false},
	{"throughput-files", "From files: thousands of records a second", perSecond, []ratio{overBestPeer, quotient("streamd", "duckdb")}, true},
	{"realistic-kafka", "From Kafka: thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink"), quotient("floor", "streamd")}, false},
	{"realistic-rate", "From Kafka: thousands of records a second", perSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"steady", "Thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"steady-rate", "Thousands of records a second", perSecond, nil, false},
	{"nexmark-kafka", "From Kafka: thousands of events per CPU-second", perCPUSecond, []ratio{overBestPeer}, false},
	{"nexmark-files", "From files: thousands of events a second", perSecond, []ratio{overBestPeer}, false},
	{"changes-kafka", "From Kafka: thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"ordered-kafka", "From Kafka: thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"ordered-files", "From files: thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"iceberg-kafka", "From Kafka: thousands of records per CPU-second", perCPUSecond, []ratio{faster("streamd ÷ flink", "flink")}, false},
	{"change-cost", "Milliseconds a batch", milliseconds, []ratio{quotient("tenfold", "base")}, false},
	{"change-cpu", "CPU-milliseconds for 1,000 changes", cpuMilliseconds, []ratio{quotient("tenfold", "base")}, false},
	{"api", "CPU-seconds", cpuSeconds, []ratio{quotient("streamd-go", "streamd")}, false},
	{"cluster", "CPU-seconds", cpuSeconds, []ratio{quotient("streamd-cluster", "streamd")}, false},
	{"skew", "Seconds", seconds, []ratio{quotient("hot", "even")}, false},
	{"growth", "Seconds", seconds, []ratio{quotient("input", "base"), quotient("keys", "base"), quotient("both", "base")}, false},
	{"batch", "Milliseconds a batch", milliseconds, []ratio{underBestPeer}, false},
	{"latency", "Milliseconds", milliseconds, []ratio{underBestPeer}, false},
	{"startup", "Milliseconds to the first result", milliseconds, []ratio{underBestPeer}, false},
	{"memory", "Peak MiB", peakMiB, []ratio{underBestPeer}, false},
	{"peak-kafka", "From Kafka: peak MiB", peakMiB, nil, false},
	{"peak-files", "From files: peak MiB", peakMiB, nil, false},
	{"driver", "The driver's CPU-milliseconds", milliseconds, nil, false},
}
