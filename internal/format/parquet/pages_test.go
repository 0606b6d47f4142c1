package parquet_test

import (
	"bytes"
	"math"
	"runtime"
	"strings"
	"testing"

	reference "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

func TestAPageThatClaimsTooMuchIsRefusedBeforeItIsAllocated(t *testing.T) {
	type row struct {
		N int64 `parquet:"n,delta"`
	}
	var written bytes.Buffer
	rows := make([]row, 1000)
	for i := range rows {
		rows[i].N = int64(i * i)
	}
	if err := reference.Write(&written, rows); err != nil {
		t.Fatal(err)
	}
	for want, lie := range map[string]func(*format.PageHeader){
		"more than 67108864 values": func(h *format.PageHeader) { h.DataPageHeaderV2.V.NumValues = 1 << 27 },
		"more than 256 MiB":         func(h *format.PageHeader) { h.CompressedPageSize = math.MaxInt32 / 4 },
	} {
		file, protocol := bytes.Clone(written.Bytes()), new(thrift.CompactProtocol)
		page := file[len("PAR1"):]
		var header format.PageHeader
		if err := thrift.NewDecoder(protocol.NewReader(bytes.NewReader(page))).Decode(&header); err != nil {
			t.Fatal(err)
		}
		lie(&header)
		header.CRC = 0
		changed, err := thrift.Marshal(protocol, &header)
		if err != nil {
			t.Fatal(err)
		}
		copy(page, changed)
		f, err := parquet.Open(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err = f.NewReader("f", f.Columns(), record.Converter{}).Read(0, func(*record.Batch) error { return nil })
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want) || allocated > 16<<20 {
			t.Errorf("got %v after allocating %d bytes, want %s", err, allocated, want)
		}
	}
}
