// Package iceberg reads Apache Iceberg tables, and appends or upserts to them exactly once. The library
// iceberg-go does manifests, schemas and partition transforms. The files themselves go through streamd's own
// storage and Parquet code, so they obey a server's confinement and are decoded straight into columns.
package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	sqltable "github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// S3Config says how to reach S3. What it leaves empty comes from the catalog, and then from the AWS environment variables.
type S3Config = storage.S3Config

// Config names a table, either by Path or by Catalog and Table.
type Config struct {
	// Path is the table's folder, local or on S3. Its metadata files there stand in for a catalog.
	Path string
	// Catalog is the URL of a REST catalog, and Table a name in it such as "shop.orders".
	Catalog, Table string
	Warehouse      string
	// A catalog that wants a login takes either Token, or a client's ID and secret for OAuth. TokenURL is the catalog's own by default.
	Token, ClientID, ClientSecret, TokenURL, Scope string

	S3 S3Config
	// Store, if set, stands in for the folder at Path, as a simulated disk does. It must be this pipeline's alone.
	Store storage.Tree

	// Key names the columns by which a sink upserts rows. Without a key, the sink appends.
	Key []string
	// PartitionBy has columns and transforms, such as "days(ts)" or "bucket(16, id)", for a table that the sink creates.
	PartitionBy []string
	// A sink adds a snapshot once RollBytes of rows are waiting, 128 MiB by default, or the oldest has waited RollAge, a minute by default.
	RollBytes int64
	RollAge   time.Duration
	// Compression is "snappy" by default, "zstd", "gzip" or "none".
	Compression string

	confinement *storage.Confinement
	keyMemory   int64 // overrides keyMemory() in tests
}

// Connector is USING iceberg.
var Connector = sqltable.Connector{
	Name: "iceberg",
	Options: slices.Concat(option.S3Names, []string{
		"path", "catalog", "table", "warehouse", "token", "client_id", "client_secret", "token_url", "scope",
		"key", "partition_by", "roll_size", "roll_age", "compression",
	}),
	Source: func(spec sqltable.Spec) (connector.Source, error) {
		config, err := configOf(spec)
		return Source(config), err
	},
	Sink: func(spec sqltable.Spec) (connector.Sink, error) {
		config, err := configOf(spec)
		if err == nil {
			_, _, err = config.newTable(spec.Columns)
		}
		return Sink(config), err
	},
	Infer: func(ctx context.Context, spec sqltable.Spec) (record.Schema, error) {
		config, err := configOf(spec)
		if err != nil {
			return nil, err
		}
		t, err := config.catalog().load(ctx)
		if err != nil {
			return nil, config.about(err)
		}
		return readableColumns(t.schema), nil
	},
}

func configOf(spec sqltable.Spec) (Config, error) {
	o := &option.Reader{Spec: spec}
	c := Config{
		Path: o.Path("path"), Catalog: o.Options["catalog"], Table: o.Options["table"], Warehouse: o.Options["warehouse"],
		Token: o.Options["token"], ClientID: o.Options["client_id"], ClientSecret: o.Options["client_secret"],
		TokenURL: o.Options["token_url"], Scope: o.Options["scope"],
		S3: o.S3(), Key: o.List("key"), PartitionBy: splitOutsideParentheses(o.Options["partition_by"]),
		RollBytes: o.Size("roll_size"), RollAge: o.Duration("roll_age"), Compression: o.OneOf("compression", parquet.Codecs...),
		confinement: spec.Confinement,
	}
	return c, cmp.Or(o.Err, c.check())
}

func splitOutsideParentheses(list string) (items []string) {
	depth := 0
	for _, item := range strings.FieldsFunc(list, func(r rune) bool {
		depth += strings.Count(string(r), "(") - strings.Count(string(r), ")")
		return r == ',' && depth == 0
	}) {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func (c Config) check() error {
	switch {
	case c.Path == "" && c.Catalog == "":
		return option.Errorf("path", "or else the options 'catalog' and 'table' are required")
	case c.Path != "" && c.Catalog+c.Table != "":
		return option.Errorf("path", "is for a table that has no catalog, so it cannot go with 'catalog' or 'table'")
	case c.Path != "":
		if _, err := storage.OpenTree(c.Path, c.S3); err != nil {
			return option.Errorf("path", "cannot be used: %v", err)
		}
		return nil
	case !strings.Contains(c.Table, ".") || slices.Contains(strings.Split(c.Table, "."), ""):
		return option.Errorf("table", "must be NAMESPACE.NAME")
	case (c.ClientID == "") != (c.ClientSecret == ""):
		return option.Errorf("client_secret", "and client_id go together")
	case c.Token != "" && c.ClientID != "":
		return option.Errorf("token", "cannot go with client_id")
	case c.TokenURL != "":
		return cmp.Or(option.CheckURL("catalog", c.Catalog), option.CheckURL("token_url", c.TokenURL))
	}
	return option.CheckURL("catalog", c.Catalog)
}

func (c Config) name() string { return "iceberg table " + cmp.Or(c.Table, c.Path) }

// about names the table in an error.
func (c Config) about(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.name(), err)
}
