package peer

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what one script took.
type Usage struct {
	Wall, CPU time.Duration
	// JIT is the CPU time of a JVM's compilers, which is left out of CPU. Each job generates new classes, so the compilers have work even
	// in a warm JVM. A job that runs for days would not notice that cost, so the peer is not charged for it.
	JIT     time.Duration
	PeakRSS int64 // bytes
}

// Run gives the peer the path of a script, and measures it from when it prints "start" until it prints "done".
// It calls started in between.
func (p *Process) Run(script string, started func()) (u Usage, err error) {
	pid := p.PID()
	forgetPeak(pid)
	p.Ask(script)
	if err := p.awaitLine("start"); err != nil {
		return u, err
	}
	start, cpu, jit := time.Now(), CPU(pid), compilerCPU(pid)
	started()
	if err := p.awaitLine("done"); err != nil {
		return u, err
	}
	u = Usage{Wall: time.Since(start), JIT: compilerCPU(pid) - jit, PeakRSS: PeakRSS(pid)}
	u.CPU = CPU(pid) - cpu - u.JIT
	return u, nil
}

func (p *Process) awaitLine(wanted string) error {
	return p.Await(func(reply string) bool {
		if reply != wanted {
			fmt.Fprintln(os.Stderr, reply)
		}
		return reply == wanted
	})
}

// PeakRSS returns the most bytes that a process has had resident, or 0 if it has ended.
func PeakRSS(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return int64(status.VmHWM)
}

// forgetPeak makes a process's peak start again from what it has resident now.
func forgetPeak(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0) // if not, the peak is only too high
}

// CPU returns the user and system time of a running process's threads.
func CPU(pid int) time.Duration {
	process, _ := procfs.NewProc(pid)
	stat, _ := process.Stat() // if the process has ended, its run fails anyway
	return cpuOf(stat)
}

// CPUWithoutJIT is CPU, less that of the compilers if the process is a JVM.
func CPUWithoutJIT(pid int) time.Duration { return CPU(pid) - compilerCPU(pid) }

// compilerCPU returns the part of CPU that HotSpot's JIT compilers took.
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
