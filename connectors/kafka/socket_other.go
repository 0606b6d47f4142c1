//go:build !linux

package kafka

import "net"

var dial = new(net.Dialer).DialContext
