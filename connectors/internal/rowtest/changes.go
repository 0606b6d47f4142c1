package rowtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Changes reads all of a changing table. It spells each change, as in `put {"id":1} unchanged [doc] at 7`,
// and each rejection, in the order of the records.
func Changes(t testing.TB, c table.Connector, spec table.Spec) (lines []string) {
	t.Helper()
	source, err := c.Source(spec)
	Must(t, err)
	defer source.Close()
	Must(t, source.Open(t.Context(), nil))
	offer, err := source.Offer(t.Context(), connector.Want{Tasks: 2})
	Must(t, err)
	columns := slices.Concat(spec.Columns, record.Schema{connector.UnchangedColumn, connector.ChangeColumn, connector.PositionColumn})
	for _, split := range offer.Splits {
		Must(t, source.Read(t.Context(), split, columns, func(b *record.Batch) error {
			byRecord := make([][]string, len(b.Origin.Raw.Values))
			for row, i := range b.Origin.Index {
				byRecord[i] = append(byRecord[i], spellChange(spec.Columns, b, row))
			}
			for _, r := range b.Origin.Raw.Rejections {
				byRecord[r.Index] = append(byRecord[r.Index], fmt.Sprintf("%s: %v", r.Reason, r.Err))
			}
			lines = append(lines, slices.Concat(byRecord...)...)
			return nil
		}))
	}
	return lines
}

func spellChange(own record.Schema, b *record.Batch, row int) string {
	unchanged, kind, position := b.Columns[len(own)], b.Columns[len(own)+1], b.Columns[len(own)+2]
	text := []byte("put ")
	if !kind.IsNull(row) {
		text = []byte([]string{"put ", "remove ", "truncate "}[kind.Ints[row]])
	}
	text = json.NewEncoder(own).Append(text, b, row)
	if !unchanged.IsNull(row) {
		text = record.AppendText(append(text, " unchanged "...), unchanged, row)
	}
	if !position.IsNull(row) && position.Children[0].Ints[row] != 0 {
		text = record.AppendText(append(text, " at "...), position.Children[0], row)
		if segment := position.Children[1].Ints[row]; segment != 0 {
			text = fmt.Append(text, " of ", segment)
		}
	}
	return string(text)
}

// Match compares lines. A wanted one that has … stands for any with its parts in order.
func Match(t testing.TB, got []string, want ...string) {
	t.Helper()
	got = slices.Clone(got)
	for i := range min(len(got), len(want)) {
		rest, found := got[i], strings.Contains(want[i], "…")
		for part := range strings.SplitSeq(want[i], "…") {
			if found {
				_, rest, found = strings.Cut(rest, part)
			}
		}
		if found {
			got[i] = want[i]
		}
	}
	Equal(t, got, want...)
}

// Query runs a script, and returns the rows of its queries as JSON.
func Query(t testing.TB, script string, connectors ...table.Connector) (rows []string, err error) {
	session := sql.NewSession(rdd.Local(), sql.Config{Connectors: connectors})
	defer session.Close()
	for result, err := range session.Run(t.Context(), "test.sql", script) {
		if err != nil {
			return nil, err
		}
		encoder := json.NewEncoder(result.Schema)
		for b, err := range result.Batches() {
			if err != nil {
				return nil, err
			}
			for row := range b.Len {
				rows = append(rows, string(encoder.Append(nil, b, row)))
			}
		}
	}
	return rows, nil
}
