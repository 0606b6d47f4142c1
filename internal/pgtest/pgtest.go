// Package pgtest gives tests a schema on the PostgreSQL server that STREAMD_TEST_POSTGRES names.
package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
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
	s.Query("CREATE SCHEMA " + s.Name)
	t.Cleanup(func() { s.Query("DROP SCHEMA " + s.Name + " CASCADE") })
	return s
}

// NewDatabase is New in a database of the test's own, whose replication slots and publications are dropped at its end.
func NewDatabase(t testing.TB) Schema {
	t.Helper()
	outer := New(t)
	outer.Query("CREATE DATABASE " + outer.Name)
	t.Cleanup(func() {
		const slots = " FROM pg_replication_slots WHERE database = '%s'"
		for len(outer.Query(fmt.Sprintf("SELECT pg_terminate_backend(active_pid, 1000)"+slots+" AND active", outer.Name))) > 0 {
			continue
		}
		outer.Query("DROP DATABASE " + outer.Name + " WITH (FORCE)") // and its slots
	})
	s := Schema{Name: outer.Name, URL: strings.Replace(outer.URL, "/postgres?", "/"+outer.Name+"?", 1), t: t}
	s.Query("CREATE SCHEMA " + s.Name)
	return s
}

// Query runs statements in a session of their own, and returns the rows of all with | between their values.
func (s Schema) Query(statements string) (rows []string) {
	s.t.Helper()
	conn, err := pgconn.Connect(context.Background(), s.URL+"&TimeZone=UTC")
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close(context.Background())
	results, err := conn.Exec(context.Background(), statements).ReadAll()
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
