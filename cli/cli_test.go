package cli

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/console"
)

func TestAnAddedConnectorReachesSQL(t *testing.T) {
	builtIn := connectors
	t.Cleanup(func() { connectors = builtIn })
	mine := console.Connector
	mine.Name = "mine"
	AddConnector(mine)

	var stdout, stderr strings.Builder
	a := &app{connectors: connectors, stdout: &stdout, stderr: &stderr}
	status := a.main([]string{"sql", "-e", "CREATE TABLE t USING mine; INSERT INTO t SELECT 6 * 7 AS n"})
	if status != 0 || !strings.Contains(stdout.String(), "42") {
		t.Errorf("status %d, output %q, errors %q", status, &stdout, &stderr)
	}

	defer func() {
		if recover() == nil {
			t.Error("a name was taken twice")
		}
	}()
	mine.Name = "Kafka"
	AddConnector(mine)
}
