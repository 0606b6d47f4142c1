package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/internal/s3test"
	"github.com/streamd/streamd/internal/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEachTree(t *testing.T, test func(*testing.T, storage.Tree)) {
	t.Run("local", func(t *testing.T) { test(t, storage.Dir(t.TempDir())) })
	t.Run("S3", func(t *testing.T) {
		location, config := s3test.Bucket(t)
		tree, err := storage.OpenTree(location+"/a prefix", config)
		must(t, err)
		test(t, tree)
	})
}

func TestFilesAreReadAtAnyOffset(t *testing.T) {
	onEachTree(t, func(t *testing.T, tree storage.Tree) {
		random := rand.NewChaCha8([32]byte{})
		for _, size := range []int{0, 1, 128 << 10, 9 << 20} {
			want := make([]byte, size)
			_, _ = random.Read(want)
			must(t, tree.Create(t.Context(), "f", func(w io.Writer) error {
				_, err := io.Copy(w, io.LimitReader(bytes.NewReader(want), 1<<30))
				return err
			}))
			f, err := tree.Open(t.Context(), "f")
			must(t, err)
			if all, err := io.ReadAll(io.NewSectionReader(f, 0, f.Size()+1)); err != nil || !bytes.Equal(all, want) {
				t.Fatalf("read %d bytes of %d: %v", len(all), size, err)
			}
			for range 10 {
				at, got := rand.New(random).IntN(size+1), make([]byte, 200_000)
				if n, err := f.ReadAt(got, int64(at)); !bytes.Equal(got[:n], want[at:min(size, at+len(got))]) || n < len(got) && !errors.Is(err, io.EOF) {
					t.Fatalf("%d bytes at %d of %d: %v", n, at, size, err)
				}
			}
			must(t, errors.Join(f.Close(), tree.Remove(t.Context(), "f")))
		}
	})
}

func TestListWalkAndMove(t *testing.T) {
	onEachTree(t, func(t *testing.T, tree storage.Tree) {
		ctx := t.Context()
		for _, name := range []string{"a/2", "a/1", "a/b/3", "ab", "skip/4"} {
			must(t, storage.Put(ctx, tree, name, nil))
		}
		must(t, errors.Join(storage.Check(ctx, tree), tree.Move(ctx, "ab", "k=a%2Fb+ c/5"), tree.Remove(ctx, "none")))
		if names, err := tree.List(ctx, "a"); err != nil || !slices.Equal(names, []string{"1", "2"}) {
			t.Errorf("listed %q, %v", names, err)
		}
		entries, err := tree.Walk(ctx, func(name string) bool { return name != "skip" })
		var names []string
		for _, e := range entries {
			names = append(names, e.Name)
		}
		if slices.Sort(names); err != nil || !slices.Equal(names, []string{"a/1", "a/2", "a/b/3", "k=a%2Fb+ c/5"}) {
			t.Errorf("walked %q, %v", names, err)
		}
		if e, err := tree.Stat(ctx, "a/b"); err != nil || !e.Folder {
			t.Errorf("a folder is %v, %v", e, err)
		}
		_, statErr := tree.Stat(ctx, "ab")
		_, openErr := tree.Open(ctx, "ab")
		for _, err := range []error{statErr, openErr, tree.Move(ctx, "ab", "c")} {
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a file that was moved away gives %v", err)
			}
		}
	})
}

// behind returns a bucket that is reached through a proxy.
func behind(t *testing.T, proxy func(w http.ResponseWriter, r *http.Request, s3 http.Handler)) storage.Tree {
	location, config := s3test.Bucket(t)
	target, err := url.Parse(config.Endpoint)
	must(t, err)
	s3 := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { proxy(w, r, s3) }))
	t.Cleanup(server.Close)
	config.Endpoint = server.URL
	tree, err := storage.OpenTree(location, config)
	must(t, err)
	return tree
}

func TestALostAnswerIsNotTakenForAnotherWriter(t *testing.T) {
	var puts atomic.Int64
	tree := behind(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == http.MethodPut && puts.Add(1)%2 == 1 {
			s3.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		s3.ServeHTTP(w, r)
	})
	must(t, storage.Put(t.Context(), tree, "epoch", nil))
	if err := storage.Put(t.Context(), tree, "epoch", nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second writer of the same bytes got %v", err)
	}
}

func TestAMoveThatIsCutShortNeverShowsItsFileTwice(t *testing.T) {
	var left atomic.Int64
	tree := behind(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if left.Add(-1) < 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s3.ServeHTTP(w, r)
	})
	for requests, cut := int64(0), true; cut; requests++ {
		from, taken := fmt.Sprint("hidden/", requests), 0
		take := func() {
			left.Store(math.MaxInt64)
			if rows, err := storage.Get(t.Context(), tree, "visible"); err == nil && string(rows) == "rows" {
				taken++
			}
			must(t, tree.Remove(t.Context(), "visible"))
		}
		take()
		must(t, storage.Put(t.Context(), tree, from, []byte("rows")))
		left.Store(requests)
		cut = tree.Move(t.Context(), from, "visible") != nil
		take()
		if err := tree.Move(t.Context(), from, "visible"); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
		if take(); taken != 1 {
			t.Errorf("after a crash at request %d, a reader took the file %d times", requests, taken)
		}
	}
}

func TestAnUploadThatMayHaveExpiredIsNotTakenForDone(t *testing.T) {
	location, config := s3test.Bucket(t)
	tree, err := storage.OpenTree(location, config)
	must(t, err)
	must(t, storage.Put(t.Context(), tree, "hidden", []byte("rows")))
	must(t, storage.PutJSON(t.Context(), tree, "hidden.upload", map[string]string{"id": "gone", "etag": "e", "begun": "2020-01-01T00:00:00Z"}))
	if err := tree.Move(t.Context(), "hidden", "visible"); err == nil || !strings.HasSuffix(err.Error(), "if not, delete "+tree.Path("hidden.upload")) {
		t.Fatalf("got %v", err)
	}
	must(t, errors.Join(tree.Remove(t.Context(), "hidden.upload"), tree.Move(t.Context(), "hidden", "visible")))
	_, err = storage.Get(t.Context(), tree, "visible")
	must(t, err)
}

func TestAServerThatOverwritesIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	defer server.Close()
	tree, err := storage.OpenTree("s3://bucket", storage.S3Config{Endpoint: server.URL, Region: "r", AccessKey: "a", SecretKey: "s"})
	must(t, err)
	if err := storage.Check(t.Context(), tree); err == nil || !strings.Contains(err.Error(), "If-None-Match") {
		t.Errorf("got %v", err)
	}
}

func TestS3ErrorsNameTheCauseAndNoSecret(t *testing.T) {
	location, config := s3test.Bucket(t)
	wrongKey := config
	wrongKey.SecretKey = "hunter2"
	for _, c := range []struct {
		location string
		config   storage.S3Config
		want     string
	}{
		{location + "-not", config, "bucket does not exist"},
		{location, wrongKey, "check the keys"},
		{"s3://me:hunter2@bucket/a", config, "no login"},
		{"gs://me:hunter2@bucket/a", config, "s3://bucket/prefix"},
	} {
		tree, err := storage.OpenTree(c.location, c.config)
		if err == nil {
			_, err = tree.List(t.Context(), "")
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", c.location, err, c.want)
		}
	}
}
