// Package peer runs the engines that streamd is compared with. Each is a process that takes a
// request on each line of its input, and replies on its output.
package peer

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Process is a running peer.
type Process struct {
	cmd      *exec.Cmd
	requests io.Writer
	replies  *bufio.Scanner
	stderr   bytes.Buffer
	scratch  string // a folder to remove afterwards, if any
}

// Start starts a command. Its stderr is shown only if it fails.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd}
	cmd.Stderr = &p.stderr
	requests, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p.requests, p.replies = requests, bufio.NewScanner(replies)
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ask sends a request. If that fails, Await says why.
func (p *Process) Ask(request string) { fmt.Fprintln(p.requests, request) }

// Await reads replies until last returns true for one.
func (p *Process) Await(last func(reply string) bool) error {
	for p.replies.Scan() {
		if last(p.replies.Text()) {
			return nil
		}
	}
	err := p.cmd.Wait()
	return fmt.Errorf("its process ended: %w\n%s", cmp.Or(err, io.ErrUnexpectedEOF), &p.stderr)
}

// Close ends the process, and removes its temporary files.
func (p *Process) Close() {
	// The first two fail only if it has ended already.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = os.RemoveAll(p.scratch)
}

// OwnCPU returns this process's user and system time, to set beside a peer's.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
