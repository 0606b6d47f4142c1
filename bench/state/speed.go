package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/streamd/streamd/bench/workloads"
)

// A speedCase is a stateful job from JSON files to JSON files, with default settings.
type speedCase struct {
	name     string
	script   string // reads the folder in, and writes the folder out
	records  int
	written  string // the columns of its output
	generate func(emit func(record []byte))
	check    func(output string)
}

func speedAndFloors(binary string) {
	floor, remove := build("./bench/floor")
	defer remove()
	for _, c := range []speedCase{
		workloadCase("totals", "user_id STRING, orders BIGINT, spent BIGINT, largest BIGINT"),
		workloadCase("sliding", "window_start TIMESTAMP, page_id STRING, clicks BIGINT"),
		workloadCase("sessions", "user_id STRING, session_start TIMESTAMP, session_end TIMESTAMP, clicks BIGINT"),
		wideDeduplication(),
	} {
		c.measure(binary, floor)
	}
}

// workloadCase is one of the workloads that are also run beside the peers.
func workloadCase(name, written string) speedCase {
	w := workloads.Main[slices.IndexFunc(workloads.Main, func(w workloads.Workload) bool { return w.Name == name })]
	spec := workloads.Spec{Records: 5_000_000, Density: 5_000_000, Partitions: 2, Seed: 1}
	parts, err := template.ParseFiles(filepath.Join("bench", "workloads", name, "streamd.sql"), filepath.Join("bench", "streamd", "files.sql"))
	check(err)
	var script strings.Builder
	check(parts.Execute(&script, nil))
	return speedCase{
		name: name, script: strings.NewReplacer("${INPUT}", "in", "${OUTPUT}", "out").Replace(script.String()),
		records: spec.Records, written: written,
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
		name: "deduplication", records: records, written: columns,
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

// measure prints the job's CPU time and its floor. The floor is the time of bench/floor plus the time to encode and write the
// output. That writing time is measured as the time to copy the output, minus the time to read it.
func (c speedCase) measure(binary, floor string) {
	job := scripted(binary, c.script)
	defer job.remove()
	job.add(1, func(w *bufio.Writer, _ int) {
		c.generate(func(record []byte) { fmt.Fprintf(w, "%s\n", record) })
	})
	rows := int(job.runWith("--drain").having(c.records).written)
	input, output := filepath.Join(job.folder, "in"), filepath.Join(job.folder, "checked")
	check(os.Rename(filepath.Join(job.folder, "out"), output))
	c.check(output)

	copyOutput := func(sink string) *pipeline {
		return scripted(binary, fmt.Sprintf(`CREATE TABLE t (%s) USING json OPTIONS (path '%s');
			CREATE TABLE o USING %s; INSERT INTO o SELECT * FROM STREAM t`, c.written, output, sink))
	}
	copying, reading := copyOutput("json OPTIONS (path 'out')"), copyOutput("discard")
	defer copying.remove()
	defer reading.remove()
	trials := []func() time.Duration{
		job.drain(c.records),
		func() time.Duration { return cpuOf(floor, c.name, input) },
		copying.drain(rows),
		reading.drain(rows),
	}
	if *against != "" {
		trials = append(trials, (&pipeline{binary: *against, folder: job.folder}).drain(c.records))
	}
	times := medians(trials)
	took, writing := times[0], times[2]-times[3]
	least := times[1] + writing
	fmt.Printf("%s: %.2f CPU-s; the floor is %.2f, of which writing is %.2f", c.name, took.Seconds(), least.Seconds(), writing.Seconds())
	if *against != "" {
		other := times[4]
		fmt.Printf("; the other binary takes %.2f, so this takes %.2f of its time, and the floor %.2f", other.Seconds(), ratio(took, other), ratio(least, other))
	}
	fmt.Println()
}

// drain returns a function that runs the pipeline from the start, and gives its CPU time.
func (p *pipeline) drain(records int) func() time.Duration {
	return func() time.Duration {
		p.reset()
		defer p.reset()
		return p.runWith("--drain").having(records).cpu
	}
}

func cpuOf(program string, arguments ...string) time.Duration {
	cmd := exec.Command(program, arguments...)
	cmd.Stderr = os.Stderr
	check(cmd.Run())
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// medians runs the trials in turn, so that other work on the machine slows them alike.
func medians(trials []func() time.Duration) (all []time.Duration) {
	times := make([][]time.Duration, len(trials))
	for range *runs {
		for i, trial := range trials {
			times[i] = append(times[i], trial())
		}
	}
	for _, some := range times {
		all = append(all, slices.Sorted(slices.Values(some))[len(some)/2])
	}
	return all
}
