//go:build !race

package kafka

import (
	"context"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// socket is a connection whose system calls bypass Go's scheduler. They never block, but copying a large response takes so
// long that the scheduler would suspect it, hand the core to another thread, and then watch all threads every 20 µs for a while.
type socket struct {
	net.Conn
	raw syscall.RawConn
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	return socket{conn, raw}, err
}

func (s socket) Read(p []byte) (int, error) {
	n, err := s.call(s.raw.Read, syscall.SYS_READ, "read", p)
	if n == 0 && len(p) > 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s socket) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = s.call(s.raw.Write, syscall.SYS_WRITE, "write", p[written:])
	}
	return written, err
}

// call reads or writes once, as soon as the socket is ready.
func (s socket) call(whenReady func(func(fd uintptr) bool) error, number uintptr, name string, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		return errno != syscall.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, &net.OpError{Op: name, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(name, errno)}
	}
	return int(n), nil
}
