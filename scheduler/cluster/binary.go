package cluster

import (
	"io"
	"os"
	"sync"

	"github.com/zeebo/xxh3"
)

// Executable returns a path of the running binary: on Linux, even once an upgrade has replaced it.
func Executable() (string, error) {
	const running = "/proc/self/exe"
	path, err := os.Executable()
	if ours, missing := os.Stat(running); missing == nil {
		if there, missing := os.Stat(path); missing != nil || !os.SameFile(ours, there) {
			return running, nil
		}
	}
	return path, err
}

// binaryHash identifies the running binary. It is compared before anything else is
// sent, because only the same binary builds the same graph and reads the same messages.
var binaryHash = sync.OnceValues(func() (uint64, error) {
	path, err := Executable()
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

// Build returns the hash of this process's binary, which is the same for every copy of it.
func Build() (uint64, error) { return binaryHash() }
