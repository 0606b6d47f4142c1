package files_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/sql/table"
)

// fuzzFile reads any bytes as a table, with the given columns and with inferred ones.
func fuzzFile(f *testing.F, c table.Connector, columns string, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	path, declared := filepath.Join(f.TempDir(), "file"), rowtest.Schema(f, columns)
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(path, data, 0o666))
		// Parquet's pages are parsed by parquet-go, which reserves what a header claims, up to 2 GiB.
		if c.Name != files.Parquet.Name {
			fuzztest.Bound(t, len(data))
		}
		p := place{t, c, nil, table.Options{"path": path}}
		if inferred, err := c.Infer(t.Context(), p.spec()); err == nil {
			p.Columns = inferred
			if source, err := c.Source(p.spec()); err == nil {
				_, _ = rowtest.Read(t, source, inferred)
			}
		}
		p.Columns = declared
		if _, err := rowtest.Read(t, p.source(), declared); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func FuzzCSV(f *testing.F) {
	const clean = "n,s,t\n1,é,2026-01-31 12:00\n2,\"a, \"\"b\"\"\nc\",\n"
	fuzzFile(f, files.CSV, "n INT, s STRING, t TIMESTAMP", clean, gzipped(clean),
		"\ufeffsep=;\r\nS;N;T\r\n\"x\";1,5;31.01.2026\r\n;;\r\n", "\xff\xfen\x00\t\x00s\x00\r\x001\x00\t\x00a\x00")
}

func FuzzJSON(f *testing.F) {
	fuzzFile(f, files.JSON, rowtest.AllColumns, strings.Join(rowtest.AllRows, "\n"), "\ufeff[\r\n {\"n\": 1},\r\n {\"s\": [{}]}\r\n]", "{\n \"n\": 1\n}\n{\"n\":")
}

func FuzzParquet(f *testing.F) {
	const columns = "n BIGINT, d DECIMAL(38,10), s STRING, m MAP<STRING, ARRAY<STRUCT<b: BOOLEAN>>>"
	schema := rowtest.Schema(f, columns)
	var seeds []string
	for _, codec := range []string{"none", "snappy", "zstd"} {
		folder := f.TempDir()
		rows := rowtest.Batch(f, schema, `{"n":1,"d":1.5,"s":"a","m":{"k":[{"b":true},null]}}`, `{"s":"a"}`)
		must(f, rowtest.Write(f, files.ParquetSink(files.SinkConfig{Path: folder, Compression: codec}), schema, rows))
		names, _ := filepath.Glob(filepath.Join(folder, "*.parquet"))
		file, err := os.ReadFile(names[0])
		must(f, err)
		seeds = append(seeds, string(file))
	}
	fuzzFile(f, files.Parquet, columns, seeds...)
}
