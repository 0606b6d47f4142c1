package integration

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// brokerCount is how many Kafka brokers a site has. Each holds a replica of every partition.
const brokerCount = 3

// partitions returns what the brokers say of every partition, their own too, once all replicas are in sync.
func (s *site) partitions() (topics kadm.TopicDetails) {
	admin := kadm.NewClient(s.watcher)
	s.await("every replica is in sync", func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		metadata, err := admin.Metadata(ctx)
		inSync := err == nil
		topics = metadata.Topics
		topics.EachPartition(func(p kadm.PartitionDetail) { inSync = inSync && p.Leader >= 0 && len(p.ISR) == brokerCount })
		return inSync
	})
	return topics
}

// leaderOf returns the process of the broker that leads one of a topic's partitions.
func (t *trial) leaderOf(topic string) *os.Process {
	partitions := t.partitions()[topic].Partitions
	leader := partitions[int32(t.random.IntN(len(partitions)))].Leader
	processes := t.servers["kafka"].log.find(fmt.Sprintf(`Broker %d is process (\d+)`, leader))
	return must(os.FindProcess(must(strconv.Atoi(processes[len(processes)-1]))))
}

// killLeader kills a leader of a topic, and starts it again once output flows without it.
func (t *trial) killLeader(topic string) {
	t.signalBroker(t.leaderOf(topic), syscall.SIGKILL)
	t.strike()
	t.recover()
	script := t.servers["kafka"]
	starts := len(script.log.find("is process"))
	script.signal(syscall.SIGUSR2)
	t.await("the broker is back", func() bool { return len(script.log.find("is process")) > starts })
	t.restoreLeaders()
}

// freezeLeader stops a leader of a topic until output flows without it. It then wakes up out of date.
func (t *trial) freezeLeader(topic string) {
	leader := t.leaderOf(topic)
	t.signalBroker(leader, syscall.SIGSTOP)
	t.strike()
	t.recover()
	t.signalBroker(leader, syscall.SIGCONT)
	t.restoreLeaders()
}

func (t *trial) signalBroker(broker *os.Process, signal syscall.Signal) {
	err := broker.Signal(signal)
	if err != nil {
		t.t.Fatal(err)
	}
}

// restoreLeaders gives a broker that is back its partitions, so leaders also move while they are alive.
func (t *trial) restoreLeaders() {
	_, err := kadm.NewClient(t.watcher).ElectLeaders(t.t.Context(), kadm.ElectPreferredReplica, t.partitions().TopicsSet())
	if err != nil {
		t.t.Fatal(err)
	}
}
