//go:build !linux

package postgres

import "syscall"

func limitSilence(_, _ string, _ syscall.RawConn) error { return nil }
