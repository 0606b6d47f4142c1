package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

type ownerKey struct{}

// withOwner prepares a connection's context for fromOwner, so that the connection's user is looked up only once.
func withOwner(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, ownerKey{}, sync.OnceValue(func() bool {
		client, server := endOf(c.RemoteAddr()), endOf(c.LocalAddr())
		if runtime.GOOS == "linux" {
			return ownedByProc(client, server)
		}
		return ownedByLsof(client, server, os.Geteuid())
	}))
}

// fromOwner reports whether a request over loopback comes from this process's user.
func fromOwner(r *http.Request) bool { return r.Context().Value(ownerKey{}).(func() bool)() }

func endOf(a net.Addr) netip.AddrPort {
	end := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(end.Addr().Unmap(), end.Port())
}

// ownedByProc reports whether /proc lists the client's socket as belonging to this process's user, or to root.
func ownedByProc(client, server netip.AddrPort) bool {
	const established = 1 // a socket that has been closed is listed as root's
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // netlink would be one more dependency
		sockets, _ := list() // IPv6 may be off
		for _, s := range sockets {
			if s.St == established && s.LocalPort == uint64(client.Port()) && s.LocalAddr.Equal(client.Addr().AsSlice()) &&
				s.RemPort == uint64(server.Port()) && s.RemAddr.Equal(server.Addr().AsSlice()) {
				return s.UID == 0 || s.UID == uint64(os.Geteuid())
			}
		}
	}
	return false
}

// ownedByLsof is for macOS, which has no /proc and always has lsof.
func ownedByLsof(client, server netip.AddrPort, user int) bool {
	lsof := exec.Command("lsof", "-nP", "-Fn", "-a", fmt.Sprint("-u", user), fmt.Sprint("-iTCP:", client.Port()))
	sockets, _ := lsof.Output() // it fails if there are none
	return slices.Contains(strings.Split(string(sockets), "\n"), fmt.Sprintf("n%s->%s", client, server))
}
