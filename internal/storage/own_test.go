package storage_test

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/internal/storage"
)

func TestALinkThatIsSwappedDuringAnOpenNeverLeadsToTheServersOwnFolder(t *testing.T) {
	for _, c := range []struct{ swapped, target, read string }{
		{"ca.pem", "own/secret", "ca.pem"},
		{"in/ca.pem", "../own/secret", "in/ca.pem"},
		{"in", "own", "in/secret"},
	} {
		dir := storage.FollowLinks(t.TempDir()) + "/"
		must(t, errors.Join(os.Mkdir(dir+"own", 0o700), os.Mkdir(dir+"in", 0o700), os.Symlink(c.target, dir+"link")))
		for name, text := range map[string]string{"own/secret": "secret", "in/secret": "public", "in/ca.pem": "public", "ca.pem": "public"} {
			must(t, os.WriteFile(dir+name, []byte(text), 0o600))
		}
		confinement := &storage.Confinement{Allowed: []string{dir[:len(dir)-1]}, Own: dir + "own"}
		if contents, err := confinement.ReadFile(dir + c.read); string(contents) != "public" {
			t.Fatalf("got %q, %v", contents, err)
		}
		var swapping sync.WaitGroup
		var done atomic.Bool
		swapping.Go(func() {
			defer done.Store(true)
			for range 3000 {
				name := dir + c.swapped
				if err := errors.Join(os.Rename(name, dir+"real"), os.Rename(dir+"link", name), os.Rename(name, dir+"link"), os.Rename(dir+"real", name)); err != nil {
					t.Error(err)
				}
			}
		})
		for !done.Load() {
			if contents, _ := confinement.ReadFile(dir + c.read); string(contents) == "secret" {
				t.Errorf("read the server's own file through %s", c.swapped)
				break
			}
		}
		swapping.Wait()
	}
}
