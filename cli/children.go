package cli

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/streamd/streamd/internal/executable"
)

// children are the worker processes of --workers. Each reads the secret from its
// standard input, and exits when that closes, so none outlives its parent.
type children struct {
	starting context.Context // ends if one of them cannot run
	stop     func()
}

const respawnPause = 200 * time.Millisecond

func (a *app) startChildren(ctx context.Context, n, slots int, memory int64, driver string, secret []byte) children {
	starting, fail := context.WithCancelCause(ctx)
	alive, cancel := context.WithCancel(context.WithoutCancel(ctx))
	host, _, _ := net.SplitHostPort(driver)
	args := []string{"worker", "--child", "--join", driver, "--bind", net.JoinHostPort(host, "0"), "--slots", strconv.Itoa(slots), "--memory", fmt.Sprint(memory)}
	if a.jsonLogs {
		args = append(args, "--log-json")
	}
	var running sync.WaitGroup
	for range n {
		running.Go(func() {
			for alive.Err() == nil {
				if pid, err := a.runChild(alive, args, secret); alive.Err() == nil {
					a.log.Warn("restarting a worker process", "pid", pid, "error", err)
					fail(fmt.Errorf("a worker process ended as it started: %w", err))
				}
				select {
				case <-time.After(respawnPause):
				case <-alive.Done():
				}
			}
		})
	}
	return children{starting, func() {
		cancel()
		running.Wait()
		fail(nil)
	}}
}

func (a *app) runChild(ctx context.Context, args []string, secret []byte) (pid int, err error) {
	self, err := executable.Path()
	if err != nil {
		return 0, err
	}
	child := exec.CommandContext(ctx, self, args...)
	child.Stderr = os.Stderr
	lifeline, err := child.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := child.Start(); err != nil {
		return 0, err
	}
	a.log.Info("started a worker process", "pid", child.Process.Pid)
	fmt.Fprintf(lifeline, "%x\n", secret) // if this fails, so does the child
	return child.Process.Pid, child.Wait()
}

// attach reads the secret in a child worker. The context that it returns ends when the parent process does.
func attach() (ctx context.Context, secret []byte, err error) {
	// A terminal or a service manager signals the whole group. The parent still needs
	// its workers to finish the batch.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	lifeline := bufio.NewReader(os.Stdin)
	line, err := lifeline.ReadString('\n')
	line = strings.TrimSpace(line)
	if err == nil && line != "" {
		secret, err = hex.DecodeString(line)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, lifeline) // however it ends, the parent is gone
		cancel()
	}()
	return ctx, secret, err
}
