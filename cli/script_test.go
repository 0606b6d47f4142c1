package cli

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/sql/syntax"
)

func TestAHugePasteIsOneStatementOfBoundedSize(t *testing.T) {
	line := strings.Repeat("1,", 50)
	var statement typed
	// A short statement is read again after each line. Under the race detector, which empties pools, that allocates much.
	for statement.text.Len() <= shortStatement {
		statement.add(line)
	}
	bytes := allocatedBy(func() {
		for range (20 << 20) / len(line) {
			statement.add(line)
		}
	})
	if statement.complete || statement.text.Len() > 2*syntax.MaxBytes || bytes > 64<<20 {
		t.Errorf("complete %v, with %d bytes held and %d MiB allocated", statement.complete, statement.text.Len(), bytes>>20)
	}
	statement.add("1;")
	if _, err := syntax.Parse(statement.text.String(), nil); !statement.complete || err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("complete %v, error %v", statement.complete, err)
	}
}
