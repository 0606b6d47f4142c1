package parquet

import (
	"bytes"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/streamd/streamd/record"
)

// leaf reads one column of scalars, a page at a time.
type leaf struct {
	column  int
	present byte // the definition level of an entry that has a value
	decode  decodeFunc

	pages parquet.Pages
	page  parquet.Page
	err   error

	definitions, repetitions []byte
	at, entries              int

	values     *record.Vector // the page's, or the dictionary's
	dictionary parquet.Dictionary
	indexes    []int32 // of the page's values in the dictionary
	taken      int
	lent       bool // values has been handed out as a vector's dictionary
}

func newLeaf(c *parquet.Column, t record.Type, decode decodeFunc) *leaf {
	return &leaf{column: c.Index(), present: byte(c.MaxDefinitionLevel()), decode: decode, values: record.NewVector(t)}
}

func (l *leaf) open(pages parquet.Pages) {
	l.pages, l.dictionary, l.at, l.entries = pages, nil, 0, 0
}

// more reports whether there is another entry, and reads the next page if it must.
func (l *leaf) more() bool {
	for l.at == l.entries && l.err == nil {
		if err := l.turn(); errors.Is(err, io.EOF) {
			return false
		} else if err != nil {
			l.err = err
		}
	}
	return l.err == nil
}

func (l *leaf) turn() (err error) {
	parquet.Release(l.page)
	l.page, err = l.pages.ReadPage()
	if err != nil {
		return err
	}
	page := l.page
	l.definitions, l.repetitions = page.DefinitionLevels(), page.RepetitionLevels()
	l.at, l.entries, l.taken = 0, int(page.NumValues()), 0
	if page.NumNulls() == page.NumValues() {
		return nil
	}
	if dictionary := page.Dictionary(); dictionary != nil {
		data := page.Data()
		l.indexes = data.Int32()
		if dictionary == l.dictionary {
			return nil
		}
		l.dictionary, page = dictionary, dictionary.Page()
	} else {
		l.dictionary = nil
	}
	if l.lent { // readers recognise a dictionary by its address, so a new one needs a new vector
		l.values, l.lent = record.NewVector(l.values.Type), false
	}
	l.values.Reset()
	return l.decode(l.values, page.Data(), int(page.NumValues()-page.NumNulls()))
}

// definition returns the level of the next entry, or -1 after a failure.
func (l *leaf) definition() int {
	switch {
	case !l.more():
		l.fail(errShort)
		return -1
	case l.present == 0:
		return 0
	}
	return int(l.definitions[l.at])
}

func (l *leaf) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

const mostBytes = 1 << 30 // well within a vector's offsets

// take appends the next entries of the page, which all have values.
func (l *leaf) take(v *record.Vector, n int) {
	if l.dictionary != nil {
		v.AppendRows(l.values, l.indexes[l.taken:l.taken+n])
	} else {
		v.AppendRange(l.values, l.taken, l.taken+n)
	}
	l.at, l.taken = l.at+n, l.taken+n
	if len(v.Data) > mostBytes {
		l.fail(errors.New("1,024 of its rows hold more than 1 GiB"))
	}
}

// readCodes makes v a dictionary-encoded vector, if the next rows are all in one dictionary-encoded page and none is null.
func (l *leaf) readCodes(v *record.Vector, rows int) bool {
	if !l.more() || l.dictionary == nil || rows > l.entries-l.at || rows*len(l.values.Data) > mostBytes {
		return false
	} else if l.present > 0 && bytes.IndexByte(l.definitions[l.at:l.at+rows], 0) >= 0 {
		return false
	}
	v.Words, v.Codes, l.lent = l.values, l.indexes[l.taken:l.taken+rows], true
	l.at, l.taken = l.at+rows, l.taken+rows
	return true
}

// readRows reads a column that is not nested, in runs between its nulls.
func (l *leaf) readRows(v *record.Vector, rows int) {
	for rows > 0 && l.definition() >= 0 {
		run := min(rows, l.entries-l.at)
		if l.present > 0 {
			if null := bytes.IndexByte(l.definitions[l.at:l.at+run], 0); null >= 0 {
				run = null
			}
		}
		if run > 0 {
			l.take(v, run)
			rows -= run
		} else {
			v.AppendNull()
			l.at, rows = l.at+1, rows-1
		}
	}
}
