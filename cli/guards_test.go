package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/sql"
)

func callWithConnectors(args ...string) (status int, output string) {
	var out strings.Builder
	return (&app{name: "streamd", connectors: connectors, stdout: &out, stderr: &out}).main(args), out.String()
}

func TestAVariableCannotAddAHeader(t *testing.T) {
	var added atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { added.Store(r.Header.Get("X-Added") != "") }))
	defer server.Close()
	for _, c := range []struct {
		headers, value string
		status         int
		added          bool
	}{
		{"X-Key: ${V}", "a\nX-Added: 1", 1, false},
		{"X-Key: ${V}", "a\r\nX-Added: 1", 1, false},
		{"X-Key: ${V}X-Added: 1", "a\n", 1, false},
		{`X-Key: ${V}\nX-Other: 1`, "from a file\n", 0, false},
		{"${V}", "X-Key: a\nX-Added: 1", 0, true},
	} {
		added.Store(false)
		script := fmt.Sprintf("CREATE TABLE t USING http OPTIONS (url '%s', headers '%s'); INSERT INTO t SELECT 1 AS n", server.URL, c.headers)
		if status, output := callWithConnectors("sql", "--set", "V="+c.value, "-e", script); status != c.status || added.Load() != c.added {
			t.Errorf("%q in %q: status %d, header added %v: %s", c.value, c.headers, status, added.Load(), output)
		}
	}
}

func TestNoPartOfALoginIsPrinted(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer echo.Close()
	host := strings.TrimPrefix(echo.URL, "http://")
	_, port, _ := strings.Cut(host, ":")
	keys := fmt.Sprintf("endpoint '%s', region 'r', access_key 'a', secret_key 's'", echo.URL)
	// Where a slash or the like ends the host early, the start of the login is the test's own address.
	for _, c := range []struct{ table, value, secret string }{
		{"http OPTIONS (url 'http://${V}@" + host + "')", "me:hunter2", base64.StdEncoding.EncodeToString([]byte("me:hunter2"))},
		{"http OPTIONS (url 'http://${V}@example.invalid')", host + "/rest", port},
		{"http OPTIONS (url 'http://${V}@example.invalid')", host + "#rest", port},
		{"json OPTIONS (path 's3://${V}@bucket/out', " + keys + ")", "me:hunter2/rest", "hunter2"},
	} {
		file := filepath.Join(t.TempDir(), "p.sql")
		script := fmt.Sprintf("CREATE TABLE src (n INT) USING json OPTIONS (path '%s.jsonl'); CREATE TABLE t USING %s; INSERT INTO t SELECT n FROM STREAM src", file, c.table)
		for name, text := range map[string]string{file: script, file + ".jsonl": "{\"n\":1}\n"} {
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		status, output := callWithConnectors("run", file, "--once", "--set", "V="+c.value)
		if status != 1 || strings.Contains(strings.ReplaceAll(output, file, ""), c.secret) {
			t.Errorf("%s with %s: status %d: %s", c.table, c.value, status, output)
		}
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAHugeScriptIsRefusedInLittleMemory(t *testing.T) {
	const size, little = 200 << 20, 32 << 20
	file, err := os.Create(filepath.Join(t.TempDir(), "huge.sql"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(size); err != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = file
	defer func() { os.Stdin = stdin }()
	for _, args := range [][]string{{"sql"}, {"sql", "-f", file.Name()}, {"run", file.Name()}, {"check", file.Name()}} {
		var output string
		if bytes := allocatedBy(func() { _, output = call(nil, args...) }); bytes > little || !strings.Contains(output, "limit of 4 MiB") {
			t.Errorf("%v took %d MiB: %.200s", args, bytes>>20, output)
		}
	}
	text := strings.Repeat("1,", 8<<20)
	if bytes := allocatedBy(func() { sql.Variables(text) }); bytes > little {
		t.Errorf("looking for variables took %d MiB", bytes>>20)
	}
	repeated := "SELECT length('" + strings.Repeat("${V}", 100) + "')"
	if _, output := call(nil, "sql", "--set", "V="+strings.Repeat("x", 100<<10), "-e", repeated); !strings.Contains(output, "limit of 4 MiB") {
		t.Errorf("a script that its variables make huge gives %.200s", output)
	}
}
