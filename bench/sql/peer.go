package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// peer is an engine in another process, which reads a statement from each line of its input. It
// prints "row VALUE ..." for each row, then "done WALL CPU CACHED", in nanoseconds and bytes.
type peer struct {
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
}

//go:embed duck.py
var duckProgram string

func startDuckDB(ctx context.Context, _ string) (engine, error) {
	return start(exec.CommandContext(ctx, "python3", "-c", duckProgram))
}

// startSpark runs Queries.java, with the libraries and options of the streaming benchmark.
func startSpark(ctx context.Context, scratch string) (engine, error) {
	const project = "bench/spark"
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", project, "compile", "dependency:build-classpath", "-Dmdep.outputFile=target/classpath")
	if output, err := maven.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("running Maven, from the repository's root: %w\n%s", err, output)
	}
	jars, err := os.ReadFile(project + "/target/classpath")
	if err != nil {
		return nil, err
	}
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", java) // as Maven does
	}
	jvm := exec.CommandContext(ctx, java, "@jvm.options", "-Djava.io.tmpdir="+scratch, "-cp", "target/classes:"+string(jars), "Queries")
	jvm.Dir = project
	return start(jvm)
}

func start(process *exec.Cmd) (engine, error) {
	process.Stderr = os.Stderr
	requests, inErr := process.StdinPipe()
	replies, outErr := process.StdoutPipe()
	if err := cmp.Or(inErr, outErr, process.Start()); err != nil {
		return nil, err
	}
	return &peer{process, requests, bufio.NewScanner(replies)}, nil
}

func (p *peer) run(_ context.Context, statement string) (o outcome, err error) {
	fmt.Fprintln(p.requests, strings.ReplaceAll(statement, "\n", " ")) // if this fails, there is no reply
	for p.replies.Scan() {
		if row, ok := strings.CutPrefix(p.replies.Text(), "row "); ok {
			o.values = append(o.values, strings.Fields(row)...)
		} else if _, err := fmt.Sscanf(p.replies.Text(), "done %d %d %d", &o.wall, &o.cpu, &o.cached); err == nil {
			return o, nil
		}
	}
	return o, fmt.Errorf("its process ended during %s", statement)
}

func (p *peer) close() { _, _ = p.requests.Close(), p.process.Wait() } // it has reported any failure
