package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// record returns the n-th record. Each key comes once, and after that the keys are random. There are
// 4,000 records in each second of event time.
func (t trial) record(n int64) (key, micros int64) {
	key = n
	if n >= t.Keys {
		key = int64(uint64(n) * 0x9e3779b97f4a7c15 >> 16 % uint64(t.Keys))
	}
	return key, 1e15 + n*250
}

// write puts the records in a new folder.
func (t trial) write() string {
	folder, err := os.MkdirTemp("", "streamd-bench-")
	var text []byte
	for n, end := int64(0), t.Keys+t.Batches*t.Touched; n < end && err == nil; n++ {
		key, micros := t.record(n)
		text = time.UnixMicro(micros).UTC().AppendFormat(fmt.Appendf(text, `{"Key":%d,"Time":"`, key), time.RFC3339Nano)
		text = append(text, "\"}\n"...)
		if len(text) > 64<<20 || n == end-1 {
			text, err = text[:0], os.WriteFile(filepath.Join(folder, fmt.Sprintf("%09d.jsonl", n)), text, 0o600)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	return folder
}

// generator is the records as a source in memory.
type generator struct {
	trial
	next int64
}

func (g *generator) Open(context.Context, json.RawMessage) error { return nil }
func (g *generator) Position() (json.RawMessage, error) {
	return strconv.AppendInt(nil, g.next, 10), nil
}
func (g *generator) Close() error { return nil }

func (*generator) Properties() connector.SourceProperties { return connector.SourceProperties{} }

func (g *generator) Offer(_ context.Context, want connector.Want) (offer connector.Offer, err error) {
	end := g.Keys + g.Batches*g.Touched
	to := min(g.next+min(want.Records, g.Touched), end)
	if g.next < g.Keys {
		to = min(g.next+want.Records, g.Keys)
	}
	offer.Partitions = []connector.Partition{{Name: "0", Backlog: to < end}}
	for i, n := int64(0), int64(want.Tasks); i < n && to > g.next && err == nil; i++ {
		var span []byte
		span, err = json.Marshal([2]int64{g.next + (to-g.next)*i/n, g.next + (to-g.next)*(i+1)/n})
		offer.Splits = append(offer.Splits, connector.Split{Partition: "0", Range: span})
	}
	return offer, err
}

func (g *generator) Advance(splits []connector.Split) (err error) {
	var span [2]int64
	if len(splits) > 0 {
		err = json.Unmarshal(splits[len(splits)-1].Range, &span)
		g.next = span[1]
	}
	return err
}

func (g *generator) Read(_ context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var span [2]int64
	err := json.Unmarshal(split.Range, &span)
	b, blank := record.NewBatch(columns), make([][]byte, record.BatchRows)
	for from := span[0]; from < span[1] && err == nil; from += record.BatchRows {
		b.Reset()
		for n := from; n < min(from+record.BatchRows, span[1]); n++ {
			key, micros := g.record(n)
			b.Columns[0].Ints, b.Columns[1].Ints = append(b.Columns[0].Ints, key), append(b.Columns[1].Ints, micros)
			b.Origin.Index, b.Len = append(b.Origin.Index, int32(b.Len)), b.Len+1
		}
		b.Origin.Raw = &record.Raw{Values: blank[:b.Len]}
		err = emit(b)
	}
	return err
}
