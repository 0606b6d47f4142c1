package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/streamd/streamd/bench/workloads"
)

// A speedCase is a stateful job from JSON files to JSON files, with default settings.
type speedCase struct {
	name    string
	script  string // reads the folder in, and writes the folder out
	records int
	// read is the columns of the input that the job uses, and written those of its output.
	read, written string
	generate      func(emit func(record []byte))
	check         func(output string)
}

func speedAndFloors(binary string) {
	for _, c := range []speedCase{
		workloadCase("totals", "user_id STRING, amount BIGINT", "user_id STRING, orders BIGINT, spent BIGINT, largest BIGINT"),
		workloadCase("sliding", "page_id STRING, click_time BIGINT", "window_start TIMESTAMP, page_id STRING, clicks BIGINT"),
		workloadCase("sessions", "user_id STRING, click_time BIGINT", "user_id STRING, session_start TIMESTAMP, session_end TIMESTAMP, clicks BIGINT"),
		wideDeduplication(),
	} {
		c.measure(binary)
	}
}

// workloadCase is one of the workloads that are also run beside the peers.
func workloadCase(name, read, written string) speedCase {
	w := workloads.Main[slices.IndexFunc(workloads.Main, func(w workloads.Workload) bool { return w.Name == name })]
	spec := workloads.Spec{Records: 5_000_000, Density: 5_000_000, Partitions: 2, Seed: 1}
	parts, err := template.ParseFiles(filepath.Join("bench", "workloads", name, "streamd.sql"), filepath.Join("bench", "streamd", "files.sql"))
	check(err)
	var script strings.Builder
	check(parts.Execute(&script, nil))
	return speedCase{
		name: name, script: strings.NewReplacer("${INPUT}", "in", "${OUTPUT}", "out").Replace(script.String()),
		records: spec.Records, read: read, written: written,
		generate: func(emit func([]byte)) { w.Input.Generate(spec, emit) },
		check: func(output string) {
			answer := w.Solve(spec).NewCheck()
			eachRow(output, answer.Add)
			check(answer.Done())
		},
	}
}

// wideDeduplication has rows of 580 bytes. A tenth of them repeat the id of one of the 200,000 before.
func wideDeduplication() speedCase {
	const records, columns = 1_000_000, "id STRING, a STRING, b STRING, c STRING, d STRING, e STRING, f STRING"
	firsts := map[string]string{} // the start of each id's first row
	const idBytes, startBytes = len(`{"id":"0123456789abcdef"`), 48
	return speedCase{
		name: "wide deduplication", records: records, read: columns, written: columns,
		script: `CREATE TABLE t (` + columns + `) USING json OPTIONS (path 'in', ordered 'true');
			CREATE TABLE o USING json OPTIONS (path 'out');
			INSERT INTO o SELECT DISTINCT ON (id) * FROM STREAM t`,
		generate: func(emit func([]byte)) {
			random := rand.New(rand.NewPCG(1, 2))
			var row []byte
			for n := range records {
				if random.IntN(10) == 0 {
					n = max(0, n-random.IntN(200_000))
				}
				row = fmt.Appendf(row[:0], `{"id":"%016x"`, uint64(n)*0x9e3779b97f4a7c15)
				for _, column := range "abcdef" {
					row = fmt.Appendf(row, `,"%c":"`, column)
					for range 5 {
						row = fmt.Appendf(row, "%016x ", random.Uint64())
					}
					row = append(row, '"')
				}
				if firsts[string(row[:idBytes])] == "" {
					firsts[string(row[:idBytes])] = string(row[:startBytes])
				}
				emit(append(row, '}'))
			}
		},
		check: func(output string) {
			eachRow(output, func(row []byte) error {
				if firsts[string(row[:idBytes])] != string(row[:startBytes]) {
					return fmt.Errorf("the row %s is not the first of its id", row)
				}
				delete(firsts, string(row[:idBytes]))
				return nil
			})
			if len(firsts) > 0 {
				check(fmt.Errorf("%d rows are missing", len(firsts)))
			}
		},
	}
}

// measure prints the job's CPU time and its floor, which is the time to read and decode the input, and to encode
// and write the output. The latter is the time to copy the output, less the time to read it.
func (c speedCase) measure(binary string) {
	job := scripted(binary, c.script)
	defer job.remove()
	job.add(1, func(w *bufio.Writer, _ int) {
		c.generate(func(record []byte) { fmt.Fprintf(w, "%s\n", record) })
	})
	rows := int(job.runWith("--drain").having(c.records).written)
	input, output := filepath.Join(job.folder, "in"), filepath.Join(job.folder, "checked")
	check(os.Rename(filepath.Join(job.folder, "out"), output))
	c.check(output)

	stateless := func(folder, columns, sink string) *pipeline {
		return scripted(binary, fmt.Sprintf(`CREATE TABLE t (%s) USING json OPTIONS (path '%s');
			CREATE TABLE o USING %s; INSERT INTO o SELECT * FROM STREAM t`, columns, folder, sink))
	}
	trials := []*timedRuns{
		{pipeline: job, records: c.records},
		{pipeline: stateless(input, c.read, "discard"), records: c.records},
		{pipeline: stateless(output, c.written, "json OPTIONS (path 'out')"), records: rows},
		{pipeline: stateless(output, c.written, "discard"), records: rows},
	}
	if *against != "" {
		trials = append(trials, &timedRuns{pipeline: &pipeline{binary: *against, folder: job.folder}, records: c.records})
	}
	for range *runs { // in turn, so that other work on the machine slows them alike
		for _, t := range trials {
			t.runAgain()
		}
	}
	took, reading, writing := trials[0].median(), trials[1].median(), trials[2].median()-trials[3].median()
	fmt.Printf("%s: %.2f CPU-s; the floor is %.2f, of which reading is %.2f", c.name, took.Seconds(), (reading + writing).Seconds(), reading.Seconds())
	if *against != "" {
		other := trials[4].median()
		fmt.Printf("; the other binary takes %.2f, so this takes %.2f of its time, and the floor %.2f", other.Seconds(), ratio(took, other), ratio(reading+writing, other))
	}
	fmt.Println()
	for _, t := range trials[1:] {
		t.remove()
	}
}

// timedRuns is the CPU times of a pipeline that runs from the start again and again.
type timedRuns struct {
	*pipeline
	records int
	times   []time.Duration
}

func (t *timedRuns) runAgain() {
	t.reset()
	t.times = append(t.times, t.runWith("--drain").having(t.records).cpu)
	t.reset()
}

func (t *timedRuns) median() time.Duration {
	return slices.Sorted(slices.Values(t.times))[len(t.times)/2]
}
