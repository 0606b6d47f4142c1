package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/streamd/streamd/record"
)

// encodeBatch writes a batch with kmsg and kafka-go's codecs. It spans count
// offsets from first, of which only those in values have a record.
func encodeBatch(first int64, count int, values map[int][]byte, attributes int16, producer int64, key []byte) batch {
	var records []byte
	for delta := range count {
		if value, kept := values[delta]; kept {
			r := kmsg.Record{OffsetDelta: int32(delta), TimestampDelta64: -first << 20, Key: key, Value: value}
			r.Length = int32(len(r.AppendTo(nil)) - 1)
			records = r.AppendTo(records)
		}
	}
	if codec := compress.Compression(attributes & codecMask).Codec(); codec != nil {
		var compressed bytes.Buffer
		w := codec.NewWriter(&compressed)
		_, _ = w.Write(records) // a Buffer cannot fail
		w.Close()
		records = compressed.Bytes()
	}
	return seal((&kmsg.RecordBatch{
		FirstOffset: first, Length: int32(headerBytes - atLeaderEpoch + len(records)), Magic: magic, Attributes: attributes,
		LastOffsetDelta: int32(count - 1), ProducerID: producer, NumRecords: int32(len(values)), Records: records,
	}).AppendTo(nil))
}

func seal(b batch) batch {
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
	return b
}

// history is a partition's log, with what a read-committed consumer should get from it.
type history struct {
	batches   []batch
	aborts    map[abortKey]int64 // to the offset of its marker
	committed map[int64][]byte
	end       int64
}

type abortKey struct{ producer, first int64 }

func drawHistory(t *rapid.T) history {
	h := history{aborts: map[abortKey]int64{}, committed: map[int64][]byte{}}
	type open struct {
		first   int64
		offsets []int64
	}
	transactions := map[int64]*open{}
	add := func(b batch) { h.batches, h.end = append(h.batches, b), b.next() }
	finish := func(producer int64) {
		tx := transactions[producer]
		if tx == nil {
			return
		}
		marker := kmsg.ControlRecordKey{Type: kmsg.ControlRecordKeyTypeCommit}
		if rapid.Bool().Draw(t, "abort") {
			marker.Type, h.aborts[abortKey{producer, tx.first}] = kmsg.ControlRecordKeyTypeAbort, h.end
			for _, offset := range tx.offsets {
				delete(h.committed, offset)
			}
		}
		add(encodeBatch(h.end, 1, map[int][]byte{0: {}}, controlBit|transactionalBit, producer, marker.AppendTo(nil)))
		delete(transactions, producer)
	}
	for range rapid.IntRange(1, 12).Draw(t, "batches") {
		producer := rapid.Int64Range(0, 2).Draw(t, "producer") // 0 uses no transactions
		if rapid.Bool().Draw(t, "finish") {
			finish(producer)
		}
		h.end += rapid.Int64Range(0, 2).Draw(t, "gap")
		attributes, tx := rapid.Int16Range(0, 4).Draw(t, "codec"), &open{first: h.end}
		if producer > 0 {
			if attributes |= transactionalBit; transactions[producer] == nil {
				transactions[producer] = tx
			}
			tx = transactions[producer]
		}
		count := rapid.SampledFrom([]int{1, 5, 700}).Draw(t, "count")
		removeEvery := rapid.SampledFrom([]int{1000, 3, 1}).Draw(t, "compaction")
		values := map[int][]byte{}
		for delta := range count {
			if offset := h.end + int64(delta); (delta+1)%removeEvery != 0 {
				values[delta] = [][]byte{fmt.Append(nil, offset), nil, {}, bytes.Repeat([]byte{byte(offset)}, 200)}[offset%4]
				h.committed[offset], tx.offsets = values[delta], append(tx.offsets, offset)
			}
		}
		add(encodeBatch(h.end, count, values, attributes, producer, nil))
	}
	finish(1)
	finish(2)
	return h
}

// fetch answers as a broker does, cutting the last batch off.
func (h history) fetch(offset int64, size int) (data []byte, aborted []abortedTransaction) {
	rest := h.batches[slices.IndexFunc(h.batches, func(b batch) bool { return b.next() > offset }):]
	data = slices.Concat(rest...)
	for key, marker := range h.aborts {
		if marker >= offset {
			aborted = append(aborted, abortedTransaction{ProducerID: key.producer, FirstOffset: key.first})
		}
	}
	return data[:min(len(data), max(size, len(rest[0])))], aborted
}

func TestWalkerGivesTheSameRunsWhateverTheFetches(t *testing.T) {
	var w walker
	rapid.Check(t, func(t *rapid.T) {
		h := drawHistory(t)
		from := rapid.Int64Range(0, h.end).Draw(t, "from")
		to := h.end - rapid.Int64Range(0, h.end-from).Draw(t, "left out")
		show := func(offset int64, value []byte) string { return fmt.Sprint(offset, value == nil, string(value)) }
		var records []string
		for offset := from; offset < to; offset++ {
			if value, committed := h.committed[offset]; committed {
				records = append(records, show(offset, value))
			}
		}

		var runs [][]string
		w.start(from, to, func(values [][]byte) error {
			var run []string
			for i, value := range values {
				run = append(run, show(w.offsets[i], value))
			}
			runs = append(runs, run)
			return nil
		})
		for offset := from; offset < to; {
			data, aborted := h.fetch(offset, rapid.IntRange(0, 50_000).Draw(t, "size"))
			whole, err := measure(data)
			if err := errors.Join(err, w.walk(data, aborted)); err != nil {
				t.Fatal(err)
			}
			w.detach()
			clear(data)
			offset = whole.next
		}
		if err := w.flush(); err != nil {
			t.Fatal(err)
		}
		if want := slices.Collect(slices.Chunk(records, record.BatchRows)); !slices.EqualFunc(want, runs, slices.Equal) {
			t.Fatal(cmp.Diff(want, runs))
		}
	})
}

func walkAll(data []byte) (runs []int, err error) {
	var w walker
	w.start(0, 1<<62, func(values [][]byte) error { runs = append(runs, len(values)); return nil })
	err = errors.Join(w.walk(data, []abortedTransaction{{ProducerID: 7, FirstOffset: 2}}), w.flush())
	return runs, err
}

func TestLargeRecordsEndARunEarly(t *testing.T) {
	big := make([]byte, runBytes/2)
	runs, err := walkAll(encodeBatch(0, 3, map[int][]byte{0: big, 1: big, 2: big}, 0, -1, nil))
	if err != nil || !slices.Equal(runs, []int{2, 1}) {
		t.Fatalf("got runs of %v, %v", runs, err)
	}
}

func TestDamagedBatchIsAnError(t *testing.T) {
	values := map[int][]byte{0: []byte("one"), 1: []byte("two")}
	for phrase, spoil := range map[string]func(batch){
		"checksum":          func(b batch) { b[len(b)-2]++ },
		"message format 1":  func(b batch) { b[atMagic] = 1 },
		"impossible length": func(b batch) { b[atLength] = 0x80 },
		"codec 7":           func(b batch) { b[atAttributes+1] = 7; seal(b) },
		"decompressed":      func(b batch) { b[atAttributes+1] = 1; seal(b) },
		"overruns":          func(b batch) { b[atCount+3]++; seal(b) },
		"more records than": func(b batch) { b[atCount+3]--; seal(b) },
		"fields overrun":    func(b batch) { b[len(b)-5] = 20; seal(b) },
	} {
		second := encodeBatch(2, 2, values, 0, -1, nil)
		spoil(second)
		_, err := walkAll(slices.Concat(encodeBatch(0, 2, values, 0, -1, nil), second))
		if err == nil || !strings.Contains(err.Error(), phrase) || !strings.Contains(err.Error(), "offset 2") {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func FuzzWalker(f *testing.F) {
	for attributes := range int16(5) {
		f.Add([]byte(encodeBatch(0, 3, map[int][]byte{0: []byte("value"), 2: nil}, attributes, 7, []byte("key"))))
	}
	f.Add([]byte(encodeBatch(3, 1, map[int][]byte{0: {}}, controlBit|transactionalBit, 7, make([]byte, 4))))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		for rest := data; ; { // mend the checksums, to get past them
			b, _ := firstBatch(rest)
			if b == nil {
				break
			}
			rest = rest[len(seal(b)):]
		}
		if _, err := walkAll(data); err != nil && !errors.As(err, new(damage)) {
			t.Fatalf("the error does not say where the damage is: %v", err)
		}
	})
}
