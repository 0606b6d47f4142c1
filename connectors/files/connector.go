// Package files reads JSON, CSV, Parquet, Avro and text files, as a table or a stream, and
// writes all but Avro exactly once, on a local or shared disk or on S3.
package files

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// The connectors that USING can name.
var (
	JSON = connectorOf(jsonFiles, JSONSource, "encoding", "charset", "multiline", "decimal_handling", "without_key")
	CSV  = connectorOf(csvFiles, CSVSource,
		append(csvReadingOptions, "encoding", "charset", "multiline", "inferschema", "header", "sep", "delimiter")...)
	Parquet = connectorOf(parquetFiles, ParquetSource, "compression", "mergeschema")
	Avro    = connectorOf(avroFiles, AvroSource)
	Text    = connectorOf(textFiles, TextSource, "encoding", "charset")
)

var csvReadingOptions = []string{
	"decimal", "thousands", "nullvalue", "quote", "escape", "comment", "ignoreleadingwhitespace", "ignoretrailingwhitespace",
	"optional_columns",
}

// kind is a format of files, by its name in USING.
type kind string

const (
	jsonFiles    kind = "json"
	csvFiles     kind = "csv"
	parquetFiles kind = "parquet"
	avroFiles    kind = "avro"
	textFiles    kind = "text"
)

func connectorOf(k kind, newSource func(SourceConfig) connector.Source, options ...string) table.Connector {
	c := table.Connector{
		Name: string(k),
		Options: slices.Concat(options, option.S3Names, table.TimeOptions, []string{
			"path", "envelope", "out_of_order", "ordered", "touched", "renamed", "on_data_loss", "list_interval",
			"file_name_column", "pathglobfilter", "recursivefilelookup", "partition_by", "roll_size", "roll_age",
		}),
		Source: func(spec table.Spec) (connector.Source, error) {
			config, err := sourceConfig(spec)
			return newSource(config), cmp.Or(k.checkEnvelope(spec), err)
		},
		Sink: func(spec table.Spec) (connector.Sink, error) {
			config, err := sinkConfig(spec)
			if err == nil {
				_, err = config.layoutOf(k, spec.Columns)
			}
			return newSink(k, config), cmp.Or(k.checkEnvelope(spec), err)
		},
	}
	if k == avroFiles {
		c.Sink = nil
	}
	sampled := c
	c.Infer = func(ctx context.Context, spec table.Spec) (record.Schema, error) {
		return inferColumns(ctx, sampled, spec)
	}
	return c
}

func (k kind) checkEnvelope(spec table.Spec) error {
	_, given := spec.Options["envelope"]
	if given && k != jsonFiles {
		return option.Errorf("envelope", "needs files of JSON; write USING json")
	}
	return nil
}

func sourceConfig(spec table.Spec) (SourceConfig, error) {
	o := &option.Reader{Spec: spec}
	c := SourceConfig{
		Columns: o.Columns, Ordered: o.Bool("ordered"), IgnoreTouched: o.OneOf("touched", "fail", "ignore") == "ignore",
		Glob: o.Options["pathglobfilter"], Encoding: cmp.Or(o.Options["encoding"], o.Options["charset"]), Notation: o.Notation(),
		ContinueOnDataLoss: o.ContinuesOnDataLoss(),
		inferred:           spec.Inferred, changes: changes.TableOf(o), anyOrder: o.OneOf("out_of_order", "fail", "apply") == "apply",
	}
	c.ListInterval, c.Renamed = o.Duration("list_interval"), Renamed(o.Choice("renamed", "fail", "skip", "read"))
	c.Path, c.S3 = location(o)
	c.confinement = spec.Confinement
	if _, err := htmlindex.Get(c.Encoding); err != nil && c.Encoding != "" {
		o.Note(option.Errorf("encoding", "must be a character set such as 'windows-1252', not %q", c.Encoding))
	}
	if _, err := path.Match(c.Glob, ""); err != nil || strings.ContainsAny(c.Glob, "{/") {
		o.Wrong("pathglobfilter", "a pattern for the name of a file, with *, ? and [], such as '*.json'")
	}
	// These options of Spark's are accepted, but streamd always behaves that way. They are read only to check their values.
	o.Bool("multiline")
	o.Bool("mergeschema")
	o.OneOf("recursivefilelookup", "true")
	o.Bool("inferschema")
	c.FileNameColumn = o.Options["file_name_column"]
	if i := o.Columns.Index(c.FileNameColumn); c.FileNameColumn != "" && len(o.Columns) > 0 && (i < 0 || o.Columns[i].Type.Kind != record.String) {
		o.Wrong("file_name_column", "the name of one of the table's STRING columns")
	}
	if c.FileNameColumn != "" && c.changes.Envelope && len(c.changes.Key) == 0 {
		o.Note(option.Errorf("file_name_column", "needs a PRIMARY KEY if the table has an envelope, "+
			"since an update in one file could not find the row that another file added"))
	}
	c.readCSVOptions(o)
	return c, o.Err
}

func (c *SourceConfig) readCSVOptions(o *option.Reader) {
	c.Header, c.Separator, c.Null = csv.Header(o.Choice("header", "auto", "true", "false")), o.Separator(), o.Options["nullvalue"]
	c.OptionalColumns = o.List("optional_columns")
	c.KeepLeadingSpace = o.OneOf("ignoreleadingwhitespace", "true", "false") == "false"
	c.KeepTrailingSpace = o.OneOf("ignoretrailingwhitespace", "true", "false") == "false"
	character := func(name string) byte {
		value := cmp.Or(o.Options[name], "\x00")
		if len(value) > 1 || value[0] >= utf8.RuneSelf || strings.ContainsAny(value, " \r\n") || value[0] == cmp.Or(c.Separator, ',') {
			o.Wrong(name, "one ASCII character other than a space or the separator, or empty for none")
		}
		return value[0]
	}
	_, quoteGiven := o.Options["quote"]
	c.Quote, c.Escape, c.Comment = character("quote"), character("escape"), character("comment")
	c.NoQuotes = quoteGiven && c.Quote == 0
}

func sinkConfig(spec table.Spec) (SinkConfig, error) {
	o := &option.Reader{Spec: spec}
	c := SinkConfig{
		RollBytes: o.Size("roll_size"), RollAge: o.Duration("roll_age"), PartitionBy: o.List("partition_by"),
		NoHeader: o.OneOf("header", "auto", "true", "false") == "false", Compression: o.OneOf("compression", parquet.Codecs...),
	}
	c.Path, c.S3 = location(o)
	c.confinement = spec.Confinement
	o.OnlyForReading(csvReadingOptions...)
	o.OnlyForReading("encoding", "charset", "decimal_handling", "without_key", "out_of_order", "renamed", "file_name_column",
		"dateformat", "timestampformat", "timestampntzformat", "timezone")
	if changes.HasEnvelope(o) && c.PartitionBy != nil {
		o.Note(option.Errorf("partition_by", "cannot go with an envelope, since folders would lose the order of a row's changes"))
	}
	return c, o.Err
}

func location(o *option.Reader) (string, S3Config) {
	_, err := o.Options.Required("path")
	o.Note(err)
	path, s3 := o.Path("path"), o.S3()
	if _, err := storage.OpenTree(path, s3); err != nil {
		o.Note(option.Errorf("path", "cannot be used: %v", err))
	}
	return path, s3
}

func checkText(columns record.Schema) error {
	if err := plain.Check(columns); err != nil {
		return fmt.Errorf("a table of text %w", err)
	}
	return nil
}
