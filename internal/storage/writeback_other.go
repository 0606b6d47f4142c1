//go:build !linux

package storage

import "os"

func startWriting(*os.File, int64, int64) {}
