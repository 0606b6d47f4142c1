package main

import (
	"context"
	"fmt"
	"time"

	"github.com/streamd/streamd/bench/peer"
	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
)

// streamd is a session in this process, with the default settings.
type streamd struct {
	rc      *rdd.Context
	session *sql.Session
}

func startStreamd(context.Context, string) (engine, error) {
	rc := rdd.Local()
	return streamd{rc, sql.NewSession(rc, sql.Config{Connectors: []table.Connector{files.Parquet}})}, nil
}

func (s streamd) run(ctx context.Context, statement string) (o outcome, err error) {
	began, before := time.Now(), peer.OwnCPU()
	if o.values, err = s.values(ctx, statement); err != nil {
		return o, err
	}
	o.wall, o.cpu = time.Since(began), peer.OwnCPU()-before
	listing, err := s.values(ctx, "SHOW TABLES")
	for _, value := range listing {
		var size int
		if _, err := fmt.Sscanf(value, "%d bytes", &size); err == nil {
			o.cached += size
		}
	}
	return o, err
}

func (s streamd) values(ctx context.Context, statement string) (values []string, err error) {
	for result, err := range s.session.Run(ctx, "bench", statement) {
		if err != nil {
			return nil, err
		}
		for b, err := range result.Batches() {
			if err != nil {
				return nil, err
			}
			for row := range b.Len {
				for _, v := range b.Columns {
					values = append(values, string(record.AppendText(nil, v, row)))
				}
			}
		}
	}
	return values, nil
}

func (s streamd) close() {
	s.session.Close()
	_ = s.rc.Close() // it has only scratch files to remove
}
