package render_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/format/render"
	"github.com/streamd/streamd/record"
)

type row struct {
	Name *string `json:"=name"`
	N    int
	Tags []string
}

func TestFormats(t *testing.T) {
	m, err := record.MappingOf[row]()
	if err != nil {
		t.Fatal(err)
	}
	none := []string{}
	rows := []row{{new("日本"), -5, []string{"a"}}, {new("=1+1"), 100, none}, {new("\x1b[2J\n"), 0, none}, {nil, 1, none}, {new("-7"), 2, none}}
	for _, c := range []struct {
		format string
		rows   []row
		want   string
	}{
		{"table", rows, `=name        N  Tags
---------  ---  ----
日本        -5  [a]
=1+1       100  []
\x1b[2J\n    0  []
NULL         1  []
-7           2  []
`},
		{"csv", rows, "\"'=name\",N,Tags\n日本,-5,\"[\"\"a\"\"]\"\n\"'=1+1\",100,[]\n\"\x1b[2J\n\",0,[]\n,1,[]\n-7,2,[]\n"},
		{"json", rows[2:4], `{"=name":"\u001b[2J\n","N":0,"Tags":[]}` + "\n" + `{"=name":null,"N":1,"Tags":[]}` + "\n"},
		{"table", nil, "=name  N  Tags\n-----  -  ----\n"},
		{"csv", nil, "\"'=name\",N,Tags\n"},
		{"json", nil, ""},
	} {
		var out strings.Builder
		p, err := render.New(&out, c.format, m.Schema())
		if err != nil {
			t.Fatal(err)
		}
		b := record.NewBatch(m.Schema())
		if err := errors.Join(m.Fill(b, c.rows), p.Write(b), p.Close()); err != nil || out.String() != c.want {
			t.Errorf("%s: %v\n%s\nwant\n%s", c.format, err, &out, c.want)
		}
	}
	if _, err := render.New(nil, "xml", nil); err == nil {
		t.Error("accepted an unknown format")
	}
}
