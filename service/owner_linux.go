package service

import (
	"net"
	"net/http"
	"net/netip"
	"os"

	"github.com/prometheus/procfs"
)

// fromOwner reports whether a request over loopback comes from this process's user, or root.
func fromOwner(r *http.Request) bool {
	const established = 1 // a socket that has been closed is listed as root's
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	proc, failure := procfs.NewDefaultFS()
	if err != nil || failure != nil {
		return false
	}
	server := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // netlink would be one more dependency
		sockets, _ := list() // IPv6 may be off
		for _, s := range sockets {
			if s.St == established && s.LocalPort == uint64(client.Port()) && s.LocalAddr.Equal(client.Addr().AsSlice()) &&
				s.RemPort == uint64(server.Port) && s.RemAddr.Equal(server.IP) {
				return s.UID == 0 || s.UID == uint64(os.Geteuid())
			}
		}
	}
	return false
}
