package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// Replication sends each value in its type's text form, and leaves out generated columns. A stream must give the same text as a
// batch query, which selects the expression from [spelling]. For common types, a small edit of the text is enough. For other types
// and for generated columns, the server evaluates that same expression.

// converter turns one table's replicated values into the cells of a block.
type converter struct {
	// sent names the needed columns of a replicated row. First comes one name for each field, which is "" for a generated field. Then
	// come the inputs of the generated fields.
	sent []string
	// edits has, for each column in sent, the function that converts its text, or nil if the text needs no edit.
	edits       []textEdit
	evaluations []evaluation
	enums       []int // the replicated fields whose type is an enum
	fields      int
}

type textEdit func(dst, text []byte) []byte

// An evaluation has the server compute one field from some cells of each row.
type evaluation struct {
	field     int
	inputs    []int
	statement string // takes the number of rows, and then an array for each input
}

func newConverter(t followedTable) *converter {
	c := &converter{sent: namesOf(t.read), edits: make([]textEdit, len(t.read)), fields: len(t.read)}
	for i, col := range t.read {
		a, as := t.attributes[col.name], t.fields[i].Type
		edit, isSimple := editOf(col, as)
		if a.enum && a.expression == "" {
			c.enums = append(c.enums, i)
		}
		switch {
		case a.expression != "":
			e := evaluation{field: i, statement: t.evaluationOf(i, a.inputs, "("+a.expression+")::"+col.typeName)}
			for _, input := range a.inputs {
				e.inputs, c.sent, c.edits = append(e.inputs, len(c.sent)), append(c.sent, input), append(c.edits, nil)
			}
			c.sent[i], c.evaluations = "", append(c.evaluations, e)
		case isSimple:
			c.edits[i] = edit
		default:
			c.evaluations = append(c.evaluations, evaluation{i, []int{i}, t.evaluationOf(i, []string{col.name}, quote(col.name))})
		}
	}
	return c
}

// editOf returns the edit that converts a column to the type t. If isSimple is false, only the server can convert the column.
func editOf(c column, t record.Type) (_ textEdit, isSimple bool) {
	switch {
	case isNested(t) && (c.typeName == "json" || c.typeName == "jsonb"):
		return func(dst, text []byte) []byte { return append(append(append(dst, `{"v":`...), text...), '}') }, true
	case t.Kind == record.Binary && c.typeName == "bytea":
		return func(dst, text []byte) []byte {
			data, _ := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`))) // every connection sets bytea_output to hex
			return base64.StdEncoding.AppendEncode(dst, data)
		}, true
	case spelling(c, t) == quote(c.name):
		return nil, true
	case strings.HasSuffix(c.typeName, "[]"):
		return nil, false
	case t.Kind == record.String && c.isPadded():
		return func(dst, text []byte) []byte { return append(dst, bytes.TrimRight(text, " ")...) }, true
	case c.isTime(t) && c.typeName == "date":
		return replacing("-infinity", firstDay, "infinity", lastDay), true
	case c.isTime(t):
		return replacing("-infinity", firstDay, "infinity", lastInstant), true
	}
	return nil, false
}

// replacing returns an edit that replaces whole texts. Its arguments are pairs of a text and its replacement.
func replacing(pairs ...string) textEdit {
	return func(dst, text []byte) []byte {
		for i := 0; i < len(pairs); i += 2 {
			if string(text) == pairs[i] {
				return append(dst, pairs[i+1]...)
			}
		}
		return append(dst, text...)
	}
}

// evaluationOf returns the statement that computes a field's text from an expression over the input columns.
func (t followedTable) evaluationOf(field int, inputs []string, expression string) string {
	// The first array only counts the rows, since a generated column may have no inputs.
	arrays, names, typed := []string{"generate_series(1, $1::int)"}, []string{`"$row"`}, []string{`"$row"`}
	for i, name := range inputs {
		a, typeName := t.attributes[name], t.column(name).typeName
		arrays, names = append(arrays, fmt.Sprintf("unnest($%d::text[])", i+2)), append(names, quote(name))
		typed = append(typed, fmt.Sprintf("%s::%s%s AS %[1]s", quote(name), typeName, a.collation))
	}
	return fmt.Sprintf(`SELECT %s FROM (SELECT "$row", %s AS %s FROM (SELECT %s FROM ROWS FROM (%s) AS texts (%s)) AS typed) AS computed ORDER BY "$row"`,
		spelling(t.read[field], t.fields[field].Type), expression, quote(t.read[field].name),
		strings.Join(typed, ", "), strings.Join(arrays, ", "), strings.Join(names, ", "))
}

// evaluate runs the evaluations over some records. Their rows have all the columns in sent, and the result's rows have only the fields.
func (c *converter) evaluate(s session, records []byte) ([]byte, error) {
	var heads []recordHead
	var cells []cell
	room := make([]cell, 2*len(c.sent))
	for rest := records; len(rest) > 0; {
		head, taken, after, err := takeRecord(room, rest)
		if err != nil {
			return nil, err
		}
		heads, cells, rest = append(heads, head), append(cells, taken...), after
	}
	rows := slices.Collect(slices.Chunk(cells, len(c.sent)))
	for _, e := range c.evaluations {
		err := e.run(s, slices.DeleteFunc(slices.Clone(rows), func(row []cell) bool { return row[e.field].text == nil }))
		if err != nil {
			return nil, err
		}
	}
	evaluated := make([]byte, 0, len(records))
	for _, head := range heads {
		evaluated = head.append(evaluated)
		for _, row := range rows[:rowsIn(head.kind)] {
			for _, value := range row[:c.fields] {
				evaluated = value.append(evaluated)
			}
		}
		rows = rows[rowsIn(head.kind):]
	}
	return evaluated, nil
}

// run sets the field of each row to the value that the server computes.
func (e evaluation) run(s session, rows [][]cell) error {
	if len(rows) == 0 {
		return nil
	}
	arguments := [][]byte{record.AppendInt(nil, int64(len(rows)))}
	for _, input := range e.inputs {
		array := []byte{'{'}
		for _, row := range rows {
			if row[input].text == nil {
				array = append(array, "NULL,"...)
			} else {
				array = append(arrayEscapes.append(append(array, '"'), row[input].text), `",`...)
			}
		}
		array[len(array)-1] = '}'
		arguments = append(arguments, array)
	}
	result := s.ExecParams(s.ctx, e.statement, arguments, nil, nil, nil)
	for i := 0; result.NextRow(); i++ {
		rows[i][e.field].text = bytes.Clone(result.Values()[0])
	}
	_, err := result.Close()
	return classify(err)
}
