package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"time"
)

// pipeline is a running streamd that logs each batch.
type pipeline struct {
	cmd  *exec.Cmd
	logs *bufio.Scanner
}

// logEntry is a line of streamd's log. That of a batch gives its records and its time.
type logEntry struct {
	Level, Msg string
	Read       int
	Took       time.Duration
}

func startPipeline(ctx context.Context, words []string) (*pipeline, error) {
	cmd := exec.CommandContext(ctx, words[0], append(words[1:], "--verbose", "--log-json")...)
	logs, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	return &pipeline{cmd, bufio.NewScanner(logs)}, cmd.Start()
}

func (p *pipeline) pid() int { return p.cmd.Process.Pid }

// awaitRecords returns the batches that read the next n records.
func (p *pipeline) awaitRecords(n int) (batches []logEntry, err error) {
	stalled := time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }) // fails only if it has ended
	defer stalled.Stop()
	for n > 0 {
		if !p.logs.Scan() {
			return nil, fmt.Errorf("streamd ended or stalled with %d records unread: %w", n, io.ErrUnexpectedEOF)
		}
		var entry logEntry
		err := json.Unmarshal(p.logs.Bytes(), &entry)
		if err != nil || entry.Level == "WARN" || entry.Level == "ERROR" {
			log.Print(p.logs.Text())
		} else if entry.Msg == "batch done" && entry.Read > 0 {
			batches, n = append(batches, entry), n-entry.Read
			stalled.Reset(patience)
		}
	}
	return batches, nil
}

func (p *pipeline) stop() error {
	_ = p.cmd.Process.Signal(os.Interrupt) // Wait reports a process that has ended
	for p.logs.Scan() {
		continue // a full pipe would block it
	}
	return p.cmd.Wait()
}
