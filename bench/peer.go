package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// peer is an engine on the JVM, in the folder of this name: a Maven project with
// the class Peer, the JVM's options, and settings.sql to go before each workload's SQL.
//
// Peer reads the path of a script from each line of its input, and runs it to the end
// of its topic between printing "start" and "done". So one JVM serves the warm-up and
// the measured runs, and its start is in none of them.
type peer string

func (p peer) dir(b *bench) string { return filepath.Join(b.root, "bench", string(p)) }

func (p peer) build(ctx context.Context, b *bench) error {
	return execute(ctx, p.dir(b), "mvn", "--batch-mode", "--quiet", "compile", "dependency:build-classpath", "-Dmdep.outputFile=target/classpath")
}

func (p peer) start(ctx context.Context, b *bench) (session, error) {
	jars, err := os.ReadFile(filepath.Join(p.dir(b), "target", "classpath"))
	if err != nil {
		return nil, err
	}
	s := &peerSession{peer: p, bench: b}
	if s.scratch, err = os.MkdirTemp("", "streamd-bench-"); err != nil {
		return nil, err
	}
	args := []string{
		"@jvm.options", "-Djava.io.tmpdir=" + s.scratch, "-cp", "target/classes:" + string(jars),
		"-XX:-UseDynamicNumberOfCompilerThreads", // a thread that ends takes its count of CPU time along
	}
	if b.peerHeap != "" {
		args = append(args, "-Xms"+b.peerHeap, "-Xmx"+b.peerHeap)
	}
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", java) // as Maven does
	}
	s.jvm = exec.CommandContext(ctx, java, append(args, "Peer")...)
	s.jvm.Dir, s.jvm.Stderr = p.dir(b), &s.stderr
	scripts, inErr := s.jvm.StdinPipe()
	replies, outErr := s.jvm.StdoutPipe()
	if err := cmp.Or(inErr, outErr, s.jvm.Start()); err != nil {
		_ = os.Remove(s.scratch) // it is empty
		return nil, err
	}
	s.scripts, s.replies = scripts, bufio.NewScanner(replies)
	return s, nil
}

type peerSession struct {
	peer
	bench   *bench
	scratch string
	jvm     *exec.Cmd
	scripts io.Writer
	replies *bufio.Scanner
	stderr  bytes.Buffer
}

func (s *peerSession) run(_ context.Context, j job) (u usage, err error) {
	script, err := s.writeScript(j)
	if err != nil {
		return u, err
	}
	fmt.Fprintln(s.scripts, script) // if this fails, there is no reply
	pid := s.jvm.Process.Pid
	if err := s.await("start"); err != nil {
		return u, err
	}
	start, cpu, jit := time.Now(), processCPU(pid), compilerCPU(pid)
	if err := s.await("done"); err != nil {
		return u, err
	}
	// Each job generates new classes, so the compilers work however warm the JVM is. A
	// job that runs for days would not notice, and the peer is not charged.
	u = usage{wall: time.Since(start), jit: compilerCPU(pid) - jit, peakRSS: peakRSS(pid)}
	u.cpu = processCPU(pid) - cpu - u.jit
	return u, nil
}

func (s *peerSession) await(reply string) error {
	for s.replies.Scan() {
		if s.replies.Text() == reply {
			return nil
		}
		fmt.Fprintln(os.Stderr, s.replies.Text())
	}
	err := s.jvm.Wait()
	return fmt.Errorf("the JVM ended: %w\n%s", cmp.Or(err, io.ErrUnexpectedEOF), &s.stderr)
}

func (s *peerSession) writeScript(j job) (path string, err error) {
	settings, settingsErr := os.ReadFile(filepath.Join(s.dir(s.bench), "settings.sql"))
	sql, sqlErr := os.ReadFile(s.bench.script(j.in.workload, string(s.peer)))
	if err := cmp.Or(settingsErr, sqlErr); err != nil {
		return "", err
	}
	vars := j.vars()
	vars["CHECKPOINT"] = j.checkpoint()
	vars["CORES"] = strconv.Itoa(runtime.NumCPU())
	vars["BATCH"] = strconv.Itoa(cmp.Or(s.bench.peerBatch, j.in.spec.Records))
	text := string(settings) + string(sql)
	for name, value := range vars {
		text = strings.ReplaceAll(text, "${"+name+"}", value)
	}
	path = filepath.Join(j.dir, "job.sql")
	return path, os.WriteFile(path, []byte(text), 0o666)
}

func (s *peerSession) close() {
	// No job is running, and these fail only if the JVM has ended already.
	_ = s.jvm.Process.Kill()
	_ = s.jvm.Wait()
	_ = os.RemoveAll(s.scratch)
}
