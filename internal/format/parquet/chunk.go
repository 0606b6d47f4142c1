package parquet

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
)

// A page ends with the batch that brings it to pageEntries entries, or to pageValueBytes bytes of plain values.
const (
	pageEntries    = 32 << 10
	pageValueBytes = 1 << 20
)

// chunkWriter makes the pages of one leaf, for one row group after another.
//
// A chunk starts with dictionary encoding. Its pages are held as codes until the dictionary has proved to be smaller than plain values. If the
// dictionary is given up before then, those pages are written plain. Once the dictionary is full, later pages are written plain.
type chunkWriter struct {
	physical         parquet.Type
	path             []string
	present, repeats int // the greatest definition and repetition levels
	encoder          *pageEncoder
	uncoded          format.Encoding // the encoding of the pages that do not use the dictionary
	dictionary       *dictionary     // nil if the type has none

	// These are the page that is being filled.
	definitions, repetitions []byte
	values                   *record.Vector // the values of the entries that are not null
	rows                     int

	chunk
	codes  []int32
	inFile Summary
}

// chunk is what is known of one leaf in one row group.
type chunk struct {
	coding       bool // new pages go through the dictionary
	coded        bool // a page of codes has been written
	waiting      []page
	waitingBytes int

	pages       [][]byte
	sealedBytes int
	described   format.ColumnMetaData
	summary     Summary
	indexer     parquet.ColumnIndexer
	indexes     pageIndexes
	nextRow     int64
}

// pageIndexes let a reader skip the pages of a chunk.
type pageIndexes struct {
	bounds  *format.ColumnIndex // nil if there is a NaN, which has no place in their order
	offsets format.OffsetIndex
}

// page is a finished page, except that its values have not been encoded.
type page struct {
	levels     []byte // encoded
	entries    int
	firstRow   int64
	statistics format.Statistics
	codes      []int32
}

func newChunkWriter(t record.Type, physical parquet.Type, present, repeats int, ascending bool) *chunkWriter {
	c := &chunkWriter{physical: physical, present: present, repeats: repeats, uncoded: format.Plain, values: record.NewVector(t)}
	if ascending {
		c.uncoded = format.DeltaBinaryPacked
	} else if t.Kind != record.Boolean && t.Layout() != record.InWide {
		c.dictionary = newDictionary(t)
	}
	c.begin()
	return c
}

func (c *chunkWriter) begin() {
	c.chunk = chunk{
		coding:  c.dictionary != nil,
		indexer: c.physical.NewColumnIndexer(parquet.DefaultColumnIndexSizeLimit),
		indexes: pageIndexes{bounds: new(format.ColumnIndex)},
	}
	if c.coding {
		c.dictionary.reset()
	}
}

func (c *chunkWriter) addLevels(repetition, definition int) {
	c.definitions = append(c.definitions, byte(definition))
	if c.repeats > 0 {
		c.repetitions = append(c.repetitions, byte(repetition))
	}
}

func (c *chunkWriter) plainSize(v *record.Vector) int { return plainSize(c.physical.Kind(), v) }

// endRows is called after the entries of so many whole rows have been added. It ends the page if that is full.
func (c *chunkWriter) endRows(rows int) error {
	c.rows += rows
	if len(c.definitions) < pageEntries && c.plainSize(c.values) < pageValueBytes {
		return nil
	}
	return c.endPage()
}

// size returns about how many bytes the chunk would take in the file.
func (c *chunkWriter) size() int {
	size := c.sealedBytes + len(c.definitions)/8 + c.plainSize(c.values)
	if c.coding || c.coded {
		size += c.plainSize(c.dictionary.values) + c.waitingBytes/2
	}
	return size
}

// memory returns about how many bytes ending the chunk would free. It leaves out the page that is being filled, which is small.
func (c *chunkWriter) memory() int {
	if c.coding || c.coded {
		return c.sealedBytes + c.waitingBytes + c.dictionary.memory()
	}
	return c.sealedBytes
}

func (c *chunkWriter) endPage() error {
	if len(c.definitions) == 0 {
		return nil
	}
	statistics := c.describePage()
	levels, repetitionErr := c.encoder.appendLevels(nil, c.repetitions, c.repeats)
	levels, definitionErr := c.encoder.appendLevels(levels, c.definitions, c.present)
	err := c.encodePage(page{levels: levels, entries: len(c.definitions), firstRow: c.nextRow, statistics: statistics})
	c.nextRow += int64(c.rows)
	c.definitions, c.repetitions, c.rows = c.definitions[:0], c.repetitions[:0], 0
	c.values.Reset()
	return cmp.Or(repetitionErr, definitionErr, err)
}

// describePage returns the statistics of the page that is under way, and adds them to the chunk's.
func (c *chunkWriter) describePage() format.Statistics {
	kind, s := c.physical.Kind(), summaryOf(c.values, len(c.definitions))
	statistics := s.statistics(kind)
	var least, greatest parquet.Value
	if s.Range != nil {
		least, greatest = kind.Value(statistics.MinValue), kind.Value(statistics.MaxValue)
	}
	c.indexer.IndexPage(int64(len(c.definitions)), s.Nulls, least, greatest)
	c.summary.merge(s)
	c.described.NumValues += int64(len(c.definitions))

	sizes, bounds, offsets := &c.described.SizeStatistics, c.indexes.bounds, &c.indexes.offsets
	countLevels(c.repetitions, c.repeats, &sizes.RepetitionLevelHistogram, &bounds.RepetitionLevelHistogram)
	countLevels(c.definitions, c.present, &sizes.DefinitionLevelHistogram, &bounds.DefinitionLevelHistogram)
	if kind == parquet.ByteArray {
		sizes.UnencodedByteArrayDataBytes += int64(len(c.values.Data))
		offsets.UnencodedByteArrayDataBytes = append(offsets.UnencodedByteArrayDataBytes, int64(len(c.values.Data)))
	}
	return statistics
}

// countLevels adds a page's levels to the histogram of its chunk, and appends its own to those of the pages.
func countLevels(levels []byte, greatest int, ofChunk, ofPages *thrift.Slice[int64]) {
	if greatest == 0 {
		return
	}
	if *ofChunk == nil {
		*ofChunk = make([]int64, greatest+1)
	}
	for level := range *ofChunk {
		count := int64(bytes.Count(levels, []byte{byte(level)}))
		(*ofChunk)[level] += count
		*ofPages = append(*ofPages, count)
	}
}

// encodePage writes the current page's values, or holds their codes until the dictionary has proved itself.
func (c *chunkWriter) encodePage(p page) error {
	d, size := c.dictionary, c.plainSize(c.values)
	if !c.coding || c.plainSize(d.values) >= d.full || size > fullOfStrings {
		return errors.Join(c.stopCoding(), c.writeValues(p, c.values))
	}
	c.codes = d.encode(c.codes, c.values, size)
	c.coded = c.coded || d.pays(c.plainSize(d.values))
	if c.coded {
		p.codes = c.codes
		return c.writeWaiting(append(c.waiting, p), c.writeCodes)
	}
	p.codes = slices.Clone(c.codes)
	c.waiting, c.waitingBytes = append(c.waiting, p), c.waitingBytes+4*len(p.codes)+len(p.levels)
	if !d.mayPay() {
		return c.stopCoding()
	}
	return nil
}

// stopCoding stops using the dictionary for new pages, and writes the held pages with plain values.
func (c *chunkWriter) stopCoding() error {
	c.coding = false
	if len(c.waiting) == 0 {
		return nil
	}
	values, known := record.NewVector(c.values.Type), c.dictionary.values
	c.dictionary = newDictionary(values.Type) // to free its memory
	return c.writeWaiting(c.waiting, func(p page) error {
		values.Reset()
		values.AppendRows(known, p.codes)
		return c.writeValues(p, values)
	})
}

func (c *chunkWriter) writeWaiting(pages []page, write func(page) error) (err error) {
	for _, p := range pages {
		err = cmp.Or(err, write(p))
	}
	c.waiting, c.waitingBytes = nil, 0
	return err
}

func (c *chunkWriter) writeCodes(p page) error {
	e := c.encoder
	e.body = append(e.body[:0], p.levels...)
	err := e.addEncoded(parquet.RLEDictionary.EncodeInt32(e.spare[:0], p.codes))
	return cmp.Or(err, c.writePage(p, format.RLEDictionary))
}

func (c *chunkWriter) writeValues(p page, values *record.Vector) (err error) {
	e := c.encoder
	e.body = append(e.body[:0], p.levels...)
	if c.uncoded == format.DeltaBinaryPacked {
		err = e.addEncoded(parquet.DeltaBinaryPacked.EncodeInt64(e.spare[:0], values.Ints))
	} else {
		e.body = appendPlain(e.body, c.physical.Kind(), values)
	}
	return cmp.Or(err, c.writePage(p, c.uncoded))
}

// writePage appends the encoder's body as a data page.
func (c *chunkWriter) writePage(p page, encoding format.Encoding) error {
	header := format.DataPageHeader{
		NumValues: int32(p.entries), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE, Statistics: p.statistics,
	}
	sealed, uncompressed, err := c.encoder.seal(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)})
	location := format.PageLocation{Offset: int64(c.sealedBytes), CompressedPageSize: int32(len(sealed)), FirstRowIndex: p.firstRow}
	c.indexes.offsets.PageLocations = append(c.indexes.offsets.PageLocations, location)
	c.pages, c.sealedBytes = append(c.pages, sealed), c.sealedBytes+len(sealed)
	c.countPage(format.DataPage, encoding, uncompressed)
	return err
}

func (c *chunkWriter) countPage(t format.PageType, encoding format.Encoding, uncompressed int) {
	m := &c.described
	m.TotalUncompressedSize += int64(uncompressed)
	at := slices.IndexFunc(m.EncodingStats, func(s format.PageEncodingStats) bool { return s.PageType == t && s.Encoding == encoding })
	if at < 0 {
		at, m.EncodingStats = len(m.EncodingStats), append(m.EncodingStats, format.PageEncodingStats{PageType: t, Encoding: encoding})
	}
	m.EncodingStats[at].Count++
	m.Encoding = append(m.Encoding, format.RLE, encoding)
	slices.Sort(m.Encoding)
	m.Encoding = slices.Compact(m.Encoding)
}

// end gives the chunk's bytes to put, and begins the next. The offset is where they go in the file.
func (c *chunkWriter) end(offset int64, put func([]byte)) (format.ColumnMetaData, pageIndexes, error) {
	defer c.begin()
	err := errors.Join(c.endPage(), c.stopCoding())
	m, e, kind := &c.described, c.encoder, c.physical.Kind()
	m.Type, m.PathInSchema, m.Codec, m.DataPageOffset = format.Type(kind), c.path, e.codec.CompressionCodec(), offset
	if c.coded {
		header := format.DictionaryPageHeader{NumValues: int32(c.dictionary.values.Len()), Encoding: format.Plain}
		e.body = appendPlain(e.body[:0], kind, c.dictionary.values)
		sealed, uncompressed, failure := e.seal(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(header)})
		c.countPage(format.DictionaryPage, format.Plain, uncompressed)
		put(sealed)
		err = cmp.Or(err, failure)
		m.DictionaryPageOffset, m.DataPageOffset = offset, offset+int64(len(sealed))
	}
	for _, sealed := range c.pages {
		put(sealed)
	}
	m.TotalCompressedSize = m.DataPageOffset - offset + int64(c.sealedBytes)
	for i := range c.indexes.offsets.PageLocations {
		c.indexes.offsets.PageLocations[i].Offset += m.DataPageOffset
	}
	c.endStatistics()
	return *m, c.indexes, err
}

func (c *chunkWriter) endStatistics() {
	c.inFile.merge(c.summary)
	c.described.Statistics = c.summary.statistics(c.physical.Kind())
	bounds := c.indexer.ColumnIndex()
	bounds.RepetitionLevelHistogram, bounds.DefinitionLevelHistogram = c.indexes.bounds.RepetitionLevelHistogram, c.indexes.bounds.DefinitionLevelHistogram
	c.indexes.bounds = &bounds
	if c.summary.NaNs > 0 {
		c.indexes.bounds = nil
	}
}
