package sql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/syntax"
)

// describe runs DESCRIBE. Its result has the same columns as Spark's.
func (s *Session) describe(describe *syntax.Describe) (*Result, error) {
	n, err := analyze.Query(describe.Of, s.catalog)
	if err != nil {
		return nil, err
	}
	if describe.NamesOnly {
		return columnOf("col_name", expr.Schema(n.Columns()).Names()), nil
	}
	type column struct {
		Name    string  `json:"col_name"`
		Type    string  `json:"data_type"`
		Comment *string `json:"comment"`
	}
	var rows []column
	for _, c := range n.Columns() {
		rows = append(rows, column{Name: c.Name, Type: sparkName(c.T)})
	}
	return resultOf(rows)
}

// sparkName spells a type as Spark's DESCRIBE does.
func sparkName(t record.Type) string {
	if len(t.Fields) == 0 {
		return strings.ToLower(t.String())
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = sparkName(f.Type)
		if t.Kind == record.Struct {
			parts[i] = f.Name + ":" + parts[i]
		}
	}
	return strings.ToLower(t.Kind.String()) + "<" + strings.Join(parts, ",") + ">"
}

// showTables runs SHOW TABLES. Its result has Spark's columns, and then kind and cached.
// Every table is temporary, since it lasts only for the session.
func (s *Session) showTables(show *syntax.ShowTables) (*Result, error) {
	type table struct {
		Namespace string `json:"namespace"`
		Name      string `json:"tableName"`
		Temporary bool   `json:"isTemporary"`
		Kind      string `json:"kind"`
		Cached    string `json:"cached"`
	}
	var rows []table
	for _, name := range s.catalog.Names() {
		kind := "table"
		if e := s.catalog.entries[strings.ToLower(name)]; e.view != nil {
			kind = "view"
		} else if e.declared != nil {
			kind = e.declared.connector.Name
		}
		if matches(show.Pattern, name) && (kind == "view" || !show.ViewsOnly) {
			rows = append(rows, table{Name: name, Temporary: true, Kind: kind, Cached: s.cacheStatus(name)})
		}
	}
	return resultOf(rows)
}

// matches tests a name against the pattern of a SHOW, in which * matches any text and | separates alternatives.
func matches(pattern, name string) bool {
	return slices.ContainsFunc(strings.Split(pattern, "|"), func(choice string) bool {
		expression := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(choice)), `\*`, ".*")
		found, _ := regexp.MatchString("(?is)^"+expression+"$", name) // one that is not UTF-8 matches nothing
		return found
	})
}

// columnOf returns a result that has one column of strings.
func columnOf(name string, values []string) *Result {
	schema := record.Schema{{Name: name, Type: record.Type{Kind: record.String}}}
	b := record.NewBatch(schema)
	for _, value := range values {
		b.Columns[0].AppendBytes([]byte(value))
	}
	b.Len = len(values)
	return &Result{Schema: schema, each: func(f func(*record.Batch) error) error { return f(b) }}
}

func resultOf[T any](rows []T) (*Result, error) {
	mapping, err := record.MappingOf[T]()
	if err != nil {
		return nil, err
	}
	b := record.NewBatch(mapping.Schema())
	return &Result{Schema: mapping.Schema(), each: func(f func(*record.Batch) error) error { return f(b) }}, mapping.Fill(b, rows)
}
