// Package postgres reads a PostgreSQL table whole or follows its changes, and appends or upserts to one
// exactly once. changes.go and marker.go explain why no row is lost or doubled.
package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Config names a table.
type Config struct {
	// URL is as psql takes it: postgres://user@host/database?sslmode=verify-full, or keyword=value pairs.
	URL string
	// User and Password, if set, replace those in the URL, and need no escaping.
	User, Password string
	// Table is written as in SQL: with or without a schema, and in double quotes to keep capitals.
	Table string
	// Key names the columns by which a sink upserts rows. Without a key, the sink appends.
	Key []string
	// ContinueOnDataLoss lets a sink go on, with a warning, when the table has lost committed rows. It also lets a stream that has
	// missed changes take a new snapshot. By default both cases are errors.
	ContinueOnDataLoss bool

	confinement *storage.Confinement
}

// Connector is USING postgres.
var Connector = table.Connector{
	Name:    "postgres",
	Options: []string{"url", "user", "password", "table", "key", "publication", "on_data_loss"},
	Source: func(spec table.Spec) (connector.Source, error) {
		config, err := configOf(spec)
		if spec.Stream {
			return newChangeSource(config, spec), err
		}
		return &source{database: newDatabase(config), declared: spec.Columns}, err
	},
	Sink: func(spec table.Spec) (connector.Sink, error) {
		config, err := configOf(spec)
		_, keyErr := option.Columns("key", config.Key, spec.Columns)
		return Sink(config), cmp.Or(keyErr, err)
	},
	Infer: func(ctx context.Context, spec table.Spec) (record.Schema, error) {
		config, err := configOf(spec)
		if err != nil {
			return nil, err
		}
		s := source{database: newDatabase(config)}
		defer s.Close()
		return s.infer(ctx)
	},
	PrimaryKey: func(ctx context.Context, spec table.Spec) ([]string, error) {
		config, err := configOf(spec)
		if err != nil {
			return nil, err
		}
		s := source{database: newDatabase(config), declared: spec.Columns}
		defer s.Close()
		return s.primaryKey(ctx)
	},
}

func configOf(spec table.Spec) (Config, error) {
	o := option.Reader{Spec: spec}
	c := Config{
		URL: o.Options["url"], User: o.Options["user"], Password: o.Options["password"], Table: o.Options["table"],
		Key: o.List("key"), ContinueOnDataLoss: o.ContinuesOnDataLoss(), confinement: spec.Confinement,
	}
	return c, cmp.Or(o.Err, c.check(), checkVariables(c.URL, spec.Variables["url"]))
}

func (c Config) check() error {
	switch {
	case c.URL == "":
		return option.Errorf("url", "is required")
	case c.Table == "":
		return option.Errorf("table", "is required")
	}
	return nil
}

// about names the table in an error.
func (c Config) about(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("postgres table %s: %w", c.Table, err)
}
