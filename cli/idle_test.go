package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnIdlePipelineFailsIfItsFilesCannotBePublished(t *testing.T) {
	folder := t.TempDir()
	if err := os.Mkdir(filepath.Join(folder, "out"), 0o700); err != nil {
		t.Fatal(err)
	}
	save(t, folder, "out/p=1", "a file where the sink needs a folder")
	save(t, folder, "in", `{"p":1,"n":2}`+"\n")
	save(t, folder, "p.sql", fmt.Sprintf(`CREATE TABLE t (p INT, n INT) USING json OPTIONS (path '%[1]s/in');
		CREATE TABLE o USING json OPTIONS (path '%[1]s/out', partition_by 'p', roll_age '10ms'); INSERT INTO o SELECT * FROM STREAM t`, folder))
	status, output := callWithConnectors("run", filepath.Join(folder, "p.sql"), "--interval", "10ms", "--http", "127.0.0.1:0")
	if status != 1 || !strings.Contains(output, "sink o") || !strings.Contains(output, "p=1") {
		t.Errorf("status %d: %s", status, output)
	}
}
