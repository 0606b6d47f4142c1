package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAVariableCannotAddAPostgresSetting(t *testing.T) {
	for _, c := range []struct {
		url, value string
		refused    bool
	}{
		{"host=localhost password=${V}", "a sslmode=disable", true},
		{"password='${V}' host=localhost", "a'sslmode='disable", true},
		{"password=${V} sslmode=require", `a\`, true},
		{"password=${V} sslmode=require", "", true},
		{"password=${V} ${MORE}", "a sslmode=disable", true},
		{"${MORE} password=${V}", "a sslmode=disable", true},
		{"postgres://localhost/${V}", "db?sslmode=disable", true},
		{"postgres://localhost/db?password=${V}", "a&sslmode=disable", true},
		{"host=localhost password=${V}", "a=b\n", false},
		{"password='${V}' host=localhost", "a b=c", false},
		{"password=${V} host=localhost", "'a b=c'", false},
		{"${V}", "host=localhost password=a", false},
		{"${V}/db?sslmode=require", "postgres://localhost", false},
		{"host=localhost ${V} user=me", "port=1 password=a", false},
		{"postgres://localhost/db?${V}", "port=1&password=a", false},
	} {
		script := fmt.Sprintf(`CREATE TABLE t (n INT) USING postgres OPTIONS (url "%s", table 't');`, c.url)
		folder := t.TempDir()
		save(t, folder, "in", "")
		save(t, folder, "p.sql", script+"CREATE TABLE i (n INT) USING json OPTIONS (path '"+folder+"/in'); INSERT INTO t SELECT * FROM STREAM i")
		status, output := callWithConnectors("check", folder+"/p.sql", "--set", "V="+c.value, "--set", "MORE=user=me port=1")
		if strings.Contains(output, "adds or swallows") != c.refused || (status != 0) != c.refused {
			t.Errorf("%s with %q: status %d: %s", c.url, c.value, status, output)
		}
	}
}
