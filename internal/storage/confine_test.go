package storage_test

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/streamd/streamd/internal/storage"
)

func TestALinkThatIsSwappedDuringAnOpenNeverLeadsOutside(t *testing.T) {
	dir := storage.FollowLinks(t.TempDir())
	must(t, errors.Join(os.Mkdir(dir+"/data", 0o755), os.WriteFile(dir+"/secret", []byte("secret"), 0o600), os.Symlink(dir+"/secret", dir+"/data/ca.pem")))
	c := &storage.Confinement{Allowed: []string{dir + "/data"}, Own: dir + "/own"}
	if _, err := c.ReadFile(dir + "/data/ca.pem"); err == nil || !strings.Contains(err.Error(), "--allow-path") {
		t.Fatalf("got %v", err)
	}
	var swapping sync.WaitGroup
	done := make(chan struct{})
	swapping.Go(func() {
		defer close(done)
		for range 1000 {
			err := errors.Join(os.WriteFile(dir+"/data/next", []byte("public"), 0o600), os.Rename(dir+"/data/next", dir+"/data/ca.pem"),
				os.Symlink("../secret", dir+"/data/next"), os.Rename(dir+"/data/next", dir+"/data/ca.pem"))
			if err != nil {
				t.Error(err)
			}
		}
	})
	defer swapping.Wait()
	for {
		if contents, _ := c.ReadFile(dir + "/data/ca.pem"); string(contents) == "secret" {
			t.Fatal("read a file outside the allowed folder")
		}
		select {
		case <-done:
			return
		default:
		}
	}
}
