package parquet

import (
	"bytes"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// maxPageValues is the size of Arrow's largest row group, whose nulls or repeats may all fit in one page.
const maxPageValues = 1 << 26

var errManyValues = fmt.Errorf("a page holds more than %d values; write the file with smaller pages or row groups", maxPageValues)

// checkedChunk reads one column of a row group, and refuses a page that is too large before parquet-go sees its header.
// parquet-go allocates whatever a header claims, and a few bytes can claim billions of values.
type checkedChunk struct {
	file      io.ReaderAt
	next, end int64 // where the first unchecked page starts, and where the last one ends
	bare      int   // counts the version 2 pages that have no entries and no levels
}

func (f *File) pages(group, column int) parquet.Pages {
	m := &f.file.Metadata().RowGroups[group].Columns[column].MetaData
	start := m.DictionaryPageOffset
	if start == 0 {
		start = m.DataPageOffset
	}
	chunk := f.file.RowGroups()[group].ColumnChunks()[column].(*parquet.FileColumnChunk)
	checked := &checkedChunk{file: f.file, next: start, end: start + m.TotalCompressedSize}
	return checkedPages{chunk.PagesFrom(checked), checked}
}

// checkedPages skips empty version 2 pages that have no levels. parquet-go panics after it reads one.
type checkedPages struct {
	parquet.Pages
	chunk *checkedChunk
}

func (p checkedPages) ReadPage() (page parquet.Page, err error) {
	for page == nil && err == nil {
		page, err = p.readOrPass()
	}
	return page, err
}

func (p checkedPages) readOrPass() (parquet.Page, error) {
	defer func() {
		if p.chunk.bare > 0 && recover() != nil {
			p.chunk.bare--
		}
	}()
	return p.Pages.ReadPage()
}

// ReadAt checks the headers that start in the bytes which it reads.
func (c *checkedChunk) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.file.ReadAt(p, offset)
	for end := offset + int64(n); offset <= c.next && c.next < end; {
		if err := c.checkNext(p[c.next-offset : n]); err != nil {
			return int(c.next - offset), err
		}
	}
	return n, err
}

// checkNext checks the header of the next page. Start is as much of that page as has been read.
func (c *checkedChunk) checkNext(start []byte) error {
	restAt := c.next + int64(len(start))
	rest := io.NewSectionReader(c.file, restAt, c.end-restAt)
	unread := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(start), rest), N: c.end - c.next}
	var h format.PageHeader
	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(unread)).Decode(&h); err != nil {
		return fmt.Errorf("the header of a page is damaged: %s", err.Error()) // not wrapped, or it would pass for the end of the column
	}
	switch {
	case max(h.CompressedPageSize, h.UncompressedPageSize) > maxPageBytes:
		return errLargePage
	case max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues, h.DictionaryPageHeader.V.NumValues) > maxPageValues:
		return errManyValues
	case h.Type == format.DataPageV2 && h.DataPageHeaderV2.V.NumValues == 0 && h.DataPageHeaderV2.V.DefinitionLevelsByteLength == 0:
		c.bare++
	}
	c.next = c.end - unread.N + max(0, int64(h.CompressedPageSize))
	return nil
}
