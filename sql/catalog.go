package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/operators"
)

// catalog is the tables, views, functions and variables that have been declared, by lower-case name.
type catalog struct {
	Config
	entries   map[string]*entry
	functions map[string]*sqlFunction
	variables map[string]*expr.Literal

	// These let a table's columns be inferred when a statement first reads it.
	rc  *rdd.Context
	ctx context.Context
	// pipeline is the one being declared, if any.
	pipeline *stream.Pipeline
	// removed is called with each entry that is dropped or replaced.
	removed func(*entry)
}

// entry is a view, or else a table.
type entry struct {
	name     string
	view     syntax.Relation
	columns  []string // of the view, when it was declared
	table    *plan.Table
	declared *declared // nil if the table was registered from Go
	path     string    // if the table was declared by naming its files in a query
}

// declared is a CREATE TABLE whose connector and option names have been checked.
type declared struct {
	*syntax.CreateTable
	script    syntax.Script
	connector table.Connector
	spec      table.Spec
	mode      operators.Mode
	hasMode   bool // the user chose the mode
	lateness  time.Duration
	inferred  bool // its columns were inferred
	replaces  bool // groups may share a key of the sink
	ttl       time.Duration
	changes   map[bool]*plan.Changes // by whether it is read as a stream, once that is known
}

func newCatalog(rc *rdd.Context, cfg Config) *catalog {
	return &catalog{
		Config: cfg, entries: map[string]*entry{}, functions: map[string]*sqlFunction{}, variables: map[string]*expr.Literal{},
		rc: rc, ctx: context.Background(), removed: func(*entry) {},
	}
}

func errorAt(at syntax.Pos, format string, args ...any) error {
	return &syntax.Error{Pos: at, Err: fmt.Errorf(format, args...)}
}

// Names implements analyze.Catalog.
func (c *catalog) Names() (names []string) {
	for _, key := range slices.Sorted(maps.Keys(c.entries)) {
		names = append(names, c.entries[key].name)
	}
	return names
}

// Find implements analyze.Catalog.
func (c *catalog) Find(name string) (*plan.Table, syntax.Relation, error) {
	e, err := c.entryOrFiles(name)
	switch {
	case e == nil:
		return nil, nil, err
	case e.declared != nil && e.declared.connector.Source == nil:
		return nil, nil, fmt.Errorf("%s is a %s table, which can be written but not read", name, e.declared.connector.Name)
	case e.table != nil && e.table.Columns == nil:
		d := e.declared
		columns, err := c.infer(d)
		if err != nil {
			return nil, nil, err
		}
		e.table.Columns, d.spec.Columns, d.inferred = columns, columns, true
	}
	return e.table, e.view, nil
}

// named returns the entry with a name, or nil. The name may start with Spark's spark_catalog. or default. prefixes.
func (c *catalog) named(name string) *entry {
	key := strings.ToLower(name)
	inCatalog := strings.TrimPrefix(key, "spark_catalog.")
	return cmp.Or(c.entries[key], c.entries[inCatalog], c.entries[strings.TrimPrefix(inCatalog, "default.")])
}

// entryOrFiles is like named. If the name is a format and a path, as in parquet.`trips/`, it first declares a table for those files.
func (c *catalog) entryOrFiles(name string) (*entry, error) {
	format, path, _ := strings.Cut(name, ".")
	readsFiles := func(connector table.Connector) bool {
		return strings.EqualFold(connector.Name, format) && slices.Contains(connector.Options, "path")
	}
	switch e := c.named(name); {
	case e != nil && e.path != "" && e.path != path:
		return nil, fmt.Errorf("%s differs from %s only in letter case; declare it with CREATE TABLE", name, e.name)
	case e != nil || path == "" || !slices.ContainsFunc(c.Connectors, readsFiles):
		return e, nil
	}
	option := syntax.Option{Ident: syntax.Ident{Name: "path"}, Value: &syntax.Literal{Kind: record.String, Text: path}}
	s := &syntax.CreateTable{Create: syntax.Create{Ident: syntax.Ident{Name: name}}, Using: syntax.Ident{Name: format}, Options: []syntax.Option{option}}
	if err := c.createTable(s, syntax.Script{File: "FROM"}); err != nil {
		return nil, err
	}
	e := c.named(name)
	e.path = path
	return e, nil
}

func (c *catalog) entry(name syntax.Ident) (*entry, error) {
	if e := c.named(name.Name); e != nil {
		return e, nil
	}
	return nil, errorAt(name.Pos, "unknown table %q%s", name.Name, suggest.Hint(name.Name, c.Names()))
}

func (c *catalog) add(create syntax.Create, e *entry) error {
	switch key := strings.ToLower(create.Name); {
	case c.entries[key] == nil || create.Replace:
		c.remove(key)
		e.name, c.entries[key] = create.Name, e
	case !create.IfNotExists:
		return errorAt(create.Pos, "%s already exists; use CREATE OR REPLACE, or another name", create.Name)
	}
	return nil
}

func (c *catalog) remove(name string) {
	if e := c.entries[strings.ToLower(name)]; e != nil {
		delete(c.entries, strings.ToLower(name))
		c.removed(e)
	}
}

func (c *catalog) createView(s *syntax.CreateView) error {
	if e := c.entries[strings.ToLower(s.Name)]; s.MustExist && (e == nil || e.view == nil) {
		return errorAt(s.Pos, "there is no view %q to alter", s.Name)
	}
	n, err := analyze.Query(s.Query, c)
	if err != nil {
		return err
	}
	return c.add(s.Create, &entry{view: s.Query, columns: expr.Schema(n.Columns()).Names()})
}

// declare runs a statement that changes only the catalog, and reports whether it was one.
func (c *catalog) declare(statement syntax.Statement) (bool, error) {
	switch s := statement.(type) {
	case *syntax.CreateView:
		return true, c.createView(s)
	case *syntax.CreateFunction:
		return true, c.createFunction(s)
	case *syntax.DropFunction:
		return true, c.dropFunction(s)
	case *syntax.DropVariable:
		return true, c.dropVariable(s)
	case *syntax.SetTimeZone:
		return true, checkTimeZone(s)
	case *syntax.Drop:
		e, err := c.entry(s.Ident)
		if e != nil {
			c.remove(e.name)
		} else if !s.IfExists {
			return true, err
		}
		return true, nil
	}
	return false, nil
}

// checkTimeZone lets a script say that it expects UTC.
func checkTimeZone(s *syntax.SetTimeZone) error {
	if !slices.Contains([]string{"UTC", "ETC/UTC", "GMT", "Z", "+00:00"}, strings.ToUpper(s.Text)) {
		return errorAt(s.Pos, "the time zone is always UTC; use from_utc_timestamp or day_window for another")
	}
	return nil
}

var modes = []string{operators.Append: "append", operators.Update: "update", operators.Complete: "complete"}

func (c *catalog) createTable(s *syntax.CreateTable, script syntax.Script) error {
	d := &declared{CreateTable: s, script: script}
	d.spec = table.Spec{Name: s.Name, Columns: s.Columns, Options: table.Options{}, Variables: map[string][]syntax.Span{}, Dir: c.Dir, Stdout: c.Stdout}
	var connectors []string
	for _, connector := range c.Connectors {
		connectors = append(connectors, connector.Name)
		if strings.EqualFold(connector.Name, s.Using.Name) {
			d.connector = connector
		}
	}
	if d.connector.Name == "" {
		return errorAt(s.Using.Pos, "unknown connector %q%s", s.Using.Name, hintOrList(s.Using.Name, connectors))
	}
	if c.Offline {
		d.connector = offline(d.connector)
	}
	known := d.connector.Options
	if d.connector.Sink != nil {
		known = append(slices.Clip(known), "mode", "lateness")
	}
	if slices.Contains(known, "key") {
		known = append(slices.Clip(known), "on_conflict")
	}
	if d.connector.Source != nil {
		known = append(slices.Clip(known), "refresh", "ttl")
	}
	for _, o := range s.Options {
		if !slices.Contains(known, o.Name) && !c.Offline {
			return errorAt(o.Pos, "a %s table has no option '%s'%s", d.connector.Name, o.Name, hintOrList(o.Name, known))
		}
		d.spec.Options[o.Name], d.spec.Variables[o.Name] = o.Value.Text, o.Value.Filled
	}
	if err := analyze.CheckDefaults(s, c); err != nil {
		return err
	}
	if err := c.load(d); err != nil {
		return err
	}
	t := &plan.Table{Name: s.Name, Columns: s.Columns, Decoding: d.digestOf(decodingOptions), Input: d.digestOf(inputOptions)}
	t.Source = func(stream bool) (connector.Source, error) { return d.source(t.Starred, stream) }
	t.Changes = func(stream bool) (*plan.Changes, error) { return c.changesOf(d, stream) }
	if err := d.takeOwnOptions(t); err != nil && !c.Offline {
		return d.blame(err)
	}
	return c.add(s.Create, &entry{declared: d, table: t})
}

// load has the driver read the files that a table's options name, so that workers need no copies.
func (c *catalog) load(d *declared) (err error) {
	if d.connector.Load == nil || c.Offline {
		return nil
	}
	d.spec.Loaded, err = rdd.Outside(c.rc, func() ([]byte, error) {
		loaded, err := d.connector.Load(d.spec)
		return loaded, d.blame(err)
	})
	return err
}

// takeOwnOptions reads the options that are SQL's and not the connector's.
func (d *declared) takeOwnOptions(t *plan.Table) error {
	options := d.spec.Options
	mode, err := options.OneOf("mode", modes...)
	if slices.Contains([]string{"PERMISSIVE", "DROPMALFORMED", "FAILFAST"}, strings.ToUpper(options["mode"])) {
		err = &table.OptionError{Name: "mode", Problem: "sets a sink's output mode, and not how records are parsed, so leave it out: " +
			"a malformed record fails a batch query, and a stream keeps it in streamd.rejected and goes on"}
	}
	d.mode = operators.Mode(max(0, slices.Index(modes, mode)))
	onConflict, wrong := options.OneOf("on_conflict", "refuse", "replace")
	d.replaces, err = onConflict == "replace", cmp.Or(err, wrong)
	_, d.hasMode = options["mode"]
	delete(options, "mode")
	delete(options, "on_conflict")
	length := func(name string) time.Duration {
		text, given := options[name]
		delete(options, name)
		length, invalid := function.Length(expr.Text(text))
		if given && (invalid != nil || length == 0) {
			err = &table.OptionError{Name: name, Problem: fmt.Sprintf("must be a length of time such as '5 minutes', not %q", text)}
		}
		return length
	}
	d.lateness, t.Refresh, d.ttl = length("lateness"), length("refresh"), length("ttl")
	return cmp.Or(err, d.checkEnvelope())
}

func hintOrList(typed string, known []string) string {
	if hint := suggest.Hint(typed, known); hint != "" || len(known) == 0 {
		return hint
	}
	return "; the choices are " + strings.Join(known, ", ")
}

func (d *declared) source(starred, stream bool) (connector.Source, error) {
	spec := d.spec
	spec.Stream = stream
	if changes := d.changes[stream]; changes != nil {
		spec.Key = changes.Key
	}
	if d.inferred {
		spec.Inferred = &record.Inferred{Table: d.Name, Columns: spec.Columns, Starred: starred}
	}
	source, err := d.connector.Source(spec)
	return source, d.blame(err)
}

// sink returns the table's sink. A table that was declared without columns takes those of the first INSERT, and later INSERTs must fit them.
func (e *entry) sink(columns record.Schema) (connector.Sink, error) {
	d := e.declared
	e.table.Columns, d.spec.Columns = columns, columns
	spec, err := d.sinkSpec()
	if err != nil {
		return nil, err
	}
	sink, err := d.connector.Sink(spec)
	return sink, d.blame(err)
}

// blame locates a connector's error at the option that it is about. It also hides the values that came from variables, which may be secret.
func (d *declared) blame(err error) error {
	if err == nil {
		return nil
	}
	at, message := d.Pos, err.Error()
	wrong, _ := errors.AsType[*table.OptionError](err)
	for _, o := range d.Options {
		if wrong != nil && o.Name != wrong.Name {
			continue
		}
		if wrong != nil {
			at = o.Pos
		}
		if v := o.Value; v.Masked != "" && v.Text != "" {
			message = strings.NewReplacer(strconv.Quote(v.Text), strconv.Quote(v.Masked), v.Text, v.Masked).Replace(message)
		}
	}
	return d.script.Locate(errorAt(at, "table %s: %s", d.Name, message))
}

// target returns the table of an INSERT, and the analysed plan of the rows for it.
func (c *catalog) target(insert *syntax.Insert) (*entry, plan.Node, error) {
	e, err := c.entry(insert.Ident)
	if err != nil {
		return nil, nil, err
	}
	if e.declared == nil || e.declared.connector.Sink == nil {
		return nil, nil, errorAt(insert.Pos, "%s can be read but not written", insert.Name)
	}
	n, err := analyze.Insert(insert, e.table.Columns, e.declared.CreateTable, c)
	return e, n, err
}
