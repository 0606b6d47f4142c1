//go:build !linux || race

package kafka

import "net"

// The race detector needs the ordinary system calls too, since it learns from them that a read comes after the write that it receives.
var dial = new(net.Dialer).DialContext
