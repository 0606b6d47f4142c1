package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/internal/storage"
)

type fault func(w http.ResponseWriter, r *http.Request, s3 http.Handler)

func errorUnder200(code string) fault {
	return func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == http.MethodHead { // which has no body to carry one
			s3.ServeHTTP(w, r)
			return
		}
		fmt.Fprintf(w, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n  <Error><Code>%s</Code><Message>Not now.</Message></Error>", code)
	}
}

// cutTo passes on so many halves of an answer. A proxy may then end it as if it were whole.
func cutTo(halves int, asIfWhole bool) fault {
	return func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		answer := httptest.NewRecorder()
		s3.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		if asIfWhole && r.Method != http.MethodHead {
			w.Header().Del("Content-Length")
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()*halves/2])
		_ = http.NewResponseController(w).Flush()
		if !asIfWhole && answer.Body.Len() > 0 {
			panic(http.ErrAbortHandler)
		}
	}
}

func TestEveryRequestOutlastsABadAnswer(t *testing.T) {
	for name, spoil := range map[string]fault{
		"cut": cutTo(1, false), "cut and ended": cutTo(1, true), "emptied": cutTo(0, true),
		"SlowDown": errorUnder200("SlowDown"), "InternalError": errorUnder200("InternalError"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var spoiled atomic.Value // the last request that was, so that its next try is not
			tree := behind(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
				request := r.Method + r.URL.String() + r.Header.Get("Range")
				if r.Method == http.MethodHead || spoiled.Swap(request) == request {
					s3.ServeHTTP(w, r)
				} else {
					spoil(w, r, s3)
				}
			})
			ctx, want := t.Context(), bytes.Repeat([]byte("0123456789"), 30_000)
			must(t, errors.Join(storage.Put(ctx, tree, "a/1", want), storage.Put(ctx, tree, "a/2", nil), storage.Put(ctx, tree, "a/3", nil)))
			must(t, errors.Join(tree.Move(ctx, "a/1", "a/4"), tree.Remove(ctx, "a/3")))
			if names, err := tree.List(ctx, "a"); err != nil || !slices.Equal(names, []string{"2", "4"}) {
				t.Errorf("listed %q, %v", names, err)
			}
			if entries, err := tree.Walk(ctx, func(string) bool { return true }); err != nil || len(entries) != 2 {
				t.Errorf("walked %v, %v", entries, err)
			}
			if got, err := storage.Get(ctx, tree, "a/4"); err != nil || !bytes.Equal(got, want) {
				t.Errorf("read %d bytes: %v", len(got), err)
			}
		})
	}
}

func served(t *testing.T, handler http.HandlerFunc) storage.Tree {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	tree, err := storage.OpenTree("s3://bucket", storage.S3Config{Endpoint: server.URL, Region: "r", AccessKey: "a", SecretKey: "s", SessionToken: "t"})
	must(t, err)
	return tree
}

func TestALastingErrorUnder200IsNoSuccess(t *testing.T) {
	tree := served(t, func(w http.ResponseWriter, r *http.Request) { errorUnder200("AccessDenied")(w, r, nil) })
	_, listErr := tree.List(t.Context(), "")
	for _, err := range []error{listErr, storage.Put(t.Context(), tree, "a", nil)} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAServerThatIgnoresRangesIsNotMisread(t *testing.T) {
	const size = 200_000
	tree := served(t, func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), http.Header{"Etag": {`"e"`}, "Last-Modified": {"Mon, 02 Jan 2006 15:04:05 GMT"}, "Content-Length": {fmt.Sprint(size)}})
		_, _ = io.WriteString(w, strings.Repeat("a", size-1)+"z")
	})
	f, err := tree.Open(t.Context(), "f")
	must(t, err)
	var last [1]byte
	if _, err := f.ReadAt(last[:], size-1); err == nil || !strings.Contains(err.Error(), "Range") {
		t.Errorf("read %q, %v", last, err)
	}
}

func TestARedirectIsNotFollowedWithTheKeys(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	tree := served(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
	if _, err := tree.List(t.Context(), ""); err == nil {
		t.Error("a redirect passed for a listing")
	}
}
