//go:build !linux

package storage

import "io/fs"

func inode(fs.FileInfo) uint64 { return 0 }

// Born returns 0, since the time at which a file was created is known only on Linux.
func Born(string) int64 { return 0 }
