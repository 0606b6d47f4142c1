package sql_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"testing"
)

// withDuckDB runs a Python script that reads cases as JSON, and writes answers. It has a connection named db,
// and a function literal that spells a value in SQL.
func withDuckDB[Answers, Case any](t *testing.T, cases []Case, script string) (answers Answers) {
	if exec.Command("python3", "-c", "import duckdb").Run() != nil {
		t.Skip("needs DuckDB: pip install duckdb")
	}
	duck := exec.CommandContext(t.Context(), "python3", "-c", `import duckdb, json, sys
db = duckdb.connect(config={"threads": 1})
literal = lambda x: "NULL" if x is None else repr(x)
`+script)
	input, err := json.Marshal(cases)
	duck.Stdin, duck.Stderr = bytes.NewReader(input), t.Output()
	output, failure := duck.Output()
	if err := errors.Join(err, failure, json.Unmarshal(output, &answers)); err != nil {
		t.Fatal(err)
	}
	return answers
}
