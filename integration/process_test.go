// Package integration tests the built binaries as users run them: real processes,
// signals and brokers.
package integration

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

var binaries string // the folder with streamd and the examples

// binariesVariable names that folder for a test that runs itself again.
const binariesVariable = "STREAMD_TEST_BINARIES"

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	if binaries = os.Getenv(binariesVariable); binaries != "" {
		return m.Run()
	}
	var err error
	if binaries, err = os.MkdirTemp("", "streamd-binaries-"); err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(binaries)
	build := exec.Command("go", "build", "-o", binaries, "../cmd/streamd", "../examples/adclicks")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Printf("%v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// patience only turns a hang into a failure that shows the log.
const patience = 2 * time.Minute

// process is a running binary. Its log is what it and its children write to stderr.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdout *lines
	log    *lines
}

// lines collects a pipe's lines.
type lines struct {
	mu      sync.Mutex
	lines   []string
	closed  bool
	changed chan struct{}
}

func collect(t testing.TB) (*lines, *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	l := &lines{changed: make(chan struct{})}
	go func() {
		defer r.Close()
		for scanner, more := bufio.NewScanner(r), true; more; {
			more = scanner.Scan()
			l.mu.Lock()
			if l.closed = !more; more {
				l.lines = append(l.lines, scanner.Text())
			}
			close(l.changed)
			l.changed = make(chan struct{})
			l.mu.Unlock()
		}
	}()
	return l, w
}

// until waits for done to hold, and reports whether it did before the pipe closed.
func (l *lines) until(done func(lines []string) bool) bool {
	for timeout := time.After(patience); ; {
		l.mu.Lock()
		lines, closed, changed := l.lines, l.closed, l.changed
		l.mu.Unlock()
		if held := done(lines); held || closed {
			return held
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		}
	}
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}

// from returns the lines after the first n, and whether there will be no more.
func (l *lines) from(n int) ([]string, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines[n:], l.closed
}

// tail is the end of a log that may be long.
func (l *lines) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines[max(0, len(l.lines)-40):], "\n")
}

// find returns the last group of each match so far.
func (l *lines) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(l.String(), -1) {
		found = append(found, match[len(match)-1])
	}
	return found
}

func start(t testing.TB, dir, binary string, args ...string) *process {
	t.Helper()
	return launch(t, dir, exec.Command(filepath.Join(binaries, binary), args...))
}

func launch(t testing.TB, dir string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd}
	var stdout, stderr *os.File
	p.stdout, stdout = collect(t)
	p.log, stderr = collect(t)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, stdout, stderr
	if err := errors.Join(p.cmd.Start(), stdout.Close(), stderr.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			p.signal(os.Kill)
			p.wait()
		}
	})
	return p
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatalf("%v; the log:\n%s", err, p.log)
	}
}

// await waits until so many lines of the log have contained text.
func (p *process) await(text string, times int) {
	p.t.Helper()
	seen, count := 0, 0
	if !p.log.until(func(lines []string) bool {
		for ; seen < len(lines); seen++ {
			if strings.Contains(lines[seen], text) {
				count++
			}
		}
		return count >= times
	}) {
		p.t.Fatalf("%q came %d times and not %d; the log:\n%s", text, count, times, p.log)
	}
}

// wait returns the exit status, once the process's children have ended too.
func (p *process) wait() int {
	p.t.Helper()
	never := func([]string) bool { return false }
	p.log.until(never)
	p.stdout.until(never)
	p.log.mu.Lock()
	ended := p.log.closed
	p.log.mu.Unlock()
	if !ended {
		p.t.Errorf("it or a child of it does not end; the log:\n%s", p.log)
		p.signal(os.Kill)
	}
	_ = p.cmd.Wait() // the status says it all
	return p.cmd.ProcessState.ExitCode()
}

// succeed waits for status 0, and returns what was printed.
func (p *process) succeed() string {
	p.t.Helper()
	if status := p.wait(); status != 0 {
		p.t.Fatalf("status %d; the log:\n%s", status, p.log)
	}
	return p.stdout.String()
}

// fail waits for a status, and for a message with all the words.
func (p *process) fail(status int, words ...string) {
	p.t.Helper()
	got := p.wait()
	_, message, _ := strings.Cut("\n"+p.log.String(), "\nstreamd: ")
	for _, word := range words {
		if got != status || !strings.Contains(message, word) || strings.Contains(message, "goroutine ") {
			p.t.Fatalf("want status %d and a message with %q; got %d:\n%s", status, word, got, p.log)
		}
	}
}

// folder returns a new folder with files, given as name and contents in turn.
func folder(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		write(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return dir
}

func write(t testing.TB, path, contents string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(contents), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// read returns the contents of the files that match a pattern, in the order of their names.
func read(t testing.TB, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	contents := make([][]byte, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		contents[i], err = os.ReadFile(paths[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(bytes.Join(contents, nil))
}

// must is for what fails only if the test itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
