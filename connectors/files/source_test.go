package files_test

import (
	"bytes"
	"compress/gzip"
	stdcsv "encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

var schema = record.Schema{{Name: "n", Type: record.Type{Kind: record.Int}}, {Name: "s", Type: record.Type{Kind: record.String}}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%.2000s", diff)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// input is a folder and a source that reads it.
type input struct {
	*testing.T
	dir       string
	newSource func() (connector.Source, error)
	source    connector.Source
	last      connector.Offer
}

func newInput(t *testing.T, c table.Connector, options table.Options) *input {
	in := &input{T: t, dir: filepath.Join(t.TempDir(), "in [1]")}
	must(t, os.Mkdir(in.dir, 0o777))
	in.newSource = func() (connector.Source, error) {
		return c.Source(table.Spec{Columns: schema, Options: options, Dir: in.dir})
	}
	return in
}

// add appends to a file. It sets the time itself, since a test's clock may be a fake.
func (in *input) add(name, text string) {
	path := filepath.Join(in.dir, name)
	must(in, os.MkdirAll(filepath.Dir(path), 0o777))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	must(in, err)
	_, err = f.WriteString(text)
	must(in, err)
	must(in, f.Close())
	must(in, os.Chtimes(path, time.Now(), time.Now()))
}

// restart opens a new source at the position of the one before.
func (in *input) restart() (err error) {
	var position []byte
	if in.source != nil {
		position, err = in.source.Position()
		must(in, err)
	}
	if in.source, err = in.newSource(); err != nil {
		return err
	}
	return in.source.Open(in.Context(), position)
}

// read returns rows as "n s" and rejections as "file:line: why", using a source that was never opened.
func (in *input) read(splits []connector.Split) (rows []string, err error) {
	worker, _ := in.newSource()
	for _, split := range splits {
		err := worker.Read(in.Context(), split, schema, func(b *record.Batch) error {
			raw := b.Origin.Raw
			out := make([]string, len(raw.Values))
			for row, i := range b.Origin.Index {
				out[i] = string(record.AppendText(append(record.AppendText(nil, b.Columns[0], row), ' '), b.Columns[1], row))
			}
			for _, r := range raw.Rejections {
				out[r.Index] = fmt.Sprintf("%s: %.50v", filepath.Base(raw.Locate(r.Index)), r.Err)
			}
			rows = append(rows, out...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (in *input) try(want connector.Want) (rows []string, err error) {
	if in.source == nil {
		if err := in.restart(); err != nil {
			return nil, err
		}
	}
	if in.last, err = in.source.Offer(in.Context(), want); err != nil {
		return nil, err
	}
	must(in, in.source.Advance(in.last.Splits))
	return in.read(in.last.Splits)
}

func (in *input) next(want connector.Want) []string {
	in.Helper()
	rows, err := in.try(want)
	must(in, err)
	return rows
}

var (
	batchQuery = connector.Want{Tasks: 2}
	streaming  = connector.Want{Tasks: 2, Records: 1000}
	here       = table.Options{"path": "."}
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "n,s\n1,é\n2,\"a, \"\"b\"\"\"\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":        clean,
		"Excel":        "\ufeff\"N\";S\r\n1;é\r\n2;\"a, \"\"b\"\"\"\r\n;\r\n",
		"old Mac":      strings.ReplaceAll(clean, "\n", "\r"),
		"doubled CR":   strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"tabs":         "s\textra\tn\né\t\t1\n\n  \na, \"b\"\tx\t2",
		"title":        "sep=,\nReport, first quarter\n\n" + clean,
		"spaces":       " n , s ,\n 1 , é ,\n2, \"a, \"\"b\"\"\" ,\n",
		"no header":    "\ufeff1|é\n2|a, \"b\"\n",
		"joined":       strings.Replace(clean, "2,", "n,s\n2,", 1),
		"gzip":         gzipped(clean),
		"UTF-16":       utf16,
		"gzip, UTF-16": gzipped(utf16),
	} {
		t.Run(name, func(t *testing.T) {
			in := newInput(t, files.CSV, table.Options{"path": "a.csv"})
			in.add("a.csv", text)
			equal(t, in.next(batchQuery), "1 é", `2 a, "b"`)
		})
	}
}

func TestBadCSVRecordsSpoilOnlyThemselves(t *testing.T) {
	in := newInput(t, files.CSV, table.Options{"path": ".", "nullvalue": "NA"})
	in.add("a.csv", "n,s\n1,\"two\nlines\"\n2,\"open\n3,\"c\"\nx,d\n4\n5,e,f\n6,\"g\"h\n7,5\" pipe\n8,caf\xe9\nNA,\"\"\n\"\",\n9,\"open\n10,\"NA")
	equal(t, in.next(batchQuery),
		"1 two\nlines", "a.csv:4: field 2: a quote is not closed", "3 c", `a.csv:6: field n: "x" is not a valid INT`,
		"a.csv:7: expected 2 fields separated by ',', found 1", "a.csv:8: expected 2 fields separated by ',', found 3",
		"a.csv:9: field 2: text follows a closing quote; a quote ins", `7 5" pipe`,
		`a.csv:11: field s: "caf\xe9" is not a valid STRING: it is no`, "null ", "null null",
		"a.csv:14: field 2: a quote is not closed", "a.csv:15: field 2: a quote is not closed")
}

func TestOptions(t *testing.T) {
	in := newInput(t, files.CSV, table.Options{"path": "*.csv", "encoding": "windows-1252", "sep": ":", "header": "false", "decimal": ","})
	in.add("a.csv", "1,0:caf\xe9\n2:s\n")
	equal(t, in.next(batchQuery), "1 café", "2 s")
}

func TestThousandsSeparatorsMustBeInTheirPlaces(t *testing.T) {
	in := newInput(t, files.CSV, table.Options{"path": ".", "sep": ";", "decimal": ",", "thousands": "."})
	in.add("a", "1.234;a\n-12.345.678,0;b\n1234;c\n1.000;d\n")
	equal(t, in.next(batchQuery), "1234 a", "-12345678 b", "1234 c", "1000 d")
	for _, bad := range []string{"1.5", "1.2345", "1234.567", "0.123", ".123", "1.", "1..234", "1,234.567"} {
		in.add("a", bad+";x\n")
		if rows := in.next(batchQuery); len(rows) != 1 || !strings.HasPrefix(rows[0], "a:") {
			t.Errorf("%s gave %q", bad, rows)
		}
	}
}

func TestAHeaderMayLackAnOptionalColumn(t *testing.T) {
	in := newInput(t, files.CSV, table.Options{"path": ".", "optional_columns": "s"})
	in.add("new.csv", "s,n\na,1\n")
	in.add("old.csv", "n,other\n2,b\n")
	equal(t, in.next(batchQuery), "1 a", "2 null")
	in.add("renamed.csv", "number,s\n3,c\n")
	_, err := in.try(batchQuery)
	failsWith(t, err, "optional_columns")
}

func TestAColumnMayHoldTheNameOfTheFile(t *testing.T) {
	for text, c := range map[string]table.Connector{"n\n1\n": files.CSV, "1\n": files.CSV, `{"n":1,"s":"x"}`: files.JSON} {
		in := newInput(t, c, table.Options{"path": ".", "file_name_column": "s"})
		in.add("a", text)
		in.add("sub/b", text)
		equal(t, in.next(batchQuery), "1 a", "1 sub/b")
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for want, options := range map[string]table.Options{
		"option 'path' is required":         {},
		"nowhere: no such file or folder":   {"path": "nowhere/*.csv"},
		"*.tsv: no file matches":            {"path": "*.tsv"},
		"a local path or s3://":             {"path": "gs://bucket/a"},
		"option 'sep' must be one ASCII":    {"path": ".", "sep": "::"},
		"option 'file_name_column' must be": {"path": ".", "file_name_column": "n"},
		"cannot both be '.'":                {"path": ".", "thousands": "."},
		"option 'encoding' must be":         {"path": ".", "encoding": "klingon"},
		`header "n,t" has no column "s"`:    {"path": "a.csv"},
		`header "1,a" has no column "n"`:    {"path": "b.csv", "header": "true"},
		`header has the column "s" twice`:   {"path": "c.csv"},
		"option 'epoch' must be one of au":  {"path": ".", "epoch": "days"},
	} {
		in := newInput(t, files.CSV, options)
		in.add("a.csv", "n,t\n1,a\n")
		in.add("b.csv", "1,a\n")
		in.add("c.csv", "n,s,s\n1,a,b\n")
		_, err := in.try(batchQuery)
		failsWith(t, err, want)
	}
}

func TestEachNewFileAndLineIsReadOnce(t *testing.T) {
	in := newInput(t, files.JSON, here)
	equal(t, in.next(streaming))
	for _, name := range []string{"b", "day=1/c", "a", ".hidden", "_tmp/d"} {
		in.add(name, fmt.Sprintf("{\"s\":%q}\n", name))
	}
	equal(t, in.next(streaming), "null a", "null b", "null day=1/c")
	if len(in.last.Splits) != 1 || !in.last.Partitions[0].Unordered {
		t.Errorf("offered %+v", in.last)
	}
	in.add("a", "\n{\"n\":1}\nbad\n")
	equal(t, in.next(connector.Want{Records: 10, Known: true}))
	must(t, in.restart())
	equal(t, in.next(streaming), "1 null", `a:4: invalid JSON at byte 1: expected an object, found `)

	must(t, os.Rename(in.dir, in.dir+".away"))
	equal(t, in.next(streaming))
	must(t, os.Rename(in.dir+".away", in.dir))
	must(t, os.Chtimes(filepath.Join(in.dir, "a"), time.Time{}, time.Unix(1, 0)))
	equal(t, in.next(streaming))
}

func TestARenamedFileIsNotReadAgain(t *testing.T) {
	in := newInput(t, files.JSON, here)
	rename := func(from, to string) { must(t, os.Rename(filepath.Join(in.dir, from), filepath.Join(in.dir, to))) }
	in.add("a.json.tmp", "{\"n\":1}\n")
	in.add("b", "{\"n\":2}\n")
	must(t, in.restart())
	equal(t, in.next(streaming), "1 null", "2 null")

	in.add("a.json.tmp", "{\"n\":3}\n")
	rename("a.json.tmp", "a.json")
	rename("b", "done")
	must(t, in.restart())
	equal(t, in.next(streaming), "3 null")
	must(t, in.restart())
	equal(t, in.next(streaming))

	// Another file is new, even with the bytes of one that has gone.
	must(t, os.Remove(filepath.Join(in.dir, "done")))
	in.add("done.2", "{\"n\":2}\n")
	must(t, os.Chtimes(filepath.Join(in.dir, "done.2"), time.Time{}, time.Unix(1, 0)))
	equal(t, in.next(streaming), "2 null")
}

func TestARenameOntoAnOldNameOrBeforeACrashIsFollowed(t *testing.T) {
	in := newInput(t, files.JSON, here)
	path := func(name string) string { return filepath.Join(in.dir, name) }
	in.add("a", "{\"n\":1}\n")
	must(t, in.restart())
	equal(t, in.next(streaming), "1 null")
	must(t, os.Remove(path("a")))
	in.add("a.tmp", "{\"n\":22}\n")
	equal(t, in.next(streaming), "22 null")
	must(t, os.Rename(path("a.tmp"), path("a")))
	equal(t, in.next(streaming))

	checkpoint, err := in.source.Position()
	must(t, err)
	must(t, os.Rename(path("a"), path("done")))
	equal(t, in.next(streaming))
	in.add("a", "{\"n\":333}\n")
	equal(t, in.next(streaming), "333 null")
	must(t, errors.Join(in.source.Open(t.Context(), checkpoint), in.source.Advance(in.last.Splits)))
	equal(t, in.next(streaming))
}

func TestAFileThatIsRemovedHalfReadIsAnError(t *testing.T) {
	options := maps.Clone(here)
	in := newInput(t, files.JSON, options)
	in.add("a", strings.Repeat("{\"n\":1}\n", 100))
	in.add("b", "{\"n\":2}\n")
	in.next(connector.Want{Records: 10})
	must(t, os.Remove(filepath.Join(in.dir, "a")))
	for range 2 {
		_, err := in.try(streaming)
		failsWith(t, err, "of its 800 bytes")
		must(t, in.restart())
	}
	options["on_data_loss"] = "continue"
	must(t, in.restart())
	equal(t, in.next(streaming), "2 null")
}

func TestAFileThatComesBackIsNotReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInput(t, files.CSV, here)
		in.add("a", "1,a\n")
		in.add("sub/b", "2,b\n")
		equal(t, in.next(streaming), "1 a", "2 b")
		away := func(folder string, d time.Duration) {
			must(t, os.Rename(folder, in.dir+".real"))
			must(t, os.Mkdir(folder, 0o777))
			equal(t, in.next(streaming))
			time.Sleep(d)
			must(t, in.restart())
			equal(t, in.next(streaming))
			must(t, os.Remove(folder))
			must(t, os.Rename(in.dir+".real", folder))
		}
		const day = 24 * time.Hour
		away(in.dir, 30*day)
		equal(t, in.next(streaming))
		away(filepath.Join(in.dir, "sub"), 6*day)
		in.add("sub/b", "3,b\n")
		equal(t, in.next(streaming), "3 b")
		away(filepath.Join(in.dir, "sub"), 8*day)
		equal(t, in.next(streaming), "2 b", "3 b")

		for _, text := range []string{"4,a\n", "5,longer\n", "6,a\n"} {
			must(t, os.Remove(filepath.Join(in.dir, "a")))
			equal(t, in.next(streaming))
			in.add("a", text)
			equal(t, in.next(streaming), strings.Replace(strings.TrimSpace(text), ",", " ", 1))
		}
	})
}

func TestAChangedFileIsAnError(t *testing.T) {
	for _, replacement := range []string{"", "{\"n\":2}\n", "{\"n\":2}\n{\"n\":3}\n"} {
		in := newInput(t, files.JSON, here)
		in.add("a", "{\"n\":1}\n")
		equal(t, in.next(streaming), "1 null")
		splits := in.last.Splits
		must(t, os.Remove(filepath.Join(in.dir, "a")))
		_, err := in.read(splits)
		failsWith(t, err, "is gone, but a batch still needs it")

		in.add("a", replacement)
		_, err = in.read(splits)
		failsWith(t, err, "has changed, but a batch still needs it")
		_, err = in.try(streaming)
		failsWith(t, err, "has changed since it was read")
	}
}

func TestAFileWrittenAByteAtATimeIsNeverMisread(t *testing.T) {
	const lines = "{\"n\":12,\"s\":\"}\"}\r\n{\"n\":34,\"s\":\"a\\nb\"}\n"
	for _, c := range []struct {
		table.Connector
		text string
	}{{files.JSON, lines}, {files.JSON, gzipped(lines)}, {files.CSV, "n,s\r\n12,}\r\n34,\"a\nb\"\r\n"}} {
		synctest.Test(t, func(t *testing.T) {
			in := newInput(t, c.Connector, here)
			var rows []string
			for i := range len(c.text) {
				in.add("a", c.text[i:i+1])
				rows = append(rows, in.next(streaming)...)
				time.Sleep(30 * time.Second)
			}
			equal(t, rows, "12 }", "34 a\nb")
		})
	}
}

func TestALastLineWithNoEndIsReadOnceTheFileIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInput(t, files.CSV, here)
		in.add("a", "1,a\n2,b")
		equal(t, in.next(streaming), "1 a")
		equal(t, in.next(streaming))
		if !in.last.Partitions[0].Blocked {
			t.Error("the partition is not blocked")
		}
		time.Sleep(time.Minute)
		equal(t, in.next(streaming), "2 b")

		in.add("b", "3,c\n4,d")
		equal(t, in.next(streaming), "3 c")
		equal(t, in.next(connector.Want{Records: 10, Known: true}), "4 d")

		in.add("a", "ee\n")
		_, err := in.try(streaming)
		failsWith(t, err, "has since grown")
	})
}

func TestLargeFilesAreCutBetweenRecords(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var jsonText, csvText bytes.Buffer
	var jsonRows, csvRows []string
	w, csvLine := stdcsv.NewWriter(&csvText), 3
	csvText.WriteString("A title\nn,s\n")
	for i := range 30000 {
		n, s := fmt.Sprint(i), "<"+strings.Repeat([]string{"x", "7,\"y\"\n", "\n"}[r.IntN(3)], r.IntN(30))+">"
		jsonRow, csvRow := n+" "+s, n+" "+s
		if r.IntN(1000) == 0 {
			const why = `field n: "?" is not a valid INT`
			n, jsonRow, csvRow = "?", fmt.Sprintf("a:%d: %s", i+1, why), fmt.Sprintf("a:%d: %s", csvLine, why)
		}
		fmt.Fprintf(&jsonText, "{\"n\":%q,\"s\":%q}\n", n, s)
		must(t, w.Write([]string{n, s}))
		jsonRows, csvRows, csvLine = append(jsonRows, jsonRow), append(csvRows, csvRow), csvLine+1+strings.Count(s, "\n")
	}
	w.Flush()
	for _, c := range []struct {
		table.Connector
		text string
		rows []string
	}{{files.JSON, jsonText.String(), jsonRows}, {files.CSV, csvText.String(), csvRows}} {
		in := newInput(t, c.Connector, here)
		in.add("a", c.text)
		equal(t, in.next(connector.Want{Tasks: 3}), c.rows...)
		if len(in.last.Splits) != 3 {
			t.Errorf("%s: %d splits for 3 tasks", c.Name, len(in.last.Splits))
		}

		in.source = nil
		rows := in.next(connector.Want{Records: 1})
		for in.last.Partitions[0].Backlog {
			batch := in.next(connector.Want{Records: 4000, Tasks: 2})
			if len(batch) > 5000 {
				t.Errorf("%s: %d records in a batch of 4000", c.Name, len(batch))
			}
			rows = append(rows, batch...)
		}
		equal(t, rows, c.rows...)
	}
}

func TestOversizedAndDamagedInputIsRejected(t *testing.T) {
	in := newInput(t, files.JSON, here)
	long := strings.Repeat("x", 1<<20)
	in.add("a", "{\"n\":1,\"long\":\""+long+"\"}\n"+strings.Repeat(long, 17)+"\n{\"n\":2}\n")
	whole := gzipped("{\"n\":3}\n")
	in.add("b", whole[:len(whole)-4])
	equal(t, in.next(connector.Want{Tasks: 1}),
		"1 null", "a:2: the record is larger than 16 MiB", "2 null", "3 null", "b:2: the gzip data is damaged or cut short, at or befor")
}

func BenchmarkRead(b *testing.B) {
	const records = 200_000
	for _, c := range []struct {
		name      string
		connector table.Connector
		line      string
		columns   record.Schema
	}{
		{"json/short", files.JSON, `{"n":%d,"s":"user-1234567","ts":1700000000000}` + "\n", schema},
		{"json/250B", files.JSON, `{"n":%d,"s":"user-1234567","pad":"` + strings.Repeat("x", 210) + "\"}\n", schema},
		{"csv", files.CSV, "%d,user-1234567\n", schema},
	} {
		b.Run(c.name, func(b *testing.B) {
			var text []byte
			for i := range records {
				text = fmt.Appendf(text, c.line, i)
			}
			path := filepath.Join(b.TempDir(), "a")
			must(b, os.WriteFile(path, text, 0o666))
			source, err := c.connector.Source(table.Spec{Columns: schema, Options: table.Options{"path": path}})
			must(b, err)
			must(b, source.Open(b.Context(), nil))
			for b.Loop() {
				offer, err := source.Offer(b.Context(), batchQuery)
				must(b, err)
				for _, split := range offer.Splits {
					must(b, source.Read(b.Context(), split, c.columns, func(*record.Batch) error { return nil }))
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*records), "ns/record")
		})
	}
}

// Comparing each file that has gone with each new one would open them 18 million times.
func TestThousandsOfFilesWithOneSizeAndTimeAreToldApart(t *testing.T) {
	const count = 3000
	in, all := newInput(t, files.JSON, here), streaming
	all.Records = 1e6
	add := func(name string, n int) {
		in.add(name, fmt.Sprintf("{\"n\":%d}\n", 100_000+n))
		must(t, os.Chtimes(in.path(name), time.Unix(1e9, 0), time.Unix(1e9, 0)))
	}
	for i := range count {
		add(fmt.Sprint("old", i), i)
	}
	if rows := in.next(all); len(rows) != count {
		t.Fatalf("it read %d files", len(rows))
	}
	var want []string
	for i := range count {
		if i%100 == 0 { // a copy that keeps its time, as a move to another disk does
			add(fmt.Sprint("moved", i), i)
		} else {
			add(fmt.Sprint("new", i), count+i)
			want = append(want, fmt.Sprint(100_000+count+i, " null"))
		}
	}
	for i := range count {
		must(t, os.Remove(in.path(fmt.Sprint("old", i))))
	}
	equal(t, slices.Sorted(slices.Values(in.next(all))), want...)
}
