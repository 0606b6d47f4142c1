package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestANestedParquetFieldIsNotDroppedFromAStar(t *testing.T) {
	type (
		early struct{ X int64 }
		later struct {
			X int64
			Y *int64
		}
		row[T any] struct {
			N int64
			A []T
		}
	)
	folder := t.TempDir()
	table := fmt.Sprintf("CREATE TABLE t USING parquet OPTIONS (path '%s/*.in');", folder)
	save(t, folder, "p.sql", table+"CREATE TABLE o USING console; INSERT INTO o SELECT * FROM STREAM t")
	if err := parquet.WriteFile(filepath.Join(folder, "2.in"), []row[early]{{1, []early{{1}}}}); err != nil {
		t.Fatal(err)
	}
	callWithConnectors("run", filepath.Join(folder, "p.sql"), "--once")
	if err := parquet.WriteFile(filepath.Join(folder, "1.in"), []row[later]{{2, []later{{2, nil}}}, {3, []later{{3, new(int64(4))}}}}); err != nil {
		t.Fatal(err)
	}
	_, output := callWithConnectors("run", filepath.Join(folder, "p.sql"), "--once")
	if !strings.Contains(output, `{"N":2,"A":[{"X":2}]}`) || !strings.Contains(output, "field Y: it was not there") || strings.Contains(output, `"N":3`) {
		t.Errorf("the pipeline gives %s", output)
	}
	if _, output := callWithConnectors("sql", "--format", "json", "-e", table+"SELECT * FROM t"); !strings.Contains(output, `{"N":3,"A":[{"X":3,"Y":4}]}`) {
		t.Errorf("a query that infers from both files gives %s", output)
	}
}
