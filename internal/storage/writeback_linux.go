package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriting is a hint. It waits for nothing, and so leaves any failure for Sync to report.
func startWriting(f *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
