package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
)

// Options holds a table's OPTIONS by lower-case name, with variables filled in.
// A value may be a secret.
type Options map[string]string

// OptionError is a missing or wrong option. SQL points at it in the statement.
type OptionError struct {
	Name    string
	Problem string // completes "option 'name' …"
}

func (e *OptionError) Error() string { return fmt.Sprintf("option '%s' %s", e.Name, e.Problem) }

// Required returns an option that must be given and not be empty.
func (o Options) Required(name string) (string, error) {
	if o[name] == "" {
		return "", &OptionError{name, "is required"}
	}
	return o[name], nil
}

// OneOf returns an option that is one of choices, the first of which is its default.
func (o Options) OneOf(name string, choices ...string) (string, error) {
	value, given := o[name]
	if !given {
		return choices[0], nil
	}
	if lower := strings.ToLower(value); slices.Contains(choices, lower) {
		return lower, nil
	}
	return "", &OptionError{name, fmt.Sprintf("must be one of %s, not %q", strings.Join(choices, ", "), value)}
}

// Bool returns an option that is 'true' or 'false', and false by default.
func (o Options) Bool(name string) (bool, error) {
	value, err := o.OneOf(name, "false", "true")
	return value == "true", err
}

// TimeOptions are those of [Options.Notation] that say how dates and times are spelt.
var TimeOptions = []string{"epoch", "dates", "dateformat", "timestampformat", "timestampntzformat", "timezone"}

// Notation reads the options decimal and thousands, and the [TimeOptions].
func (o Options) Notation() (n record.Notation, err error) {
	choose := func(name string, choices ...string) int {
		value, wrong := o.OneOf(name, choices...)
		err = cmp.Or(err, wrong)
		return max(0, slices.Index(choices, value))
	}
	n.Epoch = record.EpochUnit(choose("epoch", "auto", "seconds", "millis", "micros", "nanos"))
	n.Dates = record.DateOrder(choose("dates", "ymd", "dmy", "mdy"))
	n.DecimalComma = choose("decimal", ".", ",") == 1
	n.Thousands = "\x00.,' "[choose("thousands", "none", ".", ",", "'", " ")]
	if err == nil && (n.Thousands == ',' && n.DecimalComma || n.Thousands == '.' && !n.DecimalComma) {
		err = fmt.Errorf("the options thousands and decimal cannot both be '%c'; decimal is '.' unless it is set", n.Thousands)
	}
	times := record.TimeFormats{
		Date:         parsed(o, "dateformat", calendar.CompileForParsing, &err),
		Timestamp:    parsed(o, "timestampformat", calendar.CompileForParsing, &err),
		TimestampNTZ: parsed(o, "timestampntzformat", calendar.CompileForParsing, &err),
		Zone:         parsed(o, "timezone", calendar.LoadZone, &err),
	}
	if times != (record.TimeFormats{}) {
		n.Times = &times
	}
	return n, err
}

// parsed parses an option, and returns nil if it is absent. It stores a failure in first, unless that has an error already.
func parsed[T any](o Options, name string, parse func(string) (*T, error), first *error) *T {
	text, given := o[name]
	if !given {
		return nil
	}
	value, err := parse(text)
	if err != nil && *first == nil {
		*first = &OptionError{name, "is wrong: " + err.Error()}
	}
	return value
}
