package integration

import (
	"flag"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults TestFaults injects, at least")
	faultNames = flag.String("fault", "", "inject only the faults whose names match this regular expression")
	keys       = flag.Int("keys", 500, "how many keys of state TestFaults has before the first fault")
	changing   = flag.Bool("changing", true, "have TestFaults also follow changing PostgreSQL tables")
	rest       = flag.Int("rest", 0, "how many times output must flow through the whole cluster before each fault, so that a new worker has its share of the state")
)

// trial is a fault, or a few in quick succession, at a site that was whole.
type trial struct {
	*site
	random        *rand.Rand
	driver        *node
	worker, other *node
	long          bool // an outage outlasts every timeout

	faults   int
	struck   time.Time // the last time that something was broken or mended
	recovery time.Duration
}

// A fault's weight is how often it comes, once each has come in this order.
var faults = []struct {
	name   string
	weight int
	inject func(*trial)
}{
	{"worker killed", 15, func(t *trial) { t.kill(t.worker) }},
	{"Kafka leader of the input killed", 3, func(t *trial) { t.killLeader(os.Getenv("INPUT")) }},
	{"Kafka leader of an output killed", 3, func(t *trial) { t.killLeader(os.Getenv("TOPIC")) }},
	{"worker cut from the cluster", 2, func(t *trial) { t.partition(t.worker, clusterHosts, t.recover) }},
	{"driver frozen until replaced", 2, func(t *trial) { t.freeze(t.driver, t.recover) }},
	{"PostgreSQL restarted", 1, func(t *trial) { t.reboot("postgres") }},
	{"driver killed, then a worker", 2, func(t *trial) { t.kill(t.driver); t.successor(); t.kill(t.worker) }},
	{"two workers killed in turn", 10, func(t *trial) { t.kill(t.worker); t.linger(3); t.kill(t.other) }},
	{"five workers killed in turn", 30, func(t *trial) { t.harry(5) }},
	{"worker frozen until replaced", 4, func(t *trial) { t.freeze(t.worker, t.recover) }},
	{"driver cut from the cluster", 1, func(t *trial) { t.partition(t.driver, clusterHosts, t.recover) }},
	{"Kafka restarted", 1, func(t *trial) { t.reboot("kafka") }},
	{"Kafka leader frozen until replaced", 1, func(t *trial) { t.freezeLeader(os.Getenv("INPUT")) }},
	{"S3 restarted", 1, func(t *trial) { t.reboot("s3") }},
	{"driver killed", 3, func(t *trial) { t.kill(t.driver) }},
	{"driver killed, then its successor", 1, func(t *trial) { t.kill(t.driver); t.kill(t.successor()) }},
	{"worker killed, then the driver", 1, func(t *trial) { t.kill(t.worker); t.linger(3); t.kill(t.driver) }},
	{"every process killed", 1, func(t *trial) { t.kill(t.nodes()...) }},
	{"worker frozen for a while", 6, func(t *trial) { t.freeze(t.worker, t.outage) }},
	{"driver frozen for a while", 2, func(t *trial) { t.freeze(t.driver, t.outage) }},
	{"worker cut from everything", 2, func(t *trial) { t.partition(t.worker, append(clusterHosts, hub), t.recover) }},
	{"driver cut from everything", 1, func(t *trial) { t.partition(t.driver, append(clusterHosts, hub), t.recover) }},
	{"worker cut from another for a while", 1, func(t *trial) { t.partition(t.worker, []host{t.other.host}, t.outage) }},
	{"worker cut from the driver for a while", 1, func(t *trial) { t.partition(t.worker, []host{t.driver.host}, t.outage) }},
	{"worker cut from the servers for a while", 1, func(t *trial) { t.partition(t.worker, []host{hub}, t.outage) }},
	{"driver cut from the servers for a while", 1, func(t *trial) { t.partition(t.driver, []host{hub}, t.outage) }},
}

// linger lets up to so many ticks pass, so that what comes next lands anywhere in a batch or a recovery.
func (t *trial) linger(ticks int) {
	for range t.random.IntN(ticks + 1) {
		t.tick()
	}
}

// outage lasts for up to 2 s, or for over 32 s.
func (t *trial) outage() {
	if t.linger(40); t.long {
		end := t.ticks + 640
		t.await("the outage is over", func() bool { return t.ticks >= end })
	}
}

// recover waits for output, and times the first wait of a trial.
func (t *trial) recover() {
	if t.flow(); t.recovery == 0 {
		t.recovery = time.Since(t.struck)
	}
}

func (t *trial) strike() { t.faults, t.struck = t.faults+1, time.Now() }

func (t *trial) kill(nodes ...*node) {
	for _, n := range nodes {
		if n.process != nil {
			n.signal(syscall.SIGKILL)
			n.killed, n.leads, n.restart = true, false, t.ticks+t.random.IntN(6)
		}
	}
	t.strike()
}

// harry kills a worker as soon as the last one is back, whether or not output has resumed.
func (t *trial) harry(times int) {
	for range times {
		t.settle()
		t.linger(3)
		t.kill(t.workers[t.random.IntN(len(t.workers))])
	}
}

func (t *trial) freeze(n *node, meanwhile func()) {
	frozen := n.process
	frozen.signal(syscall.SIGSTOP)
	t.strike()
	meanwhile()
	if n.process == frozen { // unless it was just ending
		frozen.signal(syscall.SIGCONT)
	}
	t.struck = time.Now()
}

func (t *trial) partition(n *node, from []host, meanwhile func()) {
	t.cut(n.host, from...)
	t.strike()
	meanwhile()
	t.heal()
	t.struck = time.Now()
}

// reboot kills a server, and returns once it is back.
func (t *trial) reboot(name string) {
	server := t.servers[name]
	starts := len(server.log.find("is ready"))
	server.signal(syscall.SIGUSR1)
	t.await(name+" is back", func() bool { return len(server.log.find("is ready")) > starts })
	t.strike()
}

// successor returns the next driver, in the middle of its recovery.
func (t *trial) successor() *node {
	at := -1
	t.await("a driver takes over", func() bool {
		at = slices.IndexFunc(t.drivers, func(n *node) bool { return n.leads })
		return at >= 0
	})
	t.linger(10)
	return t.drivers[at]
}

func TestFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("needs -faults N, and starts its own Kafka, PostgreSQL and MinIO")
	}
	if !isolated(t, func() {
		for _, name := range serverNames {
			launch(t, ".", hub.command("./"+name+".sh", "fetch")).succeed()
		}
	}) {
		return
	}
	t.Logf("seed %d", *seed)
	s, random := newSite(t), rand.New(rand.NewPCG(*seed, 4))
	for s.traffic.users = *keys; len(s.traffic.running) < *keys; {
		s.traffic.produce(min(*keys, 10_000))
	}
	var kinds, weighted []int
	for kind, f := range faults {
		if regexp.MustCompile(*faultNames).MatchString(f.name) {
			kinds, weighted = append(kinds, kind), append(weighted, slices.Repeat([]int{kind}, f.weight)...)
		}
	}
	for len(kinds) < *faultCount {
		kinds = append(kinds, weighted[random.IntN(len(weighted))])
	}

	s.flow()
	recoveries := make([][]time.Duration, len(faults))
	injected := 0
	for i := 0; injected < *faultCount; i++ {
		if deadline, set := t.Deadline(); set && time.Until(deadline) < patience {
			t.Errorf("-timeout leaves time only to check the rows after %d faults", injected)
			break
		}
		kind := kinds[i]
		for range *rest {
			s.settle()
			s.flow()
		}
		order := random.Perm(len(s.workers))
		// Each kind of outage is long the second time.
		trial := &trial{site: s, random: random, driver: s.settle(), worker: s.workers[order[0]], other: s.workers[order[1]], long: len(recoveries[kind]) == 1}
		trial.linger(4)
		began := time.Now()
		faults[kind].inject(trial)
		trial.recover()
		recoveries[kind], injected = append(recoveries[kind], trial.recovery), injected+trial.faults
		t.Logf("%s %3d %s: %.2f s", began.Format("15:04:05.000"), injected, faults[kind].name, trial.recovery.Seconds())
	}
	s.settle()
	s.check()

	t.Logf("%d faults, %d fenced drivers; %d keys, %d rows in each sink, %d windows, %d rejected records",
		injected, s.fenced, len(s.traffic.running), len(s.sinks.rows), len(s.traffic.windows), len(s.traffic.malformed))
	for kind, times := range recoveries {
		if len(times) > 0 {
			t.Logf("%-40s %3d times; output resumes after %5.2f s at the median, %5.2f s at most", faults[kind].name, len(times), quantile(times, 0.5).Seconds(), quantile(times, 1).Seconds())
		}
	}
}
