package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/kafkatest"
)

// server is a process with an HTTP address.
type server struct {
	*process
	url    string
	client *http.Client
}

func listening(t testing.TB, dir string, args ...string) server {
	p := start(t, dir, "streamd", append(args, "-v", "--http", "127.0.0.1:0")...)
	p.await("msg=serving", 1)
	return server{p, p.log.find(`msg=serving url=(\S+)`)[0], http.DefaultClient}
}

func serve(t testing.TB, dir string, flags ...string) server {
	s := listening(t, dir, append([]string{"serve", "--allow-path", "data"}, flags...)...)
	s.eventually("/readyz", "ok")
	return s
}

// request sends JSON, with other headers as name and value in turn.
func (s server) request(method, path, body string, headers ...string) (int, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Fatalf("%v; the log:\n%s", err, s.log)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, string(answer)
}

func (s server) eventually(path, text string) {
	s.t.Helper()
	kafkatest.Eventually(s.t, path+" to have "+text, func() bool {
		_, answer := s.request("GET", path, "")
		return strings.Contains(answer, text)
	})
}

func (s server) command(args ...string) *process {
	return start(s.t, s.cmd.Dir, "streamd", append(args, "--server", s.url)...)
}

func totalsOf(name string) string {
	return strings.NewReplacer("'in'", "'data/in'", "'out'", "'data/"+name+"'").Replace(totalsSQL)
}

func TestServiceRunsPipelinesThroughEditsFailuresAndARestart(t *testing.T) {
	t.Parallel()
	dir := folder(t, "data/in/1.jsonl", oneEvent, "a.sql", totalsOf("a"), "b.sql", totalsOf("b"),
		"broken.sql", strings.Replace(totalsOf("c"), "data/in", "data/later", 1))
	s := serve(t, dir, "--workers", "2")
	for _, file := range []string{"broken.sql", "a.sql", "b.sql"} {
		s.command("submit", file, "--interval", "20ms").succeed()
	}
	s.command("submit", "a.sql").fail(1, "already")
	s.eventually("/api/pipelines/a", `"written":1`)
	s.eventually("/api/pipelines/b", `"written":1`)
	s.eventually("/api/pipelines/broken", `"state":"failed"`)
	write(t, filepath.Join(dir, "data/later/1.jsonl"), oneEvent)
	s.eventually("/api/pipelines/broken", `"written":1`)
	s.command("delete", "broken").succeed()

	s.command("pause", "b").succeed()
	write(t, filepath.Join(dir, "a.sql"), strings.Replace(totalsOf("a"), "sum(n) AS total", "sum(n) AS total, count(*) AS events", 1))
	s.command("update", "a.sql").fail(1, "no history for events", "--accept-changes")
	write(t, filepath.Join(dir, "mistyped.sql"), strings.Replace(totalsOf("a"), "data/in", "data/ni", 1))
	s.command("update", "mistyped.sql", "--name", "a").fail(1, "data/ni")
	s.command("update", "a.sql", "--accept-changes").succeed()
	s.eventually("/api/pipelines/a", `"interval_seconds":0.02`)
	write(t, filepath.Join(dir, "data/in/2.jsonl"), oneEvent)
	s.eventually("/metrics", `streamd_rows_written_total{pipeline="a"} 2`)

	s.signal(syscall.SIGKILL)
	s.wait()
	s = serve(t, dir)
	s.eventually("/api/pipelines/a", `"state":"running"`)
	if got := strings.Fields(s.command("list").succeed()); len(got) != 16 || got[6] != "a" || got[11] != "b" || got[12] != "paused" {
		t.Errorf("after a restart the list is %v", got)
	}
	s.command("drain", "b").succeed()
	s.eventually("/api/pipelines/b", `"state":"drained"`)
	s.command("update", "b.sql").fail(1, "drained")
	s.command("resume", "b").fail(1, "final")
	s.signal(syscall.SIGTERM)
	s.succeed()
	first := "{\"user\":\"ada\",\"total\":1}\n"
	if a, b := read(t, dir+"/data/a/*.jsonl"), read(t, dir+"/data/b/*.jsonl"); a != first+"{\"user\":\"ada\",\"total\":2,\"events\":1}\n" || b != first+"{\"user\":\"ada\",\"total\":2}\n" {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	dir := folder(t, "data/in/1.jsonl", oneEvent, "private/1.jsonl", oneEvent)
	if err := os.Symlink("../private", filepath.Join(dir, "data/link")); err != nil {
		t.Fatal(err)
	}
	s := serve(t, dir, "--set", "FOLDER=in")
	submission := func(name, from, to string) string {
		body, _ := json.Marshal(map[string]string{"name": name, "sql": strings.Replace(totalsOf("out"), from, to, 1)})
		return string(body)
	}
	good := submission("good", "data/in", "data/${FOLDER}")
	for _, c := range []struct {
		body    string
		headers []string
		status  int
		words   string
	}{
		{`{"name":`, nil, 400, "not the JSON"},
		{`{"name":"a","sqll":""}`, nil, 400, "sqll"},
		{`{"name":"a"}`, nil, 400, "either"},
		{`{"name":"a","sql":"x","interval":"1ns"}`, nil, 400, "interval"},
		{good + "{}", nil, 400, "more follows"},
		{submission("../a", "", ""), nil, 400, "name"},
		{submission("a", "SELECT", strings.Repeat(" ", 1<<20)), nil, 413, "at most"},
		{good, []string{"Content-Type", "text/plain"}, 415, "application/json"},
		{good, []string{"Origin", "http://elsewhere.example"}, 403, "another origin"},
		{good, []string{"Host", "elsewhere.example"}, 403, "localhost"},
		{submission("a", "SELECT", "SELEC"), nil, 422, "a.sql:4:"},
		{submission("a", "data/in", "private"), nil, 422, "--allow-path"},
		{submission("a", "data/in", "data/../private"), nil, 422, "--allow-path"},
		{submission("a", "data/in", "data/link"), nil, 422, "--allow-path"},
		{submission("a", "data/in", "data"), nil, 422, "--allow-path"},
		{submission("a", "data/in", "data/*/*"), nil, 422, "--allow-path"},
		{submission("a", "data/out", "streamd.service/pipelines"), nil, 422, "--allow-path"},
		{submission("a", "data/in", "${HOME}"), nil, 422, "--allow-env"},
		{`{"name":"a","job":"none"}`, nil, 422, "no pipeline"},
		{good, nil, 201, "plan"},
	} {
		if status, answer := s.request("POST", "/api/pipelines", c.body, c.headers...); status != c.status || !strings.Contains(answer, c.words) {
			t.Errorf("%.200s %v: got %d %.300s, want %d with %q", c.body, c.headers, status, answer, c.status, c.words)
		}
	}
	for _, path := range []string{"/api/pipelines/none", "/debug/pprof/"} {
		if status, _ := s.request("GET", path, ""); status != 404 {
			t.Errorf("%s: got %d", path, status)
		}
	}

	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	if _, text := s.request("GET", "/openapi.json", ""); json.Unmarshal([]byte(text), &api) != nil || len(api.Paths) == 0 {
		t.Fatalf("the description is %.200s", text)
	}
	for path, methods := range api.Paths {
		for method := range methods {
			if method == "parameters" {
				continue
			}
			if _, answer := s.request(strings.ToUpper(method), strings.Replace(path, "{name}", "none", 1), ""); !json.Valid([]byte(answer)) {
				t.Errorf("%s %s is described, and answers %s", method, path, answer)
			}
		}
	}
}

func TestWithoutATokenOtherUsersGetOnlyMetrics(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("it takes root on Linux to act as another user")
	}
	t.Parallel()
	s := serve(t, t.TempDir())
	const get = `exec 3<>/dev/tcp/127.0.0.1/${0##*:}; printf 'GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$1" >&3; head -1 <&3`
	for path, want := range map[string]string{"/": "403", "/api/pipelines": "403", "/metrics": "200", "/healthz": "200"} {
		client := exec.CommandContext(t.Context(), "bash", "-c", get, s.url, path)
		client.Dir, client.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if answer, err := client.Output(); err != nil || !strings.Contains(string(answer), want) {
			t.Errorf("%s: got %q, %v", path, answer, err)
		}
	}
}

func TestTokenAndTLS(t *testing.T) {
	t.Parallel()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	token, public := rand.Text(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	dir := folder(t, "token", token+"\n", "cert.pem", string(public), "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))

	start(t, dir, "streamd", "serve", "--http", "0.0.0.0:0").fail(1, "--token-file")
	s := listening(t, dir, "serve", "--token-file", "token", "--tls-cert", "cert.pem", "--tls-key", "key.pem", "--pprof")
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(public)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	for _, path := range []string{"/", "/metrics", "/api/pipelines", "/debug/pprof/"} {
		for given, want := range map[string]int{"": 401, "Bearer wrong": 401, "Bearer " + token: 200} {
			if status, _ := s.request("GET", path, "", "Authorization", given); status != want {
				t.Errorf("%s with %q: got %d", path, given, status)
			}
		}
	}
	s.eventually("/healthz", "ok")
}

func TestPauseGivesUpARunawayBatch(t *testing.T) {
	t.Parallel()
	// The batch has 8,000,000,000,000 rows, so the pause would not be answered if it waited.
	dir := folder(t, "data/in/1.jsonl", strings.Repeat(oneEvent, 20_000), "a.sql", `
		CREATE TABLE events (user STRING, n BIGINT) USING json OPTIONS (path 'data/in');
		CREATE TABLE total USING discard;
		INSERT INTO total SELECT count(*) AS n FROM STREAM events a JOIN events b USING (user) JOIN events c USING (user)`)
	s := serve(t, dir)
	awaitTasks := func() {
		kafkatest.Eventually(t, "tasks run", func() bool {
			_, answer := s.request("GET", "/api/pipelines/a", "")
			return strings.Contains(answer, `"busy":`) && !strings.Contains(answer, `"busy":0`)
		})
	}
	s.command("submit", "a.sql").succeed()
	awaitTasks()
	s.command("pause", "a").succeed()
	s.command("resume", "a").succeed()
	awaitTasks()
	s.command("pause", "a").succeed()
	write(t, filepath.Join(dir, "a.sql"), strings.Replace(read(t, dir+"/a.sql"), " JOIN events b USING (user) JOIN events c USING (user)", "", 1))
	s.command("update", "a.sql", "--accept-changes").succeed()
	s.command("resume", "a").succeed()
	s.eventually("/api/pipelines/a", `"read":20000`)
	if strings.Contains(s.log.String(), "level=ERROR") {
		t.Errorf("the log is:\n%s", s.log)
	}
}
