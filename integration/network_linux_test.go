package integration

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// isolated reports whether the test has a network, processes and mounts of its own. If not, it runs
// the test again with those, after prepare. They go when it ends, however it ends.
func isolated(t *testing.T, prepare func()) bool {
	if os.Getpid() == 1 && os.Getenv(binariesVariable) != "" {
		return true
	}
	own := []string{"--net", "--pid", "--mount-proc", "--kill-child"}
	if output, err := exec.Command("unshare", append(own, "ip", "link", "add", "lan", "type", "bridge")...).CombinedOutput(); err != nil {
		t.Fatalf("needs to make network namespaces, with unshare and ip, as root: %v: %s", err, output)
	}
	prepare()
	again := exec.Command("unshare", slices.Concat(own, os.Args, []string{"-test.run=^" + t.Name() + "$"})...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), binariesVariable+"="+binaries, "NO_PROXY=*"), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); err != nil {
		t.Fatal(err)
	}
	return false
}

// host is a network namespace, named by the last byte of its address.
type host int

// hub is that of the test itself, and has the bridge that joins them all.
const hub host = 1

func (h host) address() string   { return fmt.Sprint("192.0.2.", int(h)) }
func (h host) namespace() string { return fmt.Sprint("host", int(h)) }

func (h host) command(args ...string) *exec.Cmd {
	if h != hub {
		args = append([]string{"nsenter", "--net=/run/netns/" + h.namespace()}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

// network is for an isolated test.
type network struct {
	t    *testing.T
	cuts [][2]host
}

func newNetwork(t *testing.T, hosts ...host) *network {
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil { // where ip lists namespaces
		t.Fatal(err)
	}
	n := &network{t: t}
	n.ip(hub, "link add eth0 address 02:00:00:00:00:01 type bridge")
	for _, h := range hosts {
		name := h.namespace()
		n.ip(hub, "netns add "+name, fmt.Sprintf("link add %s up master eth0 type veth peer name eth0 netns %[1]s", name))
	}
	for _, h := range append(hosts, hub) {
		n.ip(h, "address add "+h.address()+"/24 dev eth0", "link set eth0 up", "link set lo up")
	}
	return n
}

func (n *network) ip(on host, commands ...string) {
	for _, command := range commands {
		if output, err := on.command(strings.Fields("ip " + command)...).CombinedOutput(); err != nil {
			n.t.Fatalf("ip %s: %v: %s", command, err, output)
		}
	}
}

// cut loses every packet between a host and some others, and tells neither end: each sends
// them to an Ethernet address that nobody has.
func (n *network) cut(h host, others ...host) {
	for _, other := range others {
		if other != h {
			for _, way := range [][2]host{{h, other}, {other, h}} {
				n.ip(way[0], "neighbour replace "+way[1].address()+" dev eth0 lladdr 02:00:00:00:00:00 nud permanent")
				n.cuts = append(n.cuts, way)
			}
		}
	}
}

func (n *network) heal() {
	for _, way := range n.cuts {
		n.ip(way[0], "neighbour delete "+way[1].address()+" dev eth0")
	}
	n.cuts = nil
}
