package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// spark is a JVM that runs Jobs.java, with the libraries and options of the streaming benchmark.
type spark struct {
	jvm      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
}

func startSpark(ctx context.Context, scratch string) (*spark, error) {
	command := func(name string, args ...string) *exec.Cmd {
		if home := os.Getenv("JAVA_HOME"); home != "" && name != "mvn" {
			name = filepath.Join(home, "bin", name) // as Maven does
		}
		c := exec.CommandContext(ctx, name, args...)
		c.Dir, c.Stderr = "bench/spark", os.Stderr
		return c
	}
	list := filepath.Join(scratch, "classpath")
	if output, err := command("mvn", "--batch-mode", "--quiet", "dependency:build-classpath", "-Dmdep.outputFile="+list).Output(); err != nil {
		return nil, fmt.Errorf("running Maven, from the repository's root: %w\n%s", err, output)
	}
	jars, err := os.ReadFile(list)
	if err == nil {
		err = command("javac", "-proc:none", "-cp", string(jars), "-d", scratch, "../rdd/Jobs.java").Run()
	}
	if err != nil {
		return nil, err
	}
	s := &spark{jvm: command("java", "@jvm.options", "-Djava.io.tmpdir="+scratch, "-cp", scratch+":"+string(jars), "Jobs")}
	requests, inErr := s.jvm.StdinPipe()
	replies, outErr := s.jvm.StdoutPipe()
	s.requests, s.replies = requests, bufio.NewScanner(replies)
	return s, cmp.Or(inErr, outErr, s.jvm.Start())
}

func (s *spark) run(j job, in input) (m measure, err error) {
	fmt.Fprintln(s.requests, j.name, in.size, in.partitions, in.text) // if this fails, there is no reply
	for s.replies.Scan() {
		if _, err := fmt.Sscanf(s.replies.Text(), "done %d %d %g", &m.wall, &m.cpu, &m.result); err == nil {
			return m, nil
		}
	}
	return m, fmt.Errorf("the JVM ended during %s", j.name)
}

func (s *spark) close() { _, _ = s.requests.Close(), s.jvm.Wait() } // it has reported any failure
