package function

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

var csvOptions = strings.Fields("sep delimiter quote escape nullValue ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace " +
	"quoteAll dateFormat timestampFormat timestampNTZFormat mode columnNameOfCorruptRecord")

// csvDialect is how Spark's functions read and write one line. Unlike the CSV of tables, it escapes a quote with a backslash.
type csvDialect struct {
	separator, null              []byte
	quote, escape                byte
	trimStart, trimEnd, quoteAll bool
}

func (o options) csvDialect(writing bool) (csvDialect, error) {
	separator := strings.ReplaceAll(o.text("sep", o.text("delimiter", ",")), `\t`, "\t")
	quote, escape := cmp.Or(o.text("quote", `"`), "\x00"), cmp.Or(o.text("escape", `\`), "\x00")
	if separator == "" || len(quote) > 1 || len(escape) > 1 {
		return csvDialect{}, errors.New("the separator cannot be empty, and the quote and the escape are one ASCII character each")
	}
	return csvDialect{
		[]byte(separator), []byte(o.text("nullValue", "")), quote[0], escape[0],
		o.flag("ignoreLeadingWhiteSpace", writing), o.flag("ignoreTrailingWhiteSpace", writing), o.flag("quoteAll", false),
	}, nil
}

func (d csvDialect) trim(field []byte) []byte {
	if d.trimStart {
		field = bytes.TrimLeft(field, " \t\r\n")
	}
	if d.trimEnd {
		field = bytes.TrimRight(field, " \t\r\n")
	}
	return field
}

// fields gives the fields of a line. Each is valid only until the next, since a quoted field is
// unescaped into the buffer. An empty field without quotes is given as the text for null.
func (d csvDialect) fields(line []byte, buffer *[]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := true; more; {
			field, rest, quoted := d.unquote((*buffer)[:0], d.trim(line))
			if quoted {
				*buffer = field
				line, more = bytes.CutPrefix(rest, d.separator)
			} else {
				field, line, more = bytes.Cut(line, d.separator)
				field = d.trim(field)
				if len(field) == 0 {
					field = d.null
				}
			}
			if !yield(field) {
				return
			}
		}
	}
}

// unquote reads the field at the start of a line if it is all in quotes.
func (d csvDialect) unquote(dst, line []byte) (field, rest []byte, ok bool) {
	if len(line) == 0 || line[0] != d.quote {
		return nil, nil, false
	}
	for i := 1; i < len(line); i++ {
		switch c := line[i]; {
		case c == d.escape && i+1 < len(line) && (line[i+1] == d.quote || line[i+1] == d.escape):
			i++
		case c == d.quote:
			rest = bytes.TrimLeft(line[i+1:], " ")
			if bytes.HasPrefix(line[i+1:], d.separator) {
				rest = line[i+1:]
			}
			return dst, rest, len(rest) == 0 || bytes.HasPrefix(rest, d.separator)
		}
		dst = append(dst, line[i])
	}
	return dst, nil, true
}

// appendField is a cast that takes no space around an integer, and only true or false for a boolean.
func appendField(out *record.Vector, field []byte) error {
	switch {
	case isInteger(out.Type) && len(trimSpaces(field)) < len(field),
		out.Type.Kind == record.Boolean && !bytes.EqualFold(field, []byte("true")) && !bytes.EqualFold(field, []byte("false")):
		return fmt.Errorf("%.64q is not a valid %s", field, out.Type)
	}
	return textParser(out.Type)(out, field)
}

func bindFromCSV(c *expr.Call) (err error) {
	c.T, err = schemaArg(c)
	if err != nil {
		return err
	}
	if c.T.Kind != record.Struct || holds(c.T, func(t record.Type) bool { return isNested(t) && !t.Equal(c.T) }) {
		return errors.New("from_csv takes a list of columns, none of them an array, map or struct")
	}
	o, err := optionsOf(c, 2, csvOptions...)
	if err != nil {
		return err
	}
	d, err := o.csvDialect(false)
	corrupt := o.corruptField(c.T)
	return cmp.Or(err, o.bindReader(c, func(f *expr.Frame, out *record.Vector, bad func(int, error)) {
		for row := range f.N {
			if err := d.read(out, f.Args[0].Bytes(row), corrupt, expr.State[[]byte](f)); err != nil {
				bad(row, err)
			}
		}
	}))
}

var errFieldCount = errors.New("the line does not have one field for each column")

// read appends a struct, with null for each field that is missing or not valid.
func (d csvDialect) read(out *record.Vector, line []byte, corrupt int, buffer *[]byte) (err error) {
	k, row := 0, out.Len()
	for field := range d.fields(line, buffer) {
		k += int(bit(k == corrupt))
		if k < len(out.Children) && !bytes.Equal(field, d.null) {
			err = cmp.Or(err, appendField(out.Children[k], field))
		}
		k++
	}
	if k+int(bit(k == corrupt)) != len(out.Children) {
		err = cmp.Or(err, errFieldCount)
	}
	if err != nil && corrupt >= 0 {
		out.Children[corrupt].AppendBytes(line)
	}
	for _, column := range out.Children {
		appendNulls(column, row+1-column.Len())
	}
	out.EndStructs(1)
	return err
}

func bindToCSV(c *expr.Call) error {
	o, err := optionsOf(c, 1, csvOptions...)
	if err != nil {
		return err
	}
	d, err := o.csvDialect(true)
	return cmp.Or(err, o.bindWriter(c, nil, func(record.Type) valueWriter {
		var field []byte
		return func(dst []byte, v *record.Vector, row int) []byte {
			for k, column := range v.Children {
				if k > 0 {
					dst = append(dst, d.separator...)
				}
				switch {
				case column.IsNull(row) && !d.quoteAll:
					dst = append(dst, d.null...)
					continue
				case column.IsNull(row):
					field = append(field[:0], d.null...)
				case column.Type.Kind == record.Timestamp:
					field = appendMillis(field[:0], column, row)
				default:
					field = record.AppendShown(field[:0], column, row)
				}
				dst = d.appendQuoted(dst, d.trim(field))
			}
			return dst
		}
	}))
}

func (d csvDialect) appendQuoted(dst, field []byte) []byte {
	if !d.quoteAll && len(field) > 0 && !bytes.Contains(field, d.separator) && !bytes.ContainsAny(field, "\r\n") && bytes.IndexByte(field, d.quote) < 0 {
		return append(dst, field...)
	}
	dst = append(dst, d.quote)
	for _, c := range field {
		if c == d.quote || c == d.escape {
			dst = append(dst, d.escape)
		}
		dst = append(dst, c)
	}
	return append(dst, d.quote)
}

func inferCSV(line []byte, o options) (record.Type, error) {
	d, err := o.csvDialect(false)
	if err != nil {
		return record.Type{}, err
	}
	var columns record.Schema
	for field := range d.fields(line, new([]byte)) {
		t := text
		if !bytes.Equal(field, d.null) {
			t = o.typeOfField(field)
		}
		columns = append(columns, record.Field{Name: "_c" + strconv.Itoa(len(columns)), Type: t})
	}
	return record.StructOf(columns), nil
}

func (o options) typeOfField(field []byte) record.Type {
	digits := len(bytes.TrimLeft(field, "+-"))
	candidates := []record.Type{{Kind: record.Int}, bigint, double, {Kind: record.Date}, timestamp, boolean}
	if digits > 18 && digits <= 38 && len(bytes.Trim(field[len(field)-digits:], "0123456789")) == 0 {
		candidates = []record.Type{bigint, record.DecimalOf(digits, 0)}
	}
	for _, t := range candidates {
		fits := appendField(record.NewVector(t), field) == nil && (t.Kind != record.Date || len(field) == len("2000-01-01"))
		if pattern := o.pattern(t); pattern != "" {
			parsed, err := Apply("to_timestamp", expr.Text(string(field)), expr.Text(pattern))
			if err == nil {
				_, err = expr.Constant(parsed)
			}
			fits = err == nil
		}
		if fits && len(field) > 0 {
			return t
		}
	}
	return text
}
