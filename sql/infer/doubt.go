package infer

import (
	"cmp"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// doubt gathers the signs that a column which is inferred as STRING was meant to hold numbers or times.
// As text, those would sort and compare wrongly.
type doubt struct {
	values, alike int
	example, fix  string // the first value that is not of that type
}

const listColumns = "list the columns"

// nearMisses match numbers and times as people write them. Each has the advice that lets a table read that form.
var nearMisses = []struct {
	form *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`^\d\d?[./-]\d\d?[./-]\d{4}($|[ T])`), "set the option dates to 'dmy' or 'mdy'"},
	{
		regexp.MustCompile(`(?i)^(\d\d?/\d\d?/\d\d\b|(\w{3},? )?(\d\d?[ /-]` + month + `|` + month + ` \d\d?,?)[ /-]\d\d)`),
		"give its pattern in the option dateFormat or timestampFormat",
	},
	{regexp.MustCompile(`^-?\d+,(\d\d?|\d{4,})$`), "set the option decimal to ','"},
	{
		regexp.MustCompile(`^\(?[-−]?\p{Sc}?[-−]?\p{Nd}+([,.'\p{Zs}]\p{Nd}{3})*([.,．]\p{Nd}+)?\p{Zs}?[%\p{Sc}]?-?\)?$`),
		"write numbers with just digits, a minus in front and a point",
	},
	{regexp.MustCompile(`(?i)^(#?n/?a|null|none|nan|\\N|-)$`), "name it in the option nullValue"},
}

const month = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`

// Postcodes and telephone numbers are text with good reason.
var code = regexp.MustCompile(`^\+?\d+$`)

// enoughValues is how many values decide whether a column is mostly text.
const enoughValues = 1000

// addTyped notes a value that is a number, a time or a boolean.
func (d *doubt) addTyped() {
	if d.example == "" || !d.isSettled() {
		d.values, d.alike = d.values+1, d.alike+1
	}
}

// addText notes any other value.
func (d *doubt) addText(text []byte) {
	d.values++
	if code.Match(text) {
		return
	}
	fix := listColumns
	for _, miss := range nearMisses {
		if miss.form.Match(text) {
			d.alike, fix = d.alike+1, miss.fix
			break
		}
	}
	if d.example == "" {
		d.example, d.fix = string(text), fix
	}
}

// isSettled reports whether more values of a STRING would tell nothing new.
func (d *doubt) isSettled() bool { return d.values >= enoughValues }

func (d *doubt) warn(table, column string) {
	if d.example != "" && 2*d.alike > d.values {
		slog.Warn(fmt.Sprintf("%s: the column %q is inferred as STRING because of values such as %.40q; if it holds numbers or times, %s",
			table, column, d.example, d.fix))
	}
}

// addString notes a JSON string. A whole number in quotes is usually an id, and so is rightly text, but a fraction in quotes is usually an amount.
func (d *doubt) addString(token jsontext.Token) {
	if d.isSettled() && d.example != "" {
		return
	}
	text := token.String()
	d.values++
	if text == "" || code.MatchString(text) {
		return
	}
	if number.MatchString(text) {
		d.alike++
	}
	d.example, d.fix = cmp.Or(d.example, text), listColumns
}
