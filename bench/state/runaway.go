package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

// runawayBatch times pause and delete while a server runs a batch that would take minutes: a join
// of 200,000 rows of one key with themselves.
func runawayBatch(binary string) {
	p := newPipeline(binary, "k STRING", "SELECT count(*) AS n FROM STREAM t a JOIN STREAM t b USING (k)")
	defer p.remove()
	p.add(200_000, func(w *bufio.Writer, _ int) { fmt.Fprintln(w, `{"k":"hot"}`) })
	url, stop := p.serve()
	defer stop()
	tell := func(command, argument string) time.Duration {
		cmd := exec.Command(binary, command, argument, "--server", url)
		cmd.Dir = p.folder
		began := time.Now()
		output, err := cmd.CombinedOutput()
		if err != nil {
			stop()
			log.Fatalf("%s: %v: %s", command, err, output)
		}
		return time.Since(began).Round(10 * time.Millisecond)
	}
	tell("submit", "job.sql")
	awaitLongBatch(url)
	paused := tell("pause", "job")
	tell("resume", "job")
	awaitLongBatch(url)
	fmt.Printf("during a runaway batch, pause takes %v and delete %v\n", paused, tell("delete", "job"))
}

// serve starts a server in the pipeline's folder, on a free port of the loopback address.
func (p *pipeline) serve() (url string, stop func()) {
	server := exec.Command(p.binary, "serve", "--http", "127.0.0.1:0", "--allow-path", "in", "--memory", "1GiB", "--log-json")
	server.Dir = p.folder
	logged, err := server.StderrPipe()
	check(err)
	check(server.Start())
	for entries := json.NewDecoder(logged); url == ""; {
		var entry struct{ URL string }
		check(entries.Decode(&entry))
		url = entry.URL
	}
	go func() { _, _ = io.Copy(io.Discard, logged) }() // so that the server never waits to log
	return url, func() {
		check(server.Process.Signal(os.Interrupt))
		check(server.Wait())
	}
}

// awaitLongBatch returns once the pipeline's tasks have been running for some seconds.
func awaitLongBatch(url string) {
	for busySince := time.Now(); time.Since(busySince) < 3*time.Second; time.Sleep(100 * time.Millisecond) {
		response, err := http.Get(url + "/api/pipelines/job")
		check(err)
		status, err := io.ReadAll(response.Body)
		check(err)
		check(response.Body.Close())
		if !strings.Contains(string(status), `"busy":`) || strings.Contains(string(status), `"busy":0`) {
			busySince = time.Now()
		}
	}
}
