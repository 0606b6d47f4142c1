package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/streamd/streamd/bench/peer"
)

const hoard = 64 << 20

// TestHoarder is a process for TestMemoryIsSummedOverChildren. It fills memory, and
// holds it until its input ends.
func TestHoarder(t *testing.T) {
	role := os.Getenv("BENCH_HOARDER")
	if role == "" {
		t.Skip("runs only as a child process")
	}
	held := strings.Repeat("x", hoard)
	defer runtime.KeepAlive(held)
	if role == "parent" {
		child := hoarder("child")
		child.Stdin, child.Stdout = os.Stdin, os.Stdout
		if err := child.Run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	fmt.Println("full")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func hoarder(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^TestHoarder$")
	cmd.Env = append(os.Environ(), "BENCH_HOARDER="+role)
	return cmd
}

func TestMemoryIsSummedOverChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from /proc")
	}
	parent := hoarder("parent")
	stdin, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	_, readErr := stdout.Read(make([]byte, 1))
	sum, alone := watchMemory(parent.Process.Pid)(), peer.PeakRSS(parent.Process.Pid)
	if err := errors.Join(readErr, stdin.Close(), parent.Wait()); err != nil {
		t.Fatal(err)
	}
	if alone < hoard || sum < alone+hoard {
		t.Errorf("the parent has %d bytes and both have %d, though each holds %d", alone, sum, hoard)
	}
}
