package integration

import (
	"context"
	"fmt"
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

// killLeader kills the broker that leads one of a topic's partitions, and starts it again once
// output flows without it.
func (t *trial) killLeader(topic string) {
	partitions := t.partitions()[topic].Partitions
	leader := partitions[int32(t.random.IntN(len(partitions)))].Leader
	script, started := t.servers["kafka"], fmt.Sprintf(`Broker %d is process (\d+)`, leader)
	processes := script.log.find(started)
	err := syscall.Kill(must(strconv.Atoi(processes[len(processes)-1])), syscall.SIGKILL)
	if err != nil {
		t.t.Fatal(err)
	}
	t.strike()
	t.recover()

	script.signal(syscall.SIGUSR2)
	t.await("the broker is back", func() bool { return len(script.log.find(started)) > len(processes) })
	// It takes back its partitions, so leaders also move while they are alive.
	_, err = kadm.NewClient(t.watcher).ElectLeaders(t.t.Context(), kadm.ElectPreferredReplica, t.partitions().TopicsSet())
	if err != nil {
		t.t.Fatal(err)
	}
}
