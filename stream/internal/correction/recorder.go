package correction

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/golang/snappy"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Recorder is a sink that keeps an output's rows in a rebuild's folder:
//
//	rows/ATTEMPT-N   frames, each a weight and some rows, compressed
//	OUTPUT/B         the names of the files that hold batch B, in order
//
// The Recorder's position is the number of batches that have such a list, so a lost list is noticed.
type Recorder struct {
	Folder  storage.Store
	Output  string
	Table   *Table // nil to keep nothing
	Upserts bool   // as the real sink does

	lists int
}

// Properties implements connector.Sink.
func (r *Recorder) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{Upserts: r.Upserts, Position: func() string { return strconv.Itoa(r.lists) }}
}

// Open implements connector.Sink.
func (r *Recorder) Open(_ context.Context, _ connector.Output, from connector.Resume) error {
	r.lists, _ = strconv.Atoi(from.Position) // which is empty at first
	return nil
}

// Begin implements connector.Sink.
func (r *Recorder) Begin(ctx context.Context, out connector.Output, _ int64, _ int) (connector.Writer, error) {
	return &attempt{Recorder: r, ctx: ctx, columns: out.Schema, id: rand.Text()}, nil
}

// Commit implements connector.Sink. If a batch is written again, the first list stays.
func (r *Recorder) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	var files []string
	for _, receipt := range receipts {
		files = append(files, strings.Fields(string(receipt))...)
	}
	if files == nil {
		return nil
	}
	r.lists++
	return storage.Ensure(ctx, r.Folder, fmt.Sprintf("%s/%012d", ledger.Digest(r.Output), batch), []byte(strings.Join(files, " ")))
}

// Flush implements connector.Sink.
func (*Recorder) Flush(context.Context) error { return nil }

// Close implements connector.Sink.
func (*Recorder) Close() error { return nil }

// Recorded returns the files that hold an output's rows, in order, by their names in the checkpoint folder. It fails if there
// are fewer lists than the Recorder's position says. An empty position skips that check.
func Recorded(ctx context.Context, folder ledger.Part, output, position string) (files []string, err error) {
	lists, err := folder.List(ctx, ledger.Digest(output))
	if err != nil {
		return nil, err
	}
	if wanted, _ := strconv.Atoi(position); len(lists) < wanted {
		return nil, storage.Missing(folder, ledger.Digest(output)+"/*")
	}
	for _, name := range lists {
		list, err := storage.Get(ctx, folder, ledger.Digest(output)+"/"+name)
		if err != nil {
			return nil, err
		}
		for _, file := range strings.Fields(string(list)) {
			files = append(files, folder.Name(file))
		}
	}
	return files, nil
}

// fileBytes is about how much an attempt holds in memory, and puts in one file.
const fileBytes = 8 << 20

// attempt writes one partition of a batch.
type attempt struct {
	*Recorder
	ctx     context.Context
	columns record.Schema // of the program that writes
	id      string

	frames [][]byte
	size   int
	files  []string
}

func (a *attempt) Write(b *record.Batch) error {
	switch {
	case a.Table == nil:
		return nil
	case a.Table.Envelope:
		return a.Table.split(b, a.columns, a.add)
	}
	return a.add(b, 1)
}

func (a *attempt) Delete(b *record.Batch) error {
	if a.Table == nil {
		return nil
	}
	return a.add(b, -1)
}

func (a *attempt) add(rows *record.Batch, weight int64) error {
	rows, err := a.Table.convert(rows, rowColumnsOf(a.columns, a.Table.Envelope))
	if err != nil {
		return err
	}
	frame := snappy.Encode(nil, record.AppendBatch(binary.AppendVarint(nil, weight), rows))
	a.frames, a.size = append(a.frames, frame), a.size+cap(frame)
	if a.size < fileBytes {
		return nil
	}
	return a.flush()
}

func (a *attempt) flush() error {
	if len(a.frames) == 0 {
		return nil
	}
	name, frames := fmt.Sprintf("rows/%s-%d", a.id, len(a.files)), a.frames
	a.files, a.frames, a.size = append(a.files, name), nil, 0
	return storage.PutFrames(a.ctx, a.Folder, name, func(put func([]byte) error) (err error) {
		for i := 0; i < len(frames) && err == nil; i++ {
			err = put(frames[i])
		}
		return err
	})
}

func (a *attempt) Finish() ([]byte, error) {
	err := a.flush()
	return []byte(strings.Join(a.files, " ")), err
}

func (*attempt) Abort() {}

// readFile passes on the rows in a file that an attempt wrote.
func (t Table) readFile(ctx context.Context, store storage.Store, name string, each signed) error {
	rows := record.NewBatch(t.rowColumns())
	return storage.GetFrames(ctx, store, name, func(frame []byte) error {
		frame, err := snappy.Decode(nil, frame)
		weight, n := binary.Varint(frame)
		if err == nil {
			_, err = record.DecodeBatch(rows, frame[max(n, 0):])
		}
		if err != nil {
			return &storage.DamagedError{Path: store.Path(name), Err: err}
		}
		return each(rows, weight)
	})
}
