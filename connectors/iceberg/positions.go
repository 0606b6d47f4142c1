package iceberg

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// A position delete file has a row for each row that it deletes. Iceberg fixes its columns and their ids.
const deletedFileID, deletedPositionID = 2147483546, 2147483545

var positionColumns = record.Schema{{Name: "file_path", Type: record.Type{Kind: record.String}}, {Name: "pos", Type: record.Type{Kind: record.BigInt}}}

// positions is a set of row numbers, such as the deleted rows of a data file.
type positions struct {
	bits  []uint64
	count int64
}

func newPositions(rows int64) *positions { return &positions{bits: make([]uint64, rows/64+1)} }

func (p *positions) add(row int64) {
	if word, bit := uint64(row)/64, uint64(row)%64; word < uint64(len(p.bits)) {
		p.count += int64(^p.bits[word] >> bit & 1)
		p.bits[word] |= 1 << bit
	}
}

// addAll adds the members of a set that was made for the same number of rows.
func (p *positions) addAll(other *positions) {
	for i, word := range other.bits {
		p.count += int64(bits.OnesCount64(word &^ p.bits[i]))
		p.bits[i] |= word
	}
}

// within appends the members in [first, first+rows) to dst, each as its distance from first.
func (p *positions) within(dst []int32, first int64, rows int) []int32 {
	for row := 0; row < rows; {
		word, bit := (first+int64(row))/64, int((first+int64(row))%64)
		if word >= int64(len(p.bits)) {
			break
		}
		width := min(64-bit, rows-row)
		for members := p.bits[word] >> bit & (1<<width - 1); members != 0; members &= members - 1 {
			dst = append(dst, int32(row+bits.TrailingZeros64(members)))
		}
		row += width
	}
	return dst
}

// others returns each index i for which first+distances[i] is not a member. It reuses the memory of dst.
func (p *positions) others(dst []int32, first int64, distances []int32) []int32 {
	dst = slices.Grow(dst[:0], len(distances))[:len(distances)]
	count := 0
	for i, distance := range distances {
		dst[count] = int32(i)
		count++
		if row := uint64(first) + uint64(distance); row/64 < uint64(len(p.bits)) {
			count -= int(p.bits[row/64] >> (row % 64) & 1) // a branch on this would often be mispredicted
		}
	}
	return dst[:count]
}

// deletedPositions reads a piece's position deletes.
func (s *scanner) deletedPositions(ctx context.Context, p piece) (*positions, error) {
	deleted := newPositions(p.Rows)
	for _, d := range p.Positions {
		columns := positionColumns
		if !d.Shared {
			columns = columns[1:] // skip file_path, whose decoding would take most of the time
		}
		err := s.withFile(ctx, d.File, func(f *parquet.File) error {
			return readGroups(ctx, d.File, f, columns, everyGroup, strictly(func(b *record.Batch, _ int64) error {
				for row, position := range b.Columns[len(columns)-1].Ints {
					if !d.Shared || string(b.Columns[0].Bytes(row)) == p.File {
						deleted.add(position)
					}
				}
				return nil
			}))
		})
		if err != nil {
			return nil, err
		}
	}
	return deleted, nil
}

// writePositions returns a delete file for one data file.
func (t *table) writePositions(ctx context.Context, of *entry, deleted *positions) (iceberg.DataFile, error) {
	ids := []parquet.ID{{Number: deletedFileID}, {Number: deletedPositionID, Ascending: true}}
	w := newFileWriter(ctx, &layout{table: t, columns: positionColumns, ids: ids})
	w.boundBytes = math.MaxInt // readers tell by the bounds which data file it is for
	b, path := record.NewBatch(positionColumns), []byte(of.FilePath())
	var rows []int32
	for first := int64(0); first < of.Count(); first += record.BatchRows {
		rows = deleted.within(rows[:0], first, record.BatchRows)
		for _, row := range rows {
			b.Columns[0].AppendBytes(path)
			b.Columns[1].Ints, b.Len = append(b.Columns[1].Ints, first+int64(row)), b.Len+1
		}
		if b.Len >= record.BatchRows || first+record.BatchRows >= of.Count() {
			if err := w.write(b); err != nil {
				w.abort()
				return nil, err
			}
			b.Reset()
		}
	}
	file, err := w.close()
	if err != nil {
		return nil, err
	}
	spec, _ := t.specWithID(int(of.SpecID()))
	builder, err := file.builder(spec, iceberg.EntryContentPosDeletes, of.Partition())
	if err != nil {
		return nil, err
	}
	return builder.ReferencedDataFile(of.FilePath()).Build(), nil
}
