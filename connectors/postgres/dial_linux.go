package postgres

import (
	"cmp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxSilence is how long a server may acknowledge nothing. By default TCP would retry for 15 minutes, and notice up to two minutes
// late that the network is back.
const maxSilence = 30 * time.Second

func limitSilence(network, _ string, socket syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	var err error
	reaching := socket.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(maxSilence.Milliseconds()))
	})
	return cmp.Or(reaching, err)
}
