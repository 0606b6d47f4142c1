// Package files reads JSON and CSV files, as a table or a stream, and writes JSON
// files exactly once.
package files

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/csv"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
)

// JSON is USING json.
var JSON = table.Connector{
	Name:    "json",
	Options: []string{"path", "ordered", "encoding", "epoch", "dates", "roll_size", "roll_age"},
	Source: func(spec table.Spec) (stream.Source, error) {
		o := options{Spec: spec}
		return JSONSource(o.source()), o.err
	},
	Sink: func(spec table.Spec) (stream.Sink, error) {
		o := options{Spec: spec}
		return JSONSink(SinkConfig{Path: o.path(), RollBytes: o.size("roll_size"), RollAge: o.duration("roll_age")}), o.err
	},
}

// CSV is USING csv.
var CSV = table.Connector{
	Name:    "csv",
	Options: []string{"path", "ordered", "encoding", "epoch", "dates", "decimal", "header", "sep", "delimiter", "nullvalue"},
	Source: func(spec table.Spec) (stream.Source, error) {
		o := options{Spec: spec}
		config := o.source()
		config.Header = csv.Header(o.choice("header", "auto", "true", "false"))
		config.Separator, config.Null = o.separator(), spec.Options["nullvalue"]
		return CSVSource(config), o.err
	},
}

// options reads a table's options and keeps the first error.
type options struct {
	table.Spec
	err error
}

func (o *options) note(err error) {
	if o.err == nil {
		o.err = err
	}
}

func (o *options) wrong(name, problem string) {
	o.note(&table.OptionError{Name: name, Problem: problem + ", not " + strconv.Quote(o.Options[name])})
}

func (o *options) source() SourceConfig {
	notation, err := record.NotationOf(o.Options.OneOf)
	o.note(err)
	config := SourceConfig{
		Path: o.path(), Columns: o.Columns, Ordered: o.choice("ordered", "false", "true") == 1, Encoding: o.Options["encoding"],
		Notation: notation,
	}
	if _, err := htmlindex.Get(config.Encoding); err != nil && config.Encoding != "" {
		o.wrong("encoding", "must be a character set such as 'windows-1252'")
	}
	return config
}

func (o *options) path() string {
	path, err := o.Options.Required("path")
	o.note(err)
	if strings.Contains(path, "://") {
		o.note(&table.OptionError{Name: "path", Problem: "must be a local path, not a URL"})
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(o.Dir, path)
}

// choice returns the position of an option's value among choices, the first of which is its default.
func (o *options) choice(name string, choices ...string) int {
	value, err := o.Options.OneOf(name, choices...)
	o.note(err)
	return max(0, slices.Index(choices, value))
}

func (o *options) separator() byte {
	for _, name := range []string{"sep", "delimiter"} {
		value, given := o.Options[name]
		switch {
		case !given:
		case value == `\t`:
			return '\t'
		case len(value) == 1 && !strings.ContainsAny(value, "\"\r\n\x00"):
			return value[0]
		default:
			o.wrong(name, "must be one ASCII character other than a quote")
		}
	}
	return 0
}

func (o *options) duration(name string) time.Duration {
	value, given := o.Options[name]
	d, err := time.ParseDuration(value)
	if given && (err != nil || d <= 0) {
		o.wrong(name, "must be a duration such as '30s' or '5m'")
	}
	return d
}

func (o *options) size(name string) int64 {
	value, given := o.Options[name]
	digits := strings.TrimRight(strings.ToLower(value), "kmgib ")
	shift, known := map[string]int{"": 0, "kb": 10, "kib": 10, "mb": 20, "mib": 20, "gb": 30, "gib": 30}[strings.TrimSpace(strings.ToLower(value)[len(digits):])]
	n, err := strconv.ParseInt(digits, 10, 32)
	if given && (err != nil || !known || n <= 0) {
		o.wrong(name, "must be a size such as '64MB'")
	}
	return n << shift
}
