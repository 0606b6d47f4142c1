// Package executable finds and identifies the running binary.
package executable

import (
	"io"
	"os"
	"sync"

	"github.com/zeebo/xxh3"
)

// Path returns a path of the running binary. On Linux the path works even after an upgrade has replaced the binary's file.
func Path() (string, error) {
	const running = "/proc/self/exe"
	path, err := os.Executable()
	if ours, missing := os.Stat(running); missing == nil {
		if there, missing := os.Stat(path); missing != nil || !os.SameFile(ours, there) {
			return running, nil
		}
	}
	return path, err
}

var binaryHash = sync.OnceValues(func() (uint64, error) {
	path, err := Path()
	if err != nil {
		return 0, err
	}
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	hash := xxh3.New()
	_, err = io.Copy(hash, f)
	return hash.Sum64(), err
})

// Hash is the same for every copy of the running binary. The nodes of a cluster compare it before they send anything else,
// because only the same binary builds the same graph and reads the same messages.
func Hash() (uint64, error) { return binaryHash() }
