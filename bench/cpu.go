package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of CPU time in Linux's /proc.
const clockTick = 10 * time.Millisecond

// processCPU returns the user and system time of a running process's threads.
func processCPU(pid int) time.Duration {
	_, cpu := readStat(fmt.Sprintf("/proc/%d/stat", pid))
	return cpu
}

// compilerCPU returns the part of processCPU that HotSpot's JIT compilers took.
func compilerCPU(pid int) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, path := range threads {
		if name, cpu := readStat(path); strings.HasPrefix(name, "C1 Compiler") || strings.HasPrefix(name, "C2 Compiler") {
			sum += cpu
		}
	}
	return sum
}

func readStat(path string) (name string, cpu time.Duration) {
	stat, _ := os.ReadFile(path) // the thread may have ended
	return parseStat(string(stat))
}

// parseStat reads "PID (NAME) STATE ...", as in proc_pid_stat(5). A name may have any character.
func parseStat(stat string) (name string, cpu time.Duration) {
	const userField, systemField = 11, 12 // after the name
	end := strings.LastIndexByte(stat, ')')
	if end < 0 {
		return "", 0
	}
	fields := strings.Fields(stat[end+1:])
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return stat[strings.IndexByte(stat, '(')+1 : end], time.Duration(user+system) * clockTick
}
