package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/internal/pgtest"
	"github.com/streamd/streamd/internal/s3test"
	"github.com/streamd/streamd/internal/storage"
)

// killedSinks are written by one pipeline, and but for the hook are read back by a query.
var killedSinks = map[string]string{
	"topic":    "kafka OPTIONS (brokers '${BROKERS}', topic '${TOPIC}')",
	"lines":    "json OPTIONS (path 'lines', roll_age '50ms')",
	"sheets":   "csv OPTIONS (path 'sheets', partition_by 'k', roll_size '4KB')",
	"columns":  "parquet OPTIONS (path '${BUCKET}/out', roll_age '200ms')",
	"appended": "postgres OPTIONS (url '${POSTGRES}', table 'appended')",
	"hook":     "http OPTIONS (url '${HOOK}')",
}

// hook is a server that takes each idempotency key once.
type hook struct {
	mu   sync.Mutex
	rows map[string][]json.RawMessage
}

func (h *hook) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var rows []json.RawMessage
	if json.NewDecoder(r.Body).Decode(&rows) == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.rows[r.Header.Get("Idempotency-Key")] = rows
	}
}

// The input and the checkpoint are on S3 too.
func TestEverySinkHasEachRowOnceAfterKills(t *testing.T) {
	db, bucket, brokers := pgtest.New(t), s3test.Environment(t), kafkatest.Brokers(t)
	received := &hook{rows: map[string][]json.RawMessage{}}
	server := httptest.NewServer(received)
	defer server.Close()
	for name, value := range map[string]string{
		"BROKERS": strings.Join(brokers, ","), "TOPIC": kafkatest.Topic(t, brokers, 2), "BUCKET": bucket, "POSTGRES": db.URL, "HOOK": server.URL,
	} {
		t.Setenv(name, value)
	}
	tables := `CREATE TABLE input (n INT, k INT) USING json OPTIONS (path '${BUCKET}/in/');
		CREATE TABLE totals USING postgres OPTIONS (url '${POSTGRES}', table 'totals', key 'k');
		CREATE TABLE latest USING postgres OPTIONS (url '${POSTGRES}', table 'latest', key 'k');`
	inserts := "INSERT INTO totals SELECT k, count(*) AS n FROM STREAM input GROUP BY k; INSERT INTO latest SELECT * FROM STREAM input;"
	for _, name := range slices.Sorted(maps.Keys(killedSinks)) {
		tables += fmt.Sprintf("CREATE TABLE %s (n INT, k INT) USING %s;\n", name, killedSinks[name])
		inserts += fmt.Sprintf("INSERT INTO %s SELECT * FROM STREAM input;\n", name)
	}
	dir, random := folder(t, "job.sql", tables+inserts), rand.New(rand.NewPCG(*seed, 2))
	args := []string{"run", "job.sql", "-v", "--checkpoint", bucket + "/checkpoint", "--workers", "2", "--partitions", "3", "--interval", "10ms"}

	var want []string
	input, err := storage.Open(bucket + "/in")
	produce := func() {
		from := len(want)
		for range 30 {
			want = append(want, fmt.Sprintf(`{"n":%d,"k":%d}`, len(want), len(want)%3))
		}
		if err == nil {
			err = input.Create(t.Context(), fmt.Sprintf("%09d", from), func(w io.Writer) error {
				_, err := io.WriteString(w, strings.Join(want[from:], "\n"))
				return err
			})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for range *kills / 3 {
		driver := start(t, dir, "streamd", args...)
		produce()
		driver.await("batch done", 1)
		// Input goes on arriving, so a kill lands anywhere in a batch.
		for _, victim := range []string{"worker", "driver"} {
			for range 1 + random.IntN(12) {
				produce()
			}
			pid := driver.cmd.Process.Pid
			if victim == "worker" {
				pid, _ = strconv.Atoi(driver.log.find(`started a worker process" pid=(\d+)`)[random.IntN(2)])
			}
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			if done := len(driver.log.find("batch done")); victim == "worker" {
				produce()
				driver.await("batch done", done+1)
			}
		}
		if driver.wait() != -1 {
			t.Fatalf("the driver had ended by itself:\n%s", driver.log)
		}
	}
	last := start(t, dir, "streamd", append(args, "--once")...)
	if last.succeed(); strings.Contains(last.log.String(), "only-for-tests") {
		t.Errorf("the log shows a password:\n%s", last.log)
	}

	for name := range killedSinks {
		var got []string
		if name == "hook" {
			for _, row := range slices.Concat(slices.Collect(maps.Values(received.rows))...) {
				got = append(got, string(row))
			}
		} else {
			got = strings.Fields(start(t, dir, "streamd", "sql", "--format", "json", "-e", tables+"SELECT * FROM "+name).succeed())
		}
		sameRows(t, name, want, got)
	}
	n := len(want)
	sameRows(t, "totals", []string{fmt.Sprint("0|", n/3), fmt.Sprint("1|", n/3), fmt.Sprint("2|", n/3)}, db.Query("SELECT k, n FROM totals"))
	sameRows(t, "latest", []string{fmt.Sprint("0|", n-3), fmt.Sprint("1|", n-2), fmt.Sprint("2|", n-1)}, db.Query("SELECT k, n FROM latest"))
	if _, err := os.Stat(dir + "/job.checkpoint"); err == nil {
		t.Error("there is a local checkpoint")
	}
}
