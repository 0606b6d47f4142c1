package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestTwoNamesOfOnePostgresTableCannotOverwriteEachOthersTotals(t *testing.T) {
	for _, c := range []struct {
		table, tag, column string
		refused            bool
	}{{"totals", "a", "N", true}, {"totals", "a", "m", false}, {"totals", "b", "n", false}, {"others", "a", "n", false}} {
		folder := t.TempDir()
		save(t, folder, "p.sql", fmt.Sprintf(`CREATE TABLE t (k STRING, v INT) USING json OPTIONS (path '%s');
			CREATE TABLE one USING postgres OPTIONS (url 'host=localhost', table 'totals', key 'tag, k');
			CREATE TABLE two USING postgres OPTIONS (url 'host=localhost', table '%s', key 'k, tag');
			INSERT INTO one SELECT 'a' AS tag, k, count(*) AS n FROM STREAM t GROUP BY k;
			INSERT INTO two SELECT k, '%s' AS tag, sum(v) AS %s FROM STREAM t GROUP BY k`, folder, c.table, c.tag, c.column))
		status, output := callWithConnectors("check", folder+"/p.sql")
		if (status != 0) != c.refused || strings.Contains(output, "may write the same key") != c.refused {
			t.Errorf("%+v: status %d: %s", c, status, output)
		}
	}
}
