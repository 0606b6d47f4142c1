package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// pipeline is a query over a folder of JSON files, which the streamd binary runs.
type pipeline struct {
	binary, folder string
	files          int
}

// newPipeline has the query read the stream t, and write to a sink that discards its rows.
func newPipeline(binary, columns, query string) *pipeline {
	return scripted(binary, fmt.Sprintf(`
		CREATE TABLE t (%s) USING json OPTIONS (path 'in', ordered 'true');
		CREATE TABLE names (%[1]s) USING json OPTIONS (path 'in');
		CREATE TABLE o USING discard;
		INSERT INTO o %s`, columns, query))
}

// scripted returns a pipeline whose script may read the folder in.
func scripted(binary, script string) *pipeline {
	folder, err := os.MkdirTemp("", "streamd-bench-")
	check(err)
	check(os.WriteFile(filepath.Join(folder, "job.sql"), []byte(script), 0o600))
	check(os.Mkdir(filepath.Join(folder, "in"), 0o700))
	return &pipeline{binary: binary, folder: folder}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (p *pipeline) remove() { check(os.RemoveAll(p.folder)) }

// reset has the next run start afresh.
func (p *pipeline) reset() {
	check(os.RemoveAll(filepath.Join(p.folder, "job.checkpoint")))
	check(os.RemoveAll(filepath.Join(p.folder, "out")))
}

// eachRow gives the lines of the committed files in a folder, in the order of the files' names.
func eachRow(folder string, take func(row []byte) error) {
	paths, err := filepath.Glob(filepath.Join(folder, "[^._]*"))
	check(err)
	for _, path := range paths {
		file, err := os.Open(path)
		check(err)
		lines := bufio.NewScanner(bufio.NewReaderSize(file, 1<<20))
		for lines.Scan() {
			check(take(lines.Bytes()))
		}
		check(errors.Join(lines.Err(), file.Close()))
	}
}

// add writes a file of so many records.
func (p *pipeline) add(records int, write func(w *bufio.Writer, n int)) {
	p.files++
	f, err := os.Create(filepath.Join(p.folder, "in", fmt.Sprintf("%06d.jsonl", p.files)))
	check(err)
	w := bufio.NewWriterSize(f, 1<<20)
	for n := range records {
		write(w, n)
	}
	check(w.Flush())
	check(f.Close())
}

// usage is what one run took.
type usage struct {
	cpu           time.Duration
	peak          int64         // resident bytes
	firstBatch    time.Duration // from the start of the process to the end of its first batch
	firstTook     time.Duration // that batch alone
	read, written int64
	failure       string
}

func (u usage) String() string {
	if u.failure != "" {
		return fmt.Sprintf("refused in %d MiB (%s)", u.peak>>20, u.failure)
	}
	return fmt.Sprintf("%.2f CPU-s in %d MiB", u.cpu.Seconds(), u.peak>>20)
}

// run processes the files that are new.
func (p *pipeline) run(flags ...string) usage {
	return p.runWith(append([]string{"--once", "--history", "0"}, flags...)...)
}

func (p *pipeline) runWith(flags ...string) (u usage) {
	cmd := exec.Command(p.binary, append([]string{"run", "job.sql", "-v", "--log-json"}, flags...)...)
	if *profile != "" {
		cmd.Args = append(cmd.Args, "--cpu-profile", *profile)
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = p.folder, &stderr
	began := time.Now()
	failed := cmd.Run() != nil
	if cmd.ProcessState == nil {
		log.Fatalf("cannot run %s", p.binary)
	}
	u.cpu, u.peak = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10
	for line := range strings.Lines(stderr.String()) {
		var entry struct {
			Time          time.Time
			Msg           string
			Took          time.Duration
			Read, Written int64
		}
		if json.Unmarshal([]byte(line), &entry) != nil && failed {
			u.failure = strings.TrimSpace(line)
		}
		if entry.Msg != "batch done" {
			continue
		}
		if u.firstBatch == 0 {
			u.firstBatch, u.firstTook = entry.Time.Sub(began), entry.Took
		}
		u.read, u.written = u.read+entry.Read, u.written+entry.Written
	}
	if failed && u.failure == "" {
		u.failure = cmd.ProcessState.String()
	}
	return u
}

// mustRun is run for a pipeline that is to read so many records.
func (p *pipeline) mustRun(records int, flags ...string) usage {
	return p.run(flags...).having(records)
}

// having returns u, which must be of a run that read so many records.
func (u usage) having(records int) usage {
	if u.failure != "" || u.read != int64(records) {
		log.Fatalf("it read %d records of %d: %s", u.read, records, u.failure)
	}
	return u
}
