package main

import (
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// processCPU returns the user and system time of a running process's threads.
func processCPU(pid int) time.Duration {
	process, _ := procfs.NewProc(pid)
	stat, _ := process.Stat() // one that has ended has failed its run
	return cpuOf(stat)
}

// compilerCPU returns the part of processCPU that HotSpot's JIT compilers took.
func compilerCPU(pid int) (sum time.Duration) {
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		if stat, _ := thread.Stat(); strings.HasPrefix(stat.Comm, "C1 Compiler") || strings.HasPrefix(stat.Comm, "C2 Compiler") {
			sum += cpuOf(stat)
		}
	}
	return sum
}

func cpuOf(stat procfs.ProcStat) time.Duration {
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
