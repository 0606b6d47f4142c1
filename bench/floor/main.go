// Floor does only what any exactly-once engine must do for a workload, and prints the CPU time that it took. It reads and checks the
// input, and updates one slot of a hash table for each record. It writes the changed slots durably after each CPU-second, which is
// twice a second for an engine on two cores. It does no shuffle, join, ranking or output.
//
//	go run ./bench/floor WORKLOAD FOLDER
//	go run ./bench/floor -brokers HOST:PORT WORKLOAD TOPIC
//
// With "relay" it keeps no table. It validates the input, and writes a job's output, which it is given (relay.go).
//
//	go run ./bench/floor -brokers HOST:PORT relay INPUT ANSWER OUTPUT
//
// It reads with streamd's connectors and JSON decoder, so it is no floor for an engine with faster ones.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

const checkpointEvery = time.Second // of CPU time

var brokers = flag.String("brokers", "", "read topics from the broker at this `address`, and not files")

func main() {
	flag.Parse()
	if flag.NArg() == 4 && flag.Arg(0) == "relay" {
		relay(flag.Arg(1), flag.Arg(2), flag.Arg(3))
		return
	}
	if flag.NArg() != 2 || workloads[flag.Arg(0)] == nil {
		log.Fatal("name one of the workloads in bench/floor/workloads.go, and its input")
	}
	checkpoints, err := os.CreateTemp("", "streamd-bench-")
	check(errors.Join(err, os.Remove(checkpoints.Name())))
	records := 0
	for _, in := range workloads[flag.Arg(0)] {
		records += in.keep(flag.Arg(1), checkpoints)
	}
	fmt.Printf("%s: %d records with values in %.2f CPU-s\n", flag.Arg(0), records, cpuTime().Seconds())
}

// keep reads all of one input into a table, and returns how many records it has.
func (in input) keep(place string, checkpoints *os.File) (records int) {
	source := files.JSONSource(files.SourceConfig{Path: place, Ordered: true})
	if *brokers != "" {
		source = kafka.Source(kafka.SourceConfig{Brokers: []string{*brokers}, Topic: place + in.topic})
	}
	ctx, t, saved := context.Background(), newTable(in.slotBits), cpuTime()
	check(source.Open(ctx, nil))
	defer source.Close()
	for {
		offer, err := source.Offer(ctx, connector.Want{Records: 500_000, Tasks: 1})
		check(err)
		for _, split := range offer.Splits {
			check(source.Read(ctx, split, in.schema(), func(b *record.Batch) error {
				columns := in.rowsOf(b)
				t.update(columns[:in.keys], columns[in.keys:], b.Len)
				records += b.Len
				return nil
			}))
		}
		check(source.Advance(offer.Splits))
		if len(offer.Splits) == 0 || cpuTime()-saved >= checkpointEvery {
			check(t.save(checkpoints))
			saved = cpuTime()
		}
		if len(offer.Splits) == 0 {
			return records
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
