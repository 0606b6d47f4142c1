package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// A scan passes the records of a task's splits to that task.
type scan func(r *readTask, partition int, input taskSplits) error

// captureKey identifies one decoding of a source's records.
type captureKey struct{ source, columns string }

// scan reads straight from the source, unless several stages need the source's records or the source might not give them again.
// The records are then decoded once and captured for all readers.
func (b *Batch) scan(r *reader) (scan, []rdd.Parent) {
	source := r.source
	kept := slices.Contains(b.plan.Kept, source.name)
	if !source.shared && !kept {
		return (*readTask).readSource, nil
	}
	columns := source.columns
	if kept && b.plan.Format > 1 {
		// Each reader keeps its own columns. With shared columns, a record that is malformed only for another reader would have
		// to be read again, which this source may not allow.
		columns = r.columns
	}
	key := captureKey{source.name, columns.String()}
	if b.captures[key] == nil {
		b.captures[key] = b.capture(source, columns, kept)
	}
	captured := b.captures[key]
	return func(task *readTask, partition int, input taskSplits) error {
		rereads := !kept && len(r.columns) < len(columns)
		return task.readCaptured(captured.Partition(task.task, partition), newReplayer(columns, r.columns), input, rereads)
	}, []rdd.Parent{captured.OneToOne()}
}

// readCaptured reads the chunks that a shared read of some splits has stored for its readers. That read may have rejected a
// record because of a column which this reader does not use. So if rereads is true and a split has a rejection, it reads the rest of
// that split from the source again, with only its own columns.
func (r *readTask) readCaptured(runs rdd.Partition[[]byte], replayer *replayer, input taskSplits, rereads bool) error {
	var (
		source    = r.reader.source
		current   int  // the index of the current split
		begun     bool // r.begin has been called for that split
		reread    bool // the rest of that split has been read from the source
		originals originals
	)
	defer originals.close()
	return runs.Each(func(encoded []byte) error {
		if !begun {
			r.begin(input.First + current)
			originals.reset(r.task.Context(), source, input.Splits[current])
			begun, reread = true, false
		}
		if len(encoded) == 0 {
			current, begun = current+1, false
			return r.end()
		}
		if reread {
			return nil
		}
		decoded, err := replayer.next(encoded)
		if err != nil {
			return err
		}
		if rereads && len(replayer.raw.Rejections) > 0 {
			reread = true
			return r.readRest(input.Splits[current])
		}
		originals.wanted++
		return r.take(decoded, originals.fill)
	})
}

// readRest reads from the source the records of a split that come after those already taken.
func (r *readTask) readRest(split connector.Split) error {
	skip := int(r.rejects.Read)
	return r.reader.source.Read(r.task.Context(), split, r.reader.columns, func(decoded *record.Batch) error {
		records := len(decoded.Origin.Raw.Values)
		if skip >= records {
			skip -= records
			decoded.Origin.Raw.Rejections = decoded.Origin.Raw.Rejections[:0]
			return nil
		}
		if skip > 0 {
			decoded, skip = withoutRecords(decoded, r.reader.columns, skip), 0
		}
		return r.take(decoded, nil)
	})
}

// withoutRecords returns a copy of a decoded run that lacks its first n records, none of which is malformed.
func withoutRecords(b *record.Batch, columns record.Schema, n int) *record.Batch {
	raw := b.Origin.Raw
	rest := record.NewBatch(columns)
	rest.Len = b.Len - n
	for i, column := range rest.Columns {
		column.AppendRange(b.Columns[i], n, b.Len)
	}
	rest.Origin.Raw = &record.Raw{
		Values:  raw.Values[n:],
		Locate:  func(i int) string { return raw.Locate(n + i) },
		Spell:   func(i int) []byte { return raw.Record(n + i) },
		Context: raw.Context,
	}
	for _, index := range b.Origin.Index[n:] {
		rest.Origin.Index = append(rest.Origin.Index, index-int32(n))
	}
	for _, x := range raw.Rejections {
		rest.Origin.Raw.Reject(x.Index-n, x.Reason, x.Err)
	}
	raw.Rejections = raw.Rejections[:0]
	return rest
}

// capturedRun is the header of one captured run of records, and is followed by the run's columns. Values and Positions are set
// only for input that is stored. Otherwise the few records that are rejected are read from the source again.
type capturedRun struct {
	Records   int
	Index     []int32 // nil if each record is a row
	Malformed []malformed
	Values    [][]byte
	Positions []string
}

type malformed struct {
	Index   int
	Message string
}

var capturedRuns = codec.Must[capturedRun]()

// capture returns the runs of a source's records. An empty element ends each split.
func (b *Batch) capture(source *namedSource, columns record.Schema, kept bool) *rdd.RDD[[]byte] {
	book := b.notebook()
	r := overSplits(b, "capture", source.name, func(t *rdd.Task, partition int, input taskSplits, emit rdd.Emit[[]byte]) error {
		var held int64
		var encoded []byte // reused, since both the cache and the store copy what they are given
		err := input.each(source.Source, !kept, func(read connector.ReadFunc, split connector.Split, number int) (err error) {
			runs := func(each func([]byte) error) error {
				return read(t.Context(), split, columns, func(decoded *record.Batch) error {
					encoded = appendRun(encoded[:0], decoded, kept)
					held += int64(len(encoded))
					return each(encoded)
				})
			}
			if kept {
				err = keep(t.Context(), b.store, b.plan.InputName(source.name, columns, number), runs, emit)
			} else {
				err = runs(emit.One)
			}
			if err != nil {
				return err
			}
			return emit.One(nil)
		})
		if !kept {
			book.write(t, partition, note{Held: held})
		}
		return err
	})
	if !kept {
		r.Persist(rdd.InMemory | rdd.OnDisk)
		b.transient = append(b.transient, r.Unpersist)
	}
	return r
}

func appendRun(dst []byte, decoded *record.Batch, whole bool) []byte {
	raw := decoded.Origin.Raw
	run := capturedRun{Records: len(raw.Values)}
	for _, x := range raw.Rejections {
		run.Malformed = append(run.Malformed, malformed{x.Index, x.Err.Error()})
	}
	raw.Rejections = raw.Rejections[:0]
	if decoded.Len != run.Records {
		run.Index = decoded.Origin.Index
	}
	for i := 0; whole && i < run.Records; i++ {
		run.Values, run.Positions = append(run.Values, raw.Record(i)), append(run.Positions, raw.Locate(i))
	}
	return record.AppendBatch(capturedRuns.Append(dst, &run), decoded)
}

// replayer turns captured runs back into batches of some of their columns.
type replayer struct {
	all, some *record.Batch
	positions []int32
	run       capturedRun
	raw       record.Raw
	every     record.Sequence
}

func newReplayer(captured, wanted record.Schema) *replayer {
	return &replayer{all: record.NewBatch(captured), some: &record.Batch{}, positions: captured.Positions(wanted)}
}

func (r *replayer) next(encoded []byte) (*record.Batch, error) {
	columns, err := capturedRuns.Read(encoded, &r.run)
	if err == nil {
		_, err = record.DecodeBatch(r.all, columns)
	}
	r.raw = record.Raw{Values: r.run.Values, Rejections: r.raw.Rejections[:0]}
	if positions := r.run.Positions; positions != nil {
		r.raw.Locate = func(i int) string { return positions[i] }
	} else {
		r.raw.Values = blank(r.run.Records)
	}
	for _, m := range r.run.Malformed {
		r.raw.Reject(m.Index, record.Malformed, errors.New(m.Message))
	}
	if r.run.Index == nil {
		r.run.Index = r.every.First(r.all.Len)
	}
	r.some.Len, r.some.Columns = r.all.Len, record.Gather(r.some.Columns[:0], r.all.Columns, r.positions)
	r.some.Origin = record.Origin{Raw: &r.raw, Index: r.run.Index}
	return r.some, err
}

var blanks = make([][]byte, 4*record.BatchRows)

// blank stands in for n records, and is never written to.
func blank(n int) [][]byte {
	if n <= len(blanks) {
		return blanks[:n]
	}
	return make([][]byte, n)
}

// originals reads a split again to get the bytes of its rejected records, and stops at the last run that has any. It reads the
// same columns as the capture did, since the columns may decide where a source cuts its runs.
type originals struct {
	wanted int // the number of the current run, from 1
	read   int
	runs   iter.Seq[*record.Raw]
	next   func() (*record.Raw, bool)
	stop   func()
	err    error
}

func (o *originals) reset(ctx context.Context, source *namedSource, split connector.Split) {
	o.close()
	*o = originals{runs: func(yield func(*record.Raw) bool) {
		o.err = source.Read(ctx, split, source.columns, func(b *record.Batch) error {
			if !yield(b.Origin.Raw) {
				return context.Canceled
			}
			return nil
		})
	}}
}

// fill gives raw the values and positions of the current run.
func (o *originals) fill(raw *record.Raw) error {
	if o.next == nil {
		o.next, o.stop = iter.Pull(o.runs)
	}
	for ; o.read < o.wanted; o.read++ {
		original, ok := o.next()
		if !ok {
			return cmp.Or(o.err, errors.New("the input is shorter than when it was first read"))
		}
		raw.Values, raw.Locate, raw.Spell, raw.Context = original.Values, original.Locate, original.Spell, original.Context
	}
	return nil
}

func (o *originals) close() {
	if o.stop != nil {
		o.stop()
	}
}
