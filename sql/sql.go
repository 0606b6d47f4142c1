// Package sql runs scripts in Spark's SQL dialect, as batch queries in a [Session]
// or, through [Compile], as the pipeline of a stream. A query passes through a
// package for each step:
//
//	syntax     text to syntax tree
//	analyze    syntax tree to plan, of expressions (expr) that call functions (function)
//	optimize   plan to cheaper plan
//	exec       plan to RDDs, or to a stream's flows
package sql

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/exec"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/engine"
)

// Config is the connectors, variables and files that a script can use.
type Config struct {
	// Connectors are what USING may name.
	Connectors []table.Connector
	// Lookup fills ${NAME}. If it is nil, no variable is set.
	Lookup func(name string) (value string, ok bool)
	// Dir is what relative paths start from.
	Dir string
	// Stdout is where console tables write.
	Stdout io.Writer
	// Offline has Compile declare a pipeline that will not run, so that its state can be
	// read. No connector is asked for a source or sink, and variables inside OPTIONS need not be set.
	Offline bool
}

// Complete reports whether text ends in a semicolon that is in no string or comment, or
// has a mistake that no more text could mend.
func Complete(text string) bool { return syntax.Complete(text) }

// OneLine returns a statement without its comments and line breaks, but for those inside strings.
func OneLine(text string) string { return syntax.OneLine(text) }

// WithoutLogins returns a script with the values of options such as password and url hidden, unless they are just a variable.
func WithoutLogins(text string) string { return syntax.WithoutLogins(text) }

// Variables returns the names of the ${NAME} variables that a script uses.
func Variables(text string) []string { return syntax.Variables(text) }

// Compile declares the INSERTs of a script on a pipeline. It reads nothing but
// the tables whose columns it must infer. File names the script in errors.
func Compile(p *engine.Pipeline, cfg Config, file, text string) error {
	script := syntax.Script{File: file, Text: text}
	c := newCatalog(p.Context(), cfg)
	c.pipeline = p
	outputs, err := outputsOf(script, c)
	if err != nil {
		return script.Locate(err)
	}
	for _, o := range outputs {
		p.Explain("== Into " + o.Name + " ==\n" + plan.Explain(o.Plan))
		for _, scan := range plan.Scans(o.Plan) {
			c.dependOnDecoding(scan.Table.Name)
		}
	}
	for _, name := range syntax.QueryVariables(text) {
		value, _ := c.Lookup(name)
		p.DependOn(value)
	}
	return script.Locate(exec.Declare(p, outputs))
}

func outputsOf(script syntax.Script, c *catalog) (outputs []exec.Output, err error) {
	parse := syntax.Parse
	if c.Offline {
		parse = syntax.ParseOffline
	}
	statements, err := parse(script.Text, c.Lookup)
	if err != nil {
		return nil, err
	}
	for _, statement := range statements {
		switch s := statement.(type) {
		case *syntax.Insert:
			outputs, err = appendOutput(outputs, s, c)
		case *syntax.CreateView, *syntax.CreateFunction, *syntax.SetTimeZone:
			_, err = c.declare(s)
		case *syntax.Declare:
			err = c.declareVariable(s, func(value syntax.Expr) (*expr.Literal, error) {
				return analyze.Constant(value, "DECLARE in a pipeline", c)
			})
		case *syntax.CreateTable:
			if c.named(s.Name) != nil && !s.IfNotExists {
				return nil, errorAt(s.Pos, "%s already exists, and a pipeline cannot replace it with a table, since its checkpoint knows a table by its name; "+
					"use another name, or edit the first declaration", s.Name)
			}
			err = c.createTable(s, script)
			if err == nil && s.Fill != nil {
				outputs, err = appendOutput(outputs, s.Fill, c)
			}
		default:
			err = errorAt(s.Position(), "a pipeline holds only CREATE TABLE, CREATE VIEW, CREATE FUNCTION, DECLARE and INSERT INTO; "+
				"to see a query's rows, insert them into a table that is USING console")
		}
		if err != nil {
			return nil, err
		}
	}
	if outputs == nil {
		return nil, errors.New(script.File + " has no INSERT INTO, so it would write nothing")
	}
	return outputs, nil
}

func appendOutput(outputs []exec.Output, insert *syntax.Insert, c *catalog) ([]exec.Output, error) {
	into, n, err := c.target(insert)
	if err != nil {
		return nil, err
	}
	o := exec.Output{Pos: insert.Pos, Name: strings.ToLower(into.name), Plan: optimize.Stream(n), Mode: into.declared.mode, Lateness: into.declared.lateness}
	o.Envelope, o.Replaces, o.Offline = into.declared.hasEnvelope(), into.declared.replaces, c.Offline
	o.ExpectsRevisions = into.declared.hasMode || slices.Contains([]string{"console", "discard"}, into.declared.connector.Name)
	if at := slices.IndexFunc(outputs, func(other exec.Output) bool { return other.Name == o.Name }); at >= 0 {
		o.Sink = outputs[at].Sink
	} else if o.Sink, err = into.sink(expr.Schema(n.Columns())); err != nil {
		return nil, err
	}
	named, err := into.declared.sinkKey()
	for _, name := range named {
		if at := into.table.Columns.Index(strings.TrimSpace(name)); at >= 0 {
			o.Key = append(o.Key, at)
		}
	}
	options := into.declared.spec.Options
	o.Place = cmp.Or(options["table"], options["topic"])
	if o.Envelope {
		o.Place = cmp.Or(o.Place, options["path"])
	}
	switch {
	case o.Envelope:
	case c.Offline:
		o.Keyed = o.Key != nil
	default:
		sink := o.Sink.Properties(into.table.Columns)
		o.Keyed, o.Unique = sink.Upserts, sink.Upserts && !sink.KeepsReplaced && !into.declared.replaces
		if sink.Key != nil || !sink.Upserts {
			o.Key = sink.Key
		}
	}
	return append(outputs, o), err
}
