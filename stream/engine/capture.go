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

// scan is how a reader gets at the splits of a batch. Read passes each run of records to
// use, and then what was rejected of them to collect.
type scan struct {
	parents []rdd.Parent
	read    func(t *rdd.Task, split numberedSplit, use func(*record.Batch) error, collect func(*record.Raw) error) error
}

// scan reads straight from the source, unless several stages need its records or it might
// not give them again. They are then captured, decoded, for all readers.
func (b *Batch) scan(r *reader) scan {
	source := r.source
	kept := slices.Contains(b.plan.Kept, source.name)
	if !source.shared && !kept {
		return scan{read: func(t *rdd.Task, split numberedSplit, use func(*record.Batch) error, collect func(*record.Raw) error) error {
			return source.Read(t.Context(), split.Split, r.columns, func(decoded *record.Batch) error {
				raw := decoded.Origin.Raw
				if err := use(decoded); err != nil {
					return err
				}
				return collect(raw)
			})
		}}
	}
	if b.captures[source] == nil {
		b.captures[source] = b.capture(source, kept)
	}
	captured := b.captures[source]
	return scan{[]rdd.Parent{captured.OneToOne()}, func(t *rdd.Task, split numberedSplit, use func(*record.Batch) error, collect func(*record.Raw) error) error {
		originals := originals{ctx: t.Context(), source: source, split: split.Split}
		defer originals.close()
		replayer := newReplayer(source.columns, r.columns)
		return captured.Partition(t, split.number).Each(func(encoded []byte) error {
			decoded, err := replayer.next(encoded)
			if err == nil {
				err = use(decoded)
			}
			if raw := &replayer.raw; err == nil && len(raw.Rejections) > 0 && raw.Locate == nil {
				err = originals.fill(raw, replayer.runs)
			}
			if err != nil {
				return err
			}
			return collect(&replayer.raw)
		})
	}}
}

// capturedRun is the head of one run of records. Its columns follow. Without Values it
// takes little memory, and the few records that are rejected are read again.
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

func (b *Batch) capture(source *namedSource, kept bool) *rdd.RDD[[]byte] {
	book := b.notebook()
	r := overSplits(b, "capture", source.name, func(t *rdd.Task, split numberedSplit, emit rdd.Emit[[]byte]) error {
		var held int64
		var encoded []byte // reused, since both the cache and the store copy what they are given
		read := func(each func([]byte) error) error {
			return source.Read(t.Context(), split.Split, source.columns, func(decoded *record.Batch) error {
				encoded = appendRun(encoded[:0], decoded, kept)
				held += int64(len(encoded))
				return each(encoded)
			})
		}
		if kept {
			name := b.plan.InputName(source.name, source.columns, split.number)
			return keep(t.Context(), b.store, name, read, emit)
		}
		err := read(emit.One)
		book.write(t, split.number, note{Held: held})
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
	if raw.Rejections = raw.Rejections[:0]; decoded.Len != run.Records {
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
	runs      int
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
	r.runs++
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

// originals reads a split again, only as far as its rejected records need. It reads the same
// columns, since a source may cut its runs by them.
type originals struct {
	ctx    context.Context
	source *namedSource
	split  connector.Split
	runs   int
	next   func() (*record.Raw, bool)
	stop   func()
	err    error
}

// fill gives raw the values and positions of the n-th run.
func (o *originals) fill(raw *record.Raw, n int) error {
	if o.next == nil {
		o.next, o.stop = iter.Pull(func(yield func(*record.Raw) bool) {
			o.err = o.source.Read(o.ctx, o.split, o.source.columns, func(b *record.Batch) error {
				if !yield(b.Origin.Raw) {
					return context.Canceled
				}
				return nil
			})
		})
	}
	for ; o.runs < n; o.runs++ {
		original, ok := o.next()
		if !ok {
			return cmp.Or(o.err, errors.New("the input is shorter than when it was first read"))
		}
		raw.Values, raw.Locate, raw.Spell = original.Values, original.Locate, original.Spell
	}
	return nil
}

func (o *originals) close() {
	if o.stop != nil {
		o.stop()
	}
}
