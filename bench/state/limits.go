package main

import (
	"bufio"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A limit is a job in SQL whose state is large in some way. It prints what it measures.
type limit struct {
	name    string
	measure func(binary string)
}

var limits = []limit{
	{"distinct", distinctValues},
	{"totals", func(binary string) { spilledTotals(binary, false) }},
	{"skewed", func(binary string) { spilledTotals(binary, true) }},
	{"join", hotJoin},
	{"deduplication", longDeduplication},
	{"lookup", largeLookup},
	{"percentiles", slidingPercentiles},
	{"operators", fiveOperators},
	{"restart", largeRestart},
	{"runaway", runawayBatch},
	// These come last because they take much memory in this process, which would count toward the peaks of later child processes.
	{"flink", besideFlink},
	{"speed", speedAndFloors},
}

const timed = "STREAM t WATERMARK ts DELAY OF INTERVAL 1 SECOND"

// timeAt returns the time so many milliseconds into 2026.
func timeAt(millis int) string {
	return time.UnixMilli(1_767_225_600_000 + int64(millis)).UTC().Format(time.RFC3339Nano)
}

func distinctValues(binary string) {
	var medians []time.Duration
	for _, values := range []int{200_000, 2_000_000} {
		p := newPipeline(binary, "v STRING", "SELECT count(DISTINCT v) AS n FROM STREAM t")
		defer p.remove()
		value := func(w *bufio.Writer, _ int) { fmt.Fprintf(w, "{\"v\":\"%016x\"}\n", rand.Uint64()) }
		p.add(values, value)
		var all []usage
		for range *runs {
			p.reset()
			all = append(all, p.mustRun(values, "--batch-records", "20000"))
		}
		slices.SortFunc(all, func(a, b usage) int { return cmp.Compare(a.cpu, b.cpu) })
		median := all[len(all)/2]
		medians = append(medians, median.cpu)
		p.add(1, value)
		fmt.Printf("count(DISTINCT) of %d values: %v; one more takes %v\n", values, median, p.mustRun(1).firstTook)
	}
	fmt.Printf("ten times the values take %.1f times the CPU\n", ratio(medians[1], medians[0]))
}

const totalsKeys, totalsRecords = 4_000_000, 12_000_000

// largeTotals returns a pipeline whose input has each key once, and then twice as many more records, whose keys are drawn
// evenly or by Zipf's law. It calls added with each record. A key's text ends with its number.
func largeTotals(binary string, skewed bool, added func(key uint64, value int)) *pipeline {
	const perFile = 1_000_000
	p := newPipeline(binary, "k STRING, v BIGINT", "SELECT k, count(*) AS n, sum(v) AS total FROM STREAM t GROUP BY k")
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, totalsKeys-1)
	for first := 0; first < totalsRecords; first += perFile {
		p.add(perFile, func(w *bufio.Writer, n int) {
			key := uint64(first + n)
			if key >= totalsKeys && skewed {
				key = zipf.Uint64()
			} else if key >= totalsKeys {
				key = random.Uint64N(totalsKeys)
			}
			fmt.Fprintf(w, "{\"k\":\"%016x%048d\",\"v\":%d}\n", key*0x9e3779b97f4a7c15, key, n%1000)
			added(key, n%1000)
		})
	}
	return p
}

func spilledTotals(binary string, skewed bool) {
	p := largeTotals(binary, skewed, func(uint64, int) {})
	defer p.remove()
	inMemory := p.mustRun(totalsRecords, "--batch-records", "100000")
	p.reset()
	spilled := p.mustRun(totalsRecords, "--batch-records", "100000", "--memory", "192MiB")
	fmt.Printf("totals over 4M keys of 64 bytes (skewed: %v): %v; under 192 MiB %v: %.2f times\n", skewed, inMemory, spilled, ratio(spilled.cpu, inMemory.cpu))
}

func hotJoin(binary string) {
	const rows = 20_000
	p := newPipeline(binary, "k STRING, side INT, ts TIMESTAMP", `SELECT count(*) AS n FROM (SELECT * FROM `+timed+` WHERE side = 0) l
		JOIN (SELECT * FROM `+timed+` WHERE side = 1) r ON l.k = r.k AND r.ts BETWEEN l.ts - INTERVAL 1 HOUR AND l.ts + INTERVAL 1 HOUR`)
	defer p.remove()
	p.add(2*rows, func(w *bufio.Writer, n int) {
		fmt.Fprintf(w, "{\"k\":\"hot\",\"side\":%d,\"ts\":%q}\n", n%2, timeAt(n))
	})
	fmt.Printf("a join of 20,000 rows of one key on each side, under 1 GiB: %v\n", p.run("--memory", "1GiB"))
}

// longDeduplication reads a little over one day of input, so no key expires.
func longDeduplication(binary string) {
	const records = 10_000_000
	p := newPipeline(binary, "id BIGINT, ts TIMESTAMP", "SELECT DISTINCT ON (id) WITHIN INTERVAL 7 DAYS OF ts id FROM "+timed)
	defer p.remove()
	p.add(records, func(w *bufio.Writer, n int) { fmt.Fprintf(w, "{\"id\":%d,\"ts\":%q}\n", n, timeAt(10*n)) })
	fmt.Printf("deduplication within 7 days of 10M keys at 100 a second, under 256 MiB: %v\n", p.mustRun(records, "--memory", "256MiB"))
}

func largeLookup(binary string) {
	for _, rows := range []int{200_000, 2_000_000} {
		p := newPipeline(binary, "k BIGINT, name STRING", "SELECT t.k, names.name FROM STREAM t JOIN names ON t.k = names.k")
		defer p.remove()
		p.add(rows, func(w *bufio.Writer, n int) { fmt.Fprintf(w, "{\"k\":%d,\"name\":\"%090d\"}\n", n, n) })
		fmt.Printf("a lookup table of %d MB, under 256 MiB: %v\n", rows/10_000, p.run("--memory", "256MiB"))
	}
}

func slidingPercentiles(binary string) {
	const records = 2_000_000
	p := newPipeline(binary, "k INT, x DOUBLE, ts TIMESTAMP",
		"SELECT k, approx_percentile(x, 0.99) AS p FROM "+timed+" GROUP BY k, window(ts, '10 minutes', '10 seconds')")
	defer p.remove()
	p.add(records, func(w *bufio.Writer, n int) {
		fmt.Fprintf(w, "{\"k\":%d,\"x\":%g,\"ts\":%q}\n", n%100, rand.Float64(), timeAt(n))
	})
	fmt.Printf("approx_percentile of 2M values in sliding windows, under 256 MiB: %v\n", p.mustRun(records, "--memory", "256MiB"))
}

func largeRestart(binary string) {
	const keys = 10_000_000
	p := newPipeline(binary, "k BIGINT", "SELECT k, count(*) AS n, max(repeat(md5(CAST(k AS STRING)), 32)) AS padding FROM STREAM t GROUP BY k")
	defer p.remove()
	p.add(keys, func(w *bufio.Writer, n int) { fmt.Fprintf(w, "{\"k\":%d}\n", n) })
	filled := p.mustRun(keys, "--memory", "2GiB")
	p.add(10_000, func(w *bufio.Writer, _ int) { fmt.Fprintf(w, "{\"k\":%d}\n", rand.IntN(keys)) })
	again := p.mustRun(10_000, "--memory", "2GiB")
	fmt.Printf("10 GB of state, under 2 GiB: %v to build; after a restart a batch of 10,000 records is done in %v\n",
		filled, again.firstBatch.Round(time.Millisecond))
}

func fiveOperators(binary string) {
	const keys, records = 150_000, 1_500_000
	p := newPipeline(binary, "k STRING, v BIGINT, ts TIMESTAMP", `SELECT k, count(*) AS n FROM STREAM t GROUP BY k;
		CREATE TABLE firsts USING discard;
		INSERT INTO firsts SELECT DISTINCT ON (k) k, v FROM STREAM t;
		CREATE TABLE tumbling USING discard;
		INSERT INTO tumbling SELECT k, sum(v) AS total FROM `+timed+` GROUP BY k, window(ts, '5 minutes');
		CREATE TABLE sliding USING discard;
		INSERT INTO sliding SELECT k, max(v) AS most FROM `+timed+` GROUP BY k, window(ts, '4 minutes', '2 minutes');
		CREATE TABLE sessions USING discard;
		INSERT INTO sessions SELECT k, count(*) AS n FROM `+timed+` GROUP BY k, session_window(ts, '3 minutes')`)
	defer p.remove()
	random := rand.New(rand.NewPCG(1, 2))
	p.add(records, func(w *bufio.Writer, n int) {
		key := random.Uint64N(keys)
		fmt.Fprintf(w, "{\"k\":\"%016x%0184d\",\"v\":%d,\"ts\":%q}\n", key*0x9e3779b97f4a7c15, key, n%1000, timeAt(n))
	})
	inMemory := p.mustRun(records, "--batch-records", "30000")
	p.reset()
	spilled := p.mustRun(records, "--batch-records", "30000", "--memory", "128MiB")
	fmt.Printf("five operators over 150,000 keys of 200 bytes: %v; under 128 MiB %v\n", inMemory, spilled)
}
