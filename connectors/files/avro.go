package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// AvroSource returns a source of Avro container files. A piece of one is some whole blocks.
func AvroSource(c SourceConfig) connector.Source { return &source{config: c, format: avroFormat{}} }

type avroFormat struct{}

func containerOf(f *textfile.File) (*avro.Container, error) {
	return avro.ReadContainer(f.Text(0, f.Size))
}

func (avroFormat) check(f *textfile.File, _ string) (int64, error) {
	c, err := containerOf(f)
	if err != nil {
		return 0, err
	}
	return c.Size, nil
}

func (avroFormat) framing(f *textfile.File) (framing, error) {
	c, err := containerOf(f)
	if err != nil {
		return framing{}, err
	}
	return framing{Framing: blocksOf(c), closers: string([]byte{c.LastByte()})}, nil
}

func blocksOf(c *avro.Container) textfile.Framing {
	const headAndMarker = 64
	return textfile.Framing{
		Next:      func(data []byte, all bool) (size, lines int) { return c.Next(data, all), 0 },
		LastStart: c.LastStart, Pass: c.Pass, MaxBytes: avro.MaxBlockBytes + headAndMarker, RecordBytes: c.RecordBytes,
	}
}

func avroColumns(f *textfile.File) (record.Schema, error) {
	c, err := containerOf(f)
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse(c.Schema)
	if err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	return schema.Columns()
}

// blockReader is a task's Avro decoder, which is reused while the files have the same schema.
type blockReader struct {
	*avro.BlockDecoder
	schema  string
	columns record.Schema
	offset  int64 // of the block at hand
}

func (r *reader) useSchema(text string, columns record.Schema) error {
	b := &r.blocks
	if b.schema == text && b.columns.Equal(columns) {
		return nil
	}
	schema, err := avro.Parse(text)
	if err != nil {
		return fmt.Errorf("its schema: %w", err)
	}
	locate := func(before int64) string {
		return fmt.Sprintf("%s, record %d of the block at byte %d", r.file.Path, before+1, b.offset)
	}
	b.BlockDecoder, err = schema.NewBlockDecoder(columns, r.converter(), locate)
	if err != nil {
		return err
	}
	b.KeepContext(func(cut bool) []byte { return fileContext{Name: r.piece.Name, Schema: text, Cut: cut}.encode() })
	b.schema, b.columns = text, columns
	r.warnOnce(b.Missing)
	return nil
}

func (r *reader) readBlocks(ctx context.Context, columns record.Schema) error {
	c, err := containerOf(r.file)
	if err == nil {
		err = r.useSchema(c.Schema, columns)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.file.Path, err)
	}
	b, s := &r.blocks, r.file.Scan(blocksOf(c), r.piece.From, r.piece.To, true)
	defer s.Close()
	for !s.Done() && ctx.Err() == nil && err == nil {
		b.offset = s.Offset
		switch block := s.Next(); {
		case len(block) == 0:
			err = s.Refill()
			if errors.Is(err, textfile.ErrTooLarge) {
				err = b.Reject(s.Unread, avro.ErrLargeBlock, r.emit)
				if err == nil {
					_, err = s.Skip()
				}
			}
		case b.offset > 0: // the first is the header
			err = b.Decode(c, block, r.emit)
		}
	}
	if textfile.Damaged(err) {
		return fmt.Errorf("%s: %w", r.file.Path, err)
	}
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		return err
	}
	return r.checkEnd(s)
}
