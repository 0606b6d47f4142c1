package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/bench/peer"
)

// Memory is read from Linux's /proc. The peak that wait4 reports is wrong for this purpose. It starts at the peak of the
// parent, which here holds the expected answers, and it does not add up a process's children.

// watchMemory follows a process and its children. Peak ends the watch, and returns
// the sum of their peaks.
func watchMemory(pid int) (peak func() int64) {
	stop, sum := make(chan struct{}), make(chan int64)
	go func() {
		peaks, total := map[int]int64{}, int64(0)
		for poll := time.Tick(20 * time.Millisecond); ; {
			for _, p := range append(children(pid), pid) {
				// The last reading counts: before its exec, a child shows its parent's memory.
				if now := peer.PeakRSS(p); now > 0 {
					total += now - peaks[p]
					peaks[p] = now
				}
			}
			select {
			case <-poll:
			case <-stop:
				sum <- total
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-sum
	}
}

func children(pid int) (pids []int) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, path := range threads {
		list, _ := os.ReadFile(path) // the thread may have ended
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}
