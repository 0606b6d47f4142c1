package integration

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

var (
	driverHosts  = []host{11, 12}
	workerHosts  = []host{21, 22, 23}
	clusterHosts = slices.Concat(driverHosts, workerHosts)
	serverNames  = []string{"kafka", "postgres", "s3"}
)

// site is a deployment: two drivers and three workers, each on its own host and restarted when it
// ends, and the servers on the hub. Input arrives, and nodes are tended, only while the test waits.
type site struct {
	*network
	t                *testing.T
	dir              string
	run              []string
	servers          map[string]*process
	drivers, workers []*node
	traffic          *traffic
	sinks            *everySink
	bank             *bank

	clock    <-chan time.Time
	ticks    int
	launches int
	fenced   int // drivers that have exited so

	watcher *kgo.Client  // of the pipeline's last sink
	ahead   map[int]bool // the rows that it has read, beyond the first that it has not
	unseen  int
}

// node is a host of the cluster, and what its present process has logged.
type node struct {
	host
	*process
	killed  bool
	restart int // the tick at which it is started, if it has ended

	read         int // lines
	leads        bool
	found, hired int // workers
}

func newSite(t *testing.T) *site {
	s := &site{network: newNetwork(t, clusterHosts...), t: t, servers: map[string]*process{}, clock: time.Tick(50 * time.Millisecond), ahead: map[int]bool{}}
	s.startServers()
	brokers := kafkatest.Brokers(t)
	t.Setenv("INPUT", kafkatest.Topic(t, brokers, 3))
	s.traffic, s.sinks = newTraffic(t, brokers), newEverySink(t, hub.address(), "kafka OPTIONS (brokers '${BROKERS}', topic '${INPUT}')")
	s.watcher = kafkatest.Client(t, brokers, kgo.ConsumeTopics(os.Getenv("TOPIC")), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	text := trafficSQL
	if *changing {
		s.bank = newBank(t, 2000)
		s.bank.open()
		text += s.bank.sql
	}
	s.dir = folder(t, "job.sql", text+s.sinks.tables+s.sinks.inserts, "campaigns.csv", campaignsCSV, "secret", rand.Text())
	// After an outage the producer catches up one partition at a time, and the others must not pass for idle.
	s.run = []string{"run", "job.sql", "--checkpoint", s.checkpoint(), "--partitions", "3", "--interval", "50ms", "--idle", "1h"}
	for _, h := range driverHosts {
		s.drivers = append(s.drivers, &node{host: h})
	}
	for _, h := range workerHosts {
		s.workers = append(s.workers, &node{host: h})
	}
	return s
}

func (s *site) checkpoint() string { return s.sinks.bucket + "/checkpoint" }
func (s *site) nodes() []*node     { return slices.Concat(s.drivers, s.workers) }

func (s *site) startServers() {
	s.t.Setenv("STREAMD_TEST_HOST", hub.address())
	s.t.Setenv("STREAMD_KAFKA_BROKERS", strconv.Itoa(brokerCount))
	s.t.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1") // for quick restarts
	for _, name := range serverNames {
		server := launch(s.t, ".", hub.command("./"+name+".sh", "serve"))
		s.servers[name] = server
		s.t.Cleanup(func() {
			server.signal(syscall.SIGTERM)
			server.wait()
		})
	}
	for _, server := range s.servers {
		server.await("is ready", 1)
		variable, address, _ := strings.Cut(server.log.find(`is ready: (\S+)`)[0], "=")
		s.t.Setenv(variable, address)
	}
}

func (s *site) start(n *node) {
	args := []string{"worker"}
	if slices.Contains(s.drivers, n) {
		args = append(slices.Clone(s.run), "--standby")
	}
	args = append(args, "-v", "--secret-file", "secret", "--bind", n.address()+":7946")
	for _, other := range driverHosts {
		if other != n.host {
			args = append(args, "--join", other.address()+":7946")
		}
	}
	*n = node{host: n.host, process: launch(s.t, s.dir, n.command(append([]string{filepath.Join(binaries, "streamd")}, args...)...))}
}

// tend follows a node's log, and starts it again once it has ended.
func (s *site) tend(n *node) {
	if n.process == nil {
		if s.ticks >= n.restart {
			s.start(n)
		}
		return
	}
	lines, ended := n.log.from(n.read)
	n.read += len(lines)
	for _, line := range lines {
		switch {
		case strings.Contains(line, "msg=resuming"), strings.Contains(line, "starting afresh"):
			n.leads = true
		case strings.Contains(line, "found a worker"):
			n.found++
		case strings.Contains(line, "worker joined"):
			n.hired++
		case strings.Contains(line, "worker lost"):
			n.hired--
		}
	}
	if !ended {
		return
	}
	if _, message, _ := strings.Cut(n.log.tail(), "\nstreamd: "); strings.Contains(message, "another driver has taken over") {
		s.fenced++
	} else if !n.killed {
		s.t.Errorf("%s ended by itself:\n%s", n.address(), n.log.tail())
	}
	s.retire(n)
}

// retire waits for a node to end, and keeps its log for `go test -artifacts`.
func (s *site) retire(n *node) {
	n.wait()
	s.launches++
	write(s.t, filepath.Join(s.t.ArtifactDir(), fmt.Sprintf("%04d-%s.log", s.launches, n.address())), n.log.String()+"\n")
	*n = node{host: n.host, restart: n.restart}
}

// stop ends every node with a signal.
func (s *site) stop(signal syscall.Signal) {
	for _, n := range s.nodes() {
		if n.process != nil {
			n.signal(signal)
			n.signal(syscall.SIGCONT)
			s.retire(n)
		}
	}
}

func (s *site) tick() {
	<-s.clock
	s.ticks++
	records := s.traffic.next(3)
	for k, row := range s.sinks.next(1) {
		records = append(records, &kgo.Record{Topic: os.Getenv("INPUT"), Partition: int32(k), Value: []byte(row)})
	}
	for _, r := range records {
		s.traffic.client.Produce(s.t.Context(), r, func(_ *kgo.Record, err error) {
			if err != nil && s.t.Context().Err() == nil {
				s.t.Error(err)
			}
		})
	}
	for r := range s.watcher.PollFetches(nil).RecordsAll() { //nolint:staticcheck // with no context it does not wait
		var row struct{ N int }
		if err := json.Unmarshal(r.Value, &row); err != nil || row.N < s.unseen || s.ahead[row.N] {
			s.t.Fatalf("%s came twice (%v)", r.Value, err)
		}
		for s.ahead[row.N] = true; s.ahead[s.unseen]; s.unseen++ {
			delete(s.ahead, s.unseen)
		}
	}
	for _, n := range s.nodes() {
		s.tend(n)
	}
}

func (s *site) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); s.tick() {
		if time.Now().After(deadline) {
			for _, n := range s.nodes() {
				if n.process != nil {
					s.t.Logf("%s:\n%s", n.address(), n.log.tail())
				}
			}
			s.stop(syscall.SIGQUIT)
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// flow returns once the last sink has all the input so far, and some that is yet to come.
func (s *site) flow() {
	rows := len(s.sinks.rows)
	s.await("output flows", func() bool { return s.unseen > rows })
}

// settle returns the driver once it has every worker, and the other stands by.
func (s *site) settle() (driver *node) {
	s.await("the cluster is whole", func() bool {
		standby := s.drivers[1]
		if driver = s.drivers[0]; standby.leads {
			driver, standby = standby, driver
		}
		return driver.leads && driver.hired == len(s.workers) && !standby.leads && standby.found >= len(s.workers) &&
			!slices.ContainsFunc(s.nodes(), func(n *node) bool { return n.killed || n.process == nil })
	})
	return driver
}

// check drains the pipeline, and compares every row of every sink.
func (s *site) check() {
	if err := s.traffic.client.Flush(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	if s.bank != nil {
		s.bank.stop()
	}
	s.stop(syscall.SIGKILL)
	start(s.t, s.dir, "streamd", append(s.run, "--drain")...).succeed()
	s.traffic.check(s.dir, s.checkpoint())
	s.sinks.check(s.dir)
	if s.bank != nil {
		s.bank.check(s.dir)
	}
}
