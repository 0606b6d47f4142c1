package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

const byteOrderMark = "\ufeff"

// maxTitleRows is how many rows may stand above the header.
const maxTitleRows = 20

// Header says whether a file's columns have names.
type Header uint8

// The choices. Without a header, the fields are the table's columns in order.
const (
	DetectHeader Header = iota // it has one if a row near the top names a column
	HasHeader
	NoHeader
)

// Options says how to read a file. The zero value works most of it out.
type Options struct {
	Header Header
	Dialect
	Null     string // an unquoted field with this text is null, as an empty one is
	Notation record.Notation
	Messages bool // rows are as [NewMessageEncoder] writes them
	// Exact says that streamd wrote the file. A blank row is then a row of nulls, and a row that equals the header is data.
	Exact bool
	// Inferred is set if the columns were not declared. A file may then lack some of the columns, which are null. It is an
	// error if the file also has unknown columns, since the missing ones may have been renamed.
	Inferred *record.Inferred
	// Optional names the columns that a header may lack, which are then null.
	Optional []string
}

// Layout is how one file holds a table.
type Layout struct {
	Start int // where the data begins, after the header and all above it

	options     Options
	header      []byte
	positions   map[string]int // of each column among the fields, or absent
	extra       []extraField
	least, most int // fields in a record, not counting empty ones at the end
}

const absent = -1

// extraField is one that no inferred column holds.
type extraField struct {
	name     string
	position int
}

// Layout finds the table's columns, given the first whole records of a file.
func (o Options) Layout(head []byte, newline byte, table record.Schema) (*Layout, error) {
	framer := &Framer{o.Dialect, newline}
	top := topRows(head, framer)
	l := &Layout{options: o, positions: map[string]int{}, least: len(table), most: len(table)}
	if o.Header != NoHeader && len(top) > 0 {
		// When detecting a header, a single matching name below the first row is more likely a value than a header.
		h, named := bestRow(top, framer.candidates(), func(r row) int { return r.named(table) })
		if o.Header == HasHeader || named > 1 || named == 1 && h.end == top[0].end {
			return l, l.useHeader(h, table)
		}
		// With one column or one name, the score cannot tell a header below a title from a value.
		if named == 1 && o.Inferred != nil && slices.Equal(o.Heading(head, newline).Names, withPositions(h.names())) {
			return l, l.useHeader(h, table)
		}
	}
	l.options.Separator = framer.candidates()[0]
	if len(top) > 0 && len(table) > 1 {
		fitting, _ := bestRow(top, framer.candidates(), func(r row) int {
			return -max(len(table)-len(r.fields), used(r.fields)-len(table), 0)
		})
		l.options.Separator = fitting.separator
		if o.Header == DetectHeader && fitting.resembles(table) {
			return nil, fmt.Errorf("the row %.200q looks like a header, but names no column; give the columns its names, "+
				"or, if that row is data, set the option header to 'false'", fitting.line)
		}
	}
	for i, column := range table {
		l.positions[column.Name] = i
	}
	return l, nil
}

// Top returns the prefix of a file's head that [Options.Layout] looks at.
func (o Options) Top(head []byte, newline byte) []byte {
	top := topRows(head, &Framer{o.Dialect, newline})
	if len(top) == 0 {
		return head
	}
	return head[:top[len(top)-1].end]
}

// row is a record near the top of a file, split by a separator that may be the right one.
type row struct {
	dialect    *Dialect
	line       []byte
	start, end int
	separator  byte
	fields     []field
}

func topRows(head []byte, framer *Framer) (rows []row) {
	for at := 0; at < len(head) && len(rows) <= maxTitleRows; {
		from := at
		at += framer.Next(head[at:], true)
		if line := bytes.TrimRight(bytes.TrimPrefix(head[from:at], []byte(byteOrderMark)), "\r\n"); len(bytes.TrimSpace(line)) > 0 && !framer.isComment(line) {
			rows = append(rows, row{dialect: &framer.Dialect, line: line, start: from, end: at})
		}
	}
	return rows
}

// bestRow returns the first row and separator with the highest score.
func bestRow(rows []row, separators string, score func(row) int) (best row, highest int) {
	for _, r := range rows {
		for _, r.separator = range []byte(separators) {
			r.fields, _ = r.dialect.split(nil, r.line, r.separator)
			if s := score(r); best.line == nil || s > highest {
				best, highest = r, s
			}
		}
	}
	return best, highest
}

func (r row) names() []string {
	names := make([]string, len(r.fields))
	for i, f := range r.fields {
		names[i] = strings.TrimSpace(string(f.unguard(r.dialect.text(f, r.line, new([]byte)))))
	}
	return names
}

func (r row) named(table record.Schema) (n int) {
	names := r.names()
	for _, column := range table {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, column.Name) }) {
			n++
		}
	}
	return n
}

func (l *Layout) useHeader(h row, table record.Schema) error {
	l.Start, l.header, l.options.Separator = h.end, bytes.Clone(h.line), h.separator
	l.least, l.most = used(h.fields), len(h.fields)
	names := withPositions(h.names())
	in, renamed := l.options.Inferred, false
	for at, name := range names {
		if in != nil && in.Columns.Index(name) < 0 {
			l.extra, renamed = append(l.extra, extraField{name, at}), renamed || name != PositionalName(at)
		}
	}
	for _, column := range table {
		matches := func(name string) bool { return name == column.Name }
		if !slices.ContainsFunc(names, matches) {
			matches = func(name string) bool {
				return strings.EqualFold(name, column.Name) && !slices.Contains(table.Names(), name)
			}
		}
		at := slices.IndexFunc(names, matches)
		optional := slices.ContainsFunc(l.options.Optional, func(name string) bool { return strings.EqualFold(name, column.Name) })
		if at < 0 && !optional && (in == nil || renamed) {
			return l.missing(column.Name, h.names(), table)
		}
		if at >= 0 && slices.ContainsFunc(names[at+1:], matches) {
			return fmt.Errorf("the header has the column %q twice", column.Name)
		}
		l.positions[column.Name] = at
	}
	return nil
}

func (l *Layout) missing(column string, names []string, table record.Schema) error {
	message := fmt.Sprintf("the header %.200q has no column %q", l.header, column)
	message += suggest.Hint(column, slices.DeleteFunc(names, func(name string) bool { return table.Index(name) >= 0 }))
	if l.options.Header == DetectHeader {
		message += " (if that row is data, set the option header to 'false')"
	}
	return errors.New(message + "; correct the file, or list the column in the option optional_columns to read it as null")
}

// Blank reports whether a record holds no data: it is a comment, has only separators and space,
// or repeats the header, as in files that were joined.
func (l *Layout) Blank(line []byte) bool {
	if l.options.isComment(line) {
		return true
	}
	if l.options.Exact && (len(line) > 0 || l.most == 1) {
		return false
	}
	for _, c := range line {
		if c != l.options.Separator && c != ' ' && (c < '\t' || c > '\r') {
			return bytes.Equal(line, l.header)
		}
	}
	return true
}
