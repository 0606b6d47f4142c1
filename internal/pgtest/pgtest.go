// Package pgtest gives tests a schema on the PostgreSQL server that STREAMD_TEST_POSTGRES names.
package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// Schema is a schema of a test's own.
type Schema struct {
	Name string
	URL  string // of a superuser whose search path is the schema
	t    testing.TB
	conn *pgconn.PgConn
}

// New creates a schema, or skips the test.
func New(t testing.TB) Schema {
	t.Helper()
	server := os.Getenv("STREAMD_TEST_POSTGRES")
	if server == "" {
		t.Skip("needs PostgreSQL: run it under integration/postgres.sh")
	}
	s := Schema{Name: "test_" + strings.ToLower(rand.Text()[:12]), t: t}
	s.URL = server + "?sslmode=disable&options=-csearch_path%3D" + s.Name
	var err error
	if s.conn, err = pgconn.Connect(t.Context(), s.URL); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Query("DROP SCHEMA " + s.Name + " CASCADE")
		_ = s.conn.Close(context.Background())
	})
	s.Query("SET TimeZone = 'UTC'; CREATE SCHEMA " + s.Name)
	return s
}

// Query runs statements, and returns the rows of all with | between their values.
func (s Schema) Query(statements string) (rows []string) {
	s.t.Helper()
	results, err := s.conn.Exec(context.Background(), statements).ReadAll()
	if err != nil {
		s.t.Fatalf("%s: %v", statements, err)
	}
	for _, result := range results {
		for _, row := range result.Rows {
			rows = append(rows, string(bytes.Join(row, []byte("|"))))
		}
	}
	return rows
}
