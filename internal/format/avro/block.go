package avro

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

// BlockDecoder reads some columns from the blocks of container files that have one schema. It is not safe for concurrent use.
type BlockDecoder struct {
	*Reader

	schema   *Schema
	skip     step
	inflater inflater
	batch    *record.Batch
	raw      record.Raw
	first    int64 // how many of the block's records come before the ones in raw
	cut      bool  // raw holds only the start of a damaged block
}

// NewBlockDecoder returns a decoder. The function locate describes where a record is, given how many records of its block come before it.
func (s *Schema) NewBlockDecoder(columns record.Schema, converter record.Converter, locate func(before int64) string) (d *BlockDecoder, err error) {
	d = &BlockDecoder{schema: s, skip: s.skipper(s.root), batch: record.NewBatch(columns)}
	d.raw.Locate, d.raw.Spell = func(i int) string { return locate(d.first + int64(i)) }, d.spell
	d.Reader, err = s.NewReader(columns, d.batch.Columns, converter)
	return d, err
}

// KeepContext makes the decoder set record.Raw.Context, which is stored with rejected records. The
// argument cut says that the one record is only the start of a damaged block.
func (d *BlockDecoder) KeepContext(context func(cut bool) []byte) {
	d.raw.Context = func() []byte { return context(d.cut) }
}

// Records returns a decoder of single records with the same schema. It shares d's memory.
func (d *BlockDecoder) Records() record.Decoder { return recordDecoder{d} }

type recordDecoder struct{ blocks *BlockDecoder }

func (d recordDecoder) Decode(raw *record.Raw) *record.Batch {
	b := d.blocks.batch
	b.Begin(raw)
	for i, value := range raw.Values {
		if len(value) > record.MaxRecordBytes {
			b.DropRow(i, record.ErrTooLarge)
		} else if err := d.blocks.Read(value); err != nil {
			b.DropRow(i, err)
		} else {
			b.EndRow(i)
		}
	}
	return b
}

var errBlockEnd = errors.New("it does not end with the file's marker")

// Decode passes the rows of a block to emit. If the block is damaged, the rest of it is rejected as one record.
func (d *BlockDecoder) Decode(c *Container, block []byte, emit func(*record.Batch) error) error {
	d.first = 0
	count, size, start := blockHead(block)
	if start <= 0 || size != int64(len(block)-start-len(c.marker)) || !bytes.HasSuffix(block, c.marker[:]) {
		return d.Reject(block, errBlockEnd, emit)
	}
	data, err := codecs[c.Codec](&d.inflater, block[start:][:size])
	if err != nil {
		return d.Reject(block, err, emit)
	}
	if count > int64(len(data))+itemsOfNoSize {
		return d.Reject(data, fmt.Errorf("its %d bytes cannot hold %d records", len(data), count), emit)
	}
	for ; d.first < count; d.first += int64(len(d.raw.Values)) {
		if err != nil {
			return d.Reject(data, err, emit)
		}
		data, err = d.fill(data, int(min(count-d.first, record.BatchRows)))
		if err := emit(d.batch); err != nil {
			return err
		}
	}
	if len(data) > 0 {
		return d.Reject(data, fmt.Errorf("%d bytes follow its last record", len(data)), emit)
	}
	return nil
}

func (d *BlockDecoder) begin() {
	d.raw.Values, d.raw.Rejections, d.cut = d.raw.Values[:0], d.raw.Rejections[:0], false
	d.batch.Begin(&d.raw)
}

// fill decodes the first records of data, and returns the rest. It fails if the end of one cannot be found.
func (d *BlockDecoder) fill(data []byte, records int) ([]byte, error) {
	d.begin()
	for i := range records {
		in := d.start(data)
		d.readFields(in)
		why := in.err
		if why != nil {
			d.skip(d.start(data))
			if in.err != nil {
				for _, v := range d.batch.Columns {
					v.Truncate(d.batch.Len)
				}
				return data, why
			}
		}
		size := len(data) - len(in.data)
		d.raw.Values, data = append(d.raw.Values, data[:size]), in.data
		if size > record.MaxRecordBytes {
			why = record.ErrTooLarge
		}
		if why != nil {
			d.batch.DropRow(i, why)
		} else {
			d.batch.EndRow(i)
		}
	}
	return data, nil
}

// keptOfBlock is how much of a block that cannot be read is kept with its rejection.
const keptOfBlock = 1 << 10

// Reject emits the rest of a block that cannot be read as one malformed record.
func (d *BlockDecoder) Reject(rest []byte, why error, emit func(*record.Batch) error) error {
	if !errors.Is(why, ErrLargeBlock) {
		why = fmt.Errorf("the block is damaged or cut short, so its records from this one on cannot be read: %w", why)
	}
	d.begin()
	d.raw.Values, d.cut = append(d.raw.Values, rest[:min(len(rest), keptOfBlock)]), true
	d.raw.Reject(0, record.Malformed, why)
	return emit(d.batch)
}

// spell returns a record as JSON if it can, since its bytes mean nothing without their schema.
func (d *BlockDecoder) spell(i int) []byte {
	if columns, err := d.schema.Columns(); err == nil {
		b := record.NewBatch(columns)
		if r, err := d.schema.NewReader(columns, b.Columns, record.Converter{}); err == nil && r.Read(d.raw.Values[i]) == nil {
			return json.NewEncoder(columns).Append(nil, b, 0)
		}
	}
	return bytes.Clone(d.raw.Values[i])
}
