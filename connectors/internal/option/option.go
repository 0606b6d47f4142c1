// Package option reads a table's options, and keeps the first error for the end.
package option

import (
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// Errorf returns the error of a wrong option. The text completes "option 'name' …".
func Errorf(name, format string, args ...any) error {
	return &table.OptionError{Name: name, Problem: fmt.Sprintf(format, args...)}
}

// Columns returns the indexes in schema of the columns that an option names.
func Columns(option string, names []string, schema record.Schema) ([]int, error) {
	columns := make([]int, len(names))
	for i, name := range names {
		columns[i] = schema.Index(name)
		if columns[i] < 0 {
			return nil, Errorf(option, "names %q, which is not a column of the output%s", name, suggest.Hint(name, schema.Names()))
		}
		if slices.Contains(columns[:i], columns[i]) {
			return nil, Errorf(option, "names %q twice", name)
		}
	}
	return columns, nil
}

// Reader reads a table's options, and keeps the first error in Err. Its methods return the zero value for an absent option.
type Reader struct {
	table.Spec
	Err error
}

// Note keeps an error, unless there was one before.
func (r *Reader) Note(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

// Wrong records the error that an option must be something else. The error quotes the value, so do not use Wrong for a secret.
func (r *Reader) Wrong(name, must string) {
	r.Note(Errorf(name, "must be %s, not %q", must, r.Options[name]))
}

// OneOf is table.Options.OneOf.
func (r *Reader) OneOf(name string, choices ...string) string {
	value, err := r.Options.OneOf(name, choices...)
	r.Note(err)
	return value
}

// Choice returns the position of an option's value among choices, the first of which is its default.
func (r *Reader) Choice(name string, choices ...string) int {
	return max(0, slices.Index(choices, r.OneOf(name, choices...)))
}

// Bool reads 'true' or 'false'.
func (r *Reader) Bool(name string) bool { return r.Choice(name, "false", "true") == 1 }

// ContinuesOnDataLoss reads the option on_data_loss.
func (r *Reader) ContinuesOnDataLoss() bool { return r.Choice("on_data_loss", "fail", "continue") == 1 }

// List splits an option at its commas.
func (r *Reader) List(name string) (items []string) {
	for item := range strings.SplitSeq(r.Options[name], ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Path reads a path or an S3 URL. A relative path is resolved against the table's folder.
func (r *Reader) Path(name string) string {
	if r.Options[name] == "" {
		return ""
	}
	path := storage.Resolve(r.Dir, r.Options[name])
	if r.Allow != nil {
		if err := r.Allow(path); err != nil {
			r.Note(Errorf(name, "%v", err))
		}
	}
	return path
}

// S3Names lists the options that [Reader.S3] reads.
var S3Names = []string{"endpoint", "region", "access_key", "secret_key", "session_token"}

// S3 reads how to reach S3.
func (r *Reader) S3() storage.S3Config {
	c := storage.S3Config{
		Endpoint: r.Options["endpoint"], Region: r.Options["region"],
		AccessKey: r.Options["access_key"], SecretKey: r.Options["secret_key"], SessionToken: r.Options["session_token"],
	}
	if (c.AccessKey == "") != (c.SecretKey == "") {
		r.Note(Errorf("secret_key", "and access_key go together"))
	}
	return c
}

// Count reads a positive whole number.
func (r *Reader) Count(name string) int {
	value, given := r.Options[name]
	n, err := strconv.ParseInt(value, 10, 32)
	if given && (err != nil || n <= 0) {
		r.Wrong(name, "a whole number above 0")
	}
	return int(n)
}

// Duration reads a positive duration.
func (r *Reader) Duration(name string) time.Duration {
	value, given := r.Options[name]
	d, err := time.ParseDuration(value)
	if given && (err != nil || d <= 0) {
		r.Wrong(name, "a duration such as '30s' or '5m'")
	}
	return d
}

// Size reads a positive number of bytes.
func (r *Reader) Size(name string) int64 {
	value, given := r.Options[name]
	n, err := humanize.ParseBytes(value)
	if given && (err != nil || int64(n) <= 0) {
		r.Wrong(name, "a size such as '64MiB'")
	}
	return int64(n)
}

// Notation is table.Options.Notation.
func (r *Reader) Notation() record.Notation {
	notation, err := r.Options.Notation()
	r.Note(err)
	return notation
}

// Separator reads CSV's option sep, or delimiter.
func (r *Reader) Separator() byte {
	for _, name := range []string{"sep", "delimiter"} {
		value, given := r.Options[name]
		switch {
		case !given:
		case value == `\t`:
			return '\t'
		case len(value) == 1 && !strings.ContainsAny(value, "\"\r\n\x00"):
			return value[0]
		default:
			r.Wrong(name, "one ASCII character other than a quote")
		}
	}
	return 0
}

// OnlyForReading refuses, in a sink, a separator other than the comma and each of the named options.
func (r *Reader) OnlyForReading(names ...string) {
	if separator := r.Separator(); separator != 0 && separator != ',' {
		r.Note(Errorf("sep", "is only for reading: CSV is written with commas"))
	}
	for _, name := range names {
		if _, given := r.Options[name]; given {
			r.Note(Errorf(name, "is only for reading"))
		}
	}
}

// CheckURL fails unless an option is an HTTP or HTTPS URL. Its errors never quote the value, which may hold a secret.
func CheckURL(name, value string) error {
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return Errorf(name, "must be a URL that starts with http:// or https://, with any special characters in its login percent-encoded")
	}
	// In https://me:12/34@host the password's slash ends the host, so me:12 would be connected to, and printed.
	_, afterScheme, _ := strings.Cut(value, "://")
	afterHost := afterScheme[strings.IndexAny(afterScheme+"/", "/?#"):]
	plainDomain := u.User == nil && strings.Contains(u.Host, ".") && !strings.Contains(u.Host, ":")
	if strings.Contains(afterHost, "@") && !plainDomain {
		return Errorf(name, "has an @ after its host; write it as %%40 or, if it ends a login, write that login's / ? and # as %%2F, %%3F and %%23")
	}
	return nil
}

// Lines returns the lines of an option. It refuses a variable whose value would add a line, such as another HTTP header, unless the
// variable is the whole option.
func (r *Reader) Lines(name string) iter.Seq[string] {
	text := r.Options[name]
	for _, at := range r.Variables[name] {
		value := text[at.From:at.To]
		breaks := strings.Contains(value, "\n")
		onlyEndsLine := !strings.Contains(strings.TrimRight(value, "\r\n"), "\n") && (at.To == len(text) || text[at.To] == '\n')
		if breaks && !onlyEndsLine && value != text {
			r.Note(Errorf(name, "has a variable with a line break in its value"))
		}
	}
	return strings.Lines(text)
}
