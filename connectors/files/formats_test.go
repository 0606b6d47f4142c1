package files_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/connectors/connectortest"
	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/s3test"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// place is a table of files.
type place struct {
	*testing.T
	connector table.Connector
	Columns   record.Schema
	Options   table.Options
}

func (p place) spec() table.Spec { return table.Spec{Columns: p.Columns, Options: p.Options} }

func local(t *testing.T, c table.Connector, columns record.Schema) place {
	return place{t, c, columns, table.Options{"path": t.TempDir()}}
}

func onS3(t *testing.T, c table.Connector, columns record.Schema) place {
	bucket, s3 := s3test.Bucket(t)
	return place{t, c, columns, table.Options{
		"path": bucket + "/a table/", "endpoint": s3.Endpoint, "region": s3.Region, "access_key": s3.AccessKey, "secret_key": s3.SecretKey,
	}}
}

func (p place) with(pairs ...string) place {
	p.Options = maps.Clone(p.Options)
	for i := 0; i < len(pairs); i += 2 {
		p.Options[pairs[i]] = pairs[i+1]
	}
	return p
}

func (p place) as(columns string) place {
	p.Columns = rowtest.Schema(p, columns)
	return p
}

func (p place) source() connector.Source {
	source, err := p.connector.Source(p.spec())
	must(p, err)
	return source
}

func (p place) sink() connector.Sink {
	sink, err := p.connector.Sink(p.spec())
	must(p, err)
	return sink
}

func (p place) write(rows ...string) *record.Batch {
	b := rowtest.Batch(p, p.Columns, rows...)
	must(p, rowtest.Write(p, p.sink(), p.Columns, b))
	return b
}

func (p place) read() []string {
	rows, err := rowtest.Read(p, p.source(), p.Columns)
	must(p, err)
	return rows
}

func (p place) tree() storage.Tree {
	o := p.Options
	tree, err := storage.OpenTree(o["path"], storage.S3Config{Endpoint: o["endpoint"], Region: o["region"], AccessKey: o["access_key"], SecretKey: o["secret_key"]})
	must(p, err)
	return tree
}

// folders returns the folder of each visible file.
func (p place) folders() (folders []string) {
	entries, err := p.tree().Walk(p.Context(), func(name string) bool { return name[0] != '_' })
	must(p, err)
	for _, e := range entries {
		folders = append(folders, filepath.Dir(e.Name))
	}
	slices.Sort(folders)
	return folders
}

func eachPlace(t *testing.T, test func(*testing.T, func(*testing.T) place)) {
	for name, at := range map[string]func(*testing.T, table.Connector, record.Schema) place{"local": local, "S3": onS3} {
		for _, c := range []table.Connector{files.JSON, files.CSV, files.Parquet, files.Text} {
			if name == "S3" && c.Name != "json" && c.Name != "parquet" || testing.Short() && c.Name != "parquet" {
				continue
			}
			t.Run(name+"/"+c.Name, func(t *testing.T) {
				t.Parallel()
				test(t, func(t *testing.T) place { return at(t, c, connectortest.Schema) })
			})
		}
	}
}

func TestSinkContract(t *testing.T) {
	eachPlace(t, func(t *testing.T, fresh func(*testing.T) place) {
		connectortest.Sink(t, func(t *testing.T) connectortest.Target {
			p := fresh(t).with("roll_size", "2MB")
			return connectortest.Target{New: p.sink, Read: func() (ns []int64) {
				source := p.source()
				must(t, source.Open(t.Context(), nil))
				offer, err := source.Offer(t.Context(), connector.Want{Tasks: 2})
				must(t, err)
				for _, split := range offer.Splits {
					must(t, source.Read(t.Context(), split, p.Columns, func(b *record.Batch) error {
						if ns = append(ns, b.Columns[0].Ints...); len(b.Origin.Raw.Rejections) > 0 {
							return b.Origin.Raw.Rejections[0].Err
						}
						return nil
					}))
				}
				return ns
			}}
		})
	})
}

func TestSourceContract(t *testing.T) {
	eachPlace(t, func(t *testing.T, fresh func(*testing.T) place) {
		connectortest.Source(t, func(t *testing.T) connectortest.Input {
			p := fresh(t)
			return connectortest.Input{New: p.source, Add: func(ns []int64) {
				must(t, p.tree().Create(t.Context(), fmt.Sprint("k=v/", ns[0]), func(w io.Writer) error { return writeNumbers(w, p.connector.Name, ns) }))
			}}
		})
	})
}

func writeNumbers(w io.Writer, format string, ns []int64) (err error) {
	if format == "parquet" {
		file, b := parquet.NewWriter(w, connectortest.Schema, ""), record.NewBatch(connectortest.Schema)
		for part := range slices.Chunk(ns, record.BatchRows) {
			if b.Len, b.Columns[0].Ints = len(part), part; err == nil {
				err = file.Write(b)
			}
		}
		return errors.Join(err, file.Close())
	}
	var text []byte
	for _, n := range ns {
		text = fmt.Appendf(text, map[string]string{"json": `{"n":%d}`, "csv": "%d", "text": "%d"}[format]+"\n", n)
	}
	_, err = w.Write(text)
	return err
}

func TestEveryTypeIsWrittenAndReadBack(t *testing.T) {
	for _, codec := range parquet.Codecs {
		p := local(t, files.Parquet, nil).as(rowtest.AllColumns).with("compression", codec)
		rows := slices.Repeat(rowtest.AllRows, 1000)
		p.write(rows...)
		equal(t, p.read(), rows...)
		inferred, err := p.connector.Infer(t.Context(), p.spec())
		must(t, err)
		equal(t, []string{inferred.String()}, rowtest.Inferred(p.Columns))
	}
}

func TestParquetColumnsAreConvertedByName(t *testing.T) {
	p := local(t, files.Parquet, nil).as("n BIGINT, s STRING, st STRUCT<a: INT, b: INT>, d INTERVAL DAY TO SECOND")
	p.write(`{"n":1,"s":"2026-01-31","st":{"a":1,"b":2},"d":"1s"}`, `{"n":300,"s":"2026-01-01"}`, `{"n":3}`)
	rows := p.as("S DATE, n TINYINT, st STRUCT<B: STRING, c: INT>, absent INT, d INTERVAL DAY TO SECOND").read()
	equal(t, rows, `{"S":"2026-01-31","n":1,"st":{"B":"2","c":null},"absent":null,"d":"INTERVAL '0 00:00:01' DAY TO SECOND"}`,
		`malformed: field n: "300" is not a valid TINYINT: it is out of range`, `{"S":null,"n":3,"st":null,"absent":null,"d":null}`)
}

func TestLargeParquetFilesAreCutAtRowGroups(t *testing.T) {
	p, ns := local(t, files.Parquet, connectortest.Schema), make([]int64, 4<<20)
	for i := range ns {
		ns[i] = int64(i)
	}
	must(t, p.tree().Create(t.Context(), "a", func(w io.Writer) error { return writeNumbers(w, "parquet", ns) }))
	source := p.source()
	must(t, source.Open(t.Context(), nil))
	var got []int64
	var sizes []string
	for range 3 {
		offer, err := source.Offer(t.Context(), connector.Want{Records: 2 << 20, Tasks: 2})
		must(t, errors.Join(err, source.Advance(offer.Splits)))
		for _, split := range offer.Splits {
			must(t, source.Read(t.Context(), split, p.Columns, func(b *record.Batch) error { got = append(got, b.Columns[0].Ints...); return nil }))
		}
		sizes = append(sizes, fmt.Sprint(len(offer.Splits), " splits"))
	}
	if equal(t, sizes, "2 splits", "2 splits", "0 splits"); !slices.Equal(got, ns) {
		t.Errorf("read %d rows of %d", len(got), len(ns))
	}
}

func TestDamagedParquetIsAnError(t *testing.T) {
	t.Parallel()
	p := local(t, files.Parquet, nil).as(rowtest.AllColumns)
	p.write(rowtest.AllRows...)
	names, _ := filepath.Glob(filepath.Join(p.Options["path"], "*.parquet"))
	whole, err := os.ReadFile(names[0])
	must(t, err)
	must(t, os.WriteFile(names[0], whole[:len(whole)/2], 0o666))
	_, err = rowtest.Read(t, p.source(), p.Columns)
	failsWith(t, err, "not a whole Parquet file")

	source := p.source() // a stream waits for the rest
	must(t, source.Open(t.Context(), nil))
	if offer, err := source.Offer(t.Context(), connector.Want{Records: 10}); err != nil || len(offer.Splits) > 0 || !offer.Partitions[0].Blocked {
		t.Errorf("offered %+v, %v", offer, err)
	}
	failures := 0
	for i := 0; i < len(whole); i += 23 {
		must(t, os.WriteFile(names[0], slices.Concat(whole[:i], []byte{whole[i] ^ 4}, whole[i+1:]), 0o666))
		if _, err := rowtest.Read(t, p.source(), p.Columns); err != nil {
			failures++
		}
	}
	if failures < len(whole)/23/5 { // the rest are in statistics and names, or cost a column its name
		t.Errorf("only %d of %d flipped bits were noticed", failures, len(whole)/23)
	}
}

func TestPartitionedOutputIsReadBack(t *testing.T) {
	for _, c := range []table.Connector{files.JSON, files.CSV, files.Parquet, files.Text} {
		p := local(t, c, nil).as("day DATE, n BIGINT, k STRING").with("partition_by", "day, K")
		rows := []string{
			`{"day":"2026-01-01","n":1,"k":"../a=b%2F é"}`, `{"day":"2026-01-02","n":2,"k":"x"}`, `{"day":"2026-01-02","n":3,"k":"x"}`, `{"day":null,"n":4,"k":""}`,
			`{"day":null,"n":5,"k":"__HIVE_DEFAULT_PARTITION__"}`,
		}
		b := p.write(append(rows, `{"n":6,"k":"`+strings.Repeat("/", 100)+`"}`)...)
		equal(t, p.folders(), "day=2026-01-01/k=..%2Fa%3Db%252F%20é", "day=2026-01-02/k=x",
			"day=__HIVE_DEFAULT_PARTITION__/k=", "day=__HIVE_DEFAULT_PARTITION__/k=%5F_HIVE_DEFAULT_PARTITION__")
		equal(t, slices.Sorted(slices.Values(p.read())), rows...)
		equal(t, rowtest.Text(p.Columns, b)[5:], "refused: its k would make a folder's name of more than 255 bytes")
		p.Columns = nil
		inferred, err := p.connector.Infer(t.Context(), p.spec())
		must(t, err)
		equal(t, []string{inferred[1:].String()}, "day: DATE, k: STRING")
	}
}

func TestEachFolderKeepsItsOrderInFewFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []table.Connector{files.CSV, files.Parquet} {
		for size, mostFiles := range map[string]int{"128MB": 20, "64KB": 200} {
			p := local(t, c, nil).as("k INT, n INT").with("partition_by", "k", "roll_size", size)
			sink, out := p.sink(), rowtest.Output(p.Columns)
			must(t, sink.Open(t.Context(), out, connector.Resume{}))
			const batches, rows = 5, 20_000
			for batch := range int64(batches) {
				w, err := sink.Begin(t.Context(), out, batch+1, 0)
				must(t, err)
				b := record.NewBatch(p.Columns)
				for n := batch * rows; n < (batch+1)*rows; n++ { // half of them for folder 0
					b.Columns[0].Ints, b.Columns[1].Ints = append(b.Columns[0].Ints, n%2*(n/2%20)), append(b.Columns[1].Ints, n)
					if b.Len++; b.Len == 1000 {
						must(t, w.Write(b))
						b.Reset()
					}
				}
				receipt, err := w.Finish()
				must(t, errors.Join(err, sink.Commit(t.Context(), batch+1, [][]byte{receipt})))
			}
			must(t, errors.Join(sink.Flush(t.Context()), sink.Close()))
			all, last := p.read(), map[int]int{0: -1}
			for _, text := range all {
				var row struct{ K, N int }
				if must(t, json.Unmarshal([]byte(text), &row)); row.N <= last[row.K] {
					t.Fatalf("%s follows %d", text, last[row.K])
				}
				last[row.K] = row.N
			}
			if len(all) != batches*rows || len(p.folders()) > mostFiles {
				t.Errorf("%s at %s: %d rows in %d files", c.Name, size, len(all), len(p.folders()))
			}
		}
	}
}

func TestRowsCommittedBeforeAnEditKeepTheirColumns(t *testing.T) {
	for _, c := range []table.Connector{files.CSV, files.Parquet} {
		before := local(t, c, nil).as("a STRING, b INT")
		crashed, out := before.sink(), rowtest.Output(before.Columns)
		must(t, crashed.Open(t.Context(), out, connector.Resume{}))
		old := rowtest.Batch(t, before.Columns, `{"a":"x","b":1}`)
		must(t, errors.Join(rowtest.Commit(t, crashed, out, 1, old, old), crashed.Close()))

		after := before.as("b INT, a STRING")
		sink := after.sink()
		out.Epoch, out.Schema = 2, after.Columns
		must(t, sink.Open(t.Context(), out, connector.Resume{Done: 1, Planned: 1}))
		must(t, errors.Join(rowtest.Commit(t, sink, out, 2, rowtest.Batch(t, after.Columns, `{"a":"y","b":2}`)), sink.Flush(t.Context()), sink.Close()))
		equal(t, before.read(), `{"a":"x","b":1}`, `{"a":"x","b":1}`, `{"a":"y","b":2}`)
	}
}

func TestTextKeepsBlankLinesAndRefusesLineBreaks(t *testing.T) {
	p := local(t, files.Text, nil).as("line STRING")
	b := p.write(`{"line":" a"}`, `{"line":""}`, `{"line":"b\nc"}`, `{}`, `{"line":"d"}`)
	equal(t, p.read(), `{"line":" a"}`, `{"line":""}`, `{"line":"d"}`)
	if len(b.Origin.Raw.Rejections) != 2 {
		t.Errorf("rejected %v", b.Origin.Raw.Rejections)
	}
}

func TestAnObjectThatMayHaveBeenRenamedIsAnError(t *testing.T) {
	p := onS3(t, files.Text, nil).as("line STRING")
	upload := func(name, line string) {
		must(t, p.tree().Create(t.Context(), name, func(w io.Writer) error {
			_, err := io.WriteString(w, strings.Repeat(line, 4000))
			return err
		}))
	}
	var position []byte
	// run reads on from the position, and returns whether there was anything new.
	run := func(p place) (found bool, after []byte, err error) {
		source := p.source()
		must(t, source.Open(t.Context(), position))
		offer, err := source.Offer(t.Context(), connector.Want{Records: 1e6})
		if err == nil {
			must(t, source.Advance(offer.Splits))
			after, err = source.Position()
		}
		return len(offer.Splits) > 0, after, err
	}
	expect := func(p place, want bool) []byte {
		t.Helper()
		found, after, err := run(p)
		if err != nil || found != want {
			t.Fatalf("found new records: %t, with the error %v", found, err)
		}
		return after
	}
	upload("a", "old\n")
	position = expect(p, true)
	must(t, p.tree().Remove(t.Context(), "a"))
	upload("b", "new\n")
	position = expect(p, true)

	must(t, p.tree().Remove(t.Context(), "b"))
	upload("done/b", "new\n")
	_, _, err := run(p)
	failsWith(t, err, "option renamed")
	expect(p.with("renamed", "read"), true)
	position = expect(p.with("renamed", "skip"), false)
	expect(p, false)
}

func TestAnEditInTheMiddleOfAFileIsAnError(t *testing.T) {
	p := local(t, files.Text, nil).as("line STRING")
	path := filepath.Join(p.Options["path"], "a")
	save := func(middle string, age time.Duration) {
		half := strings.Repeat("line\n", 2000)
		must(t, errors.Join(os.WriteFile(path, []byte(half+middle+half), 0o666), os.Chtimes(path, time.Time{}, time.Now().Add(-age))))
	}
	save("old\n", time.Hour)
	source := p.source()
	must(t, source.Open(t.Context(), nil))
	offer, err := source.Offer(t.Context(), connector.Want{Records: 1e6})
	must(t, errors.Join(err, source.Advance(offer.Splits)))
	for _, age := range []time.Duration{2 * time.Hour, time.Minute} { // as after cp -p from an older file, and after an edit
		save("new\n", age)
		_, err = source.Offer(t.Context(), connector.Want{Records: 1e6})
		failsWith(t, err, "option touched")
	}

	position, err := source.Position()
	source = p.with("touched", "ignore").source()
	must(t, errors.Join(err, source.Open(t.Context(), position)))
	if offer, err := source.Offer(t.Context(), connector.Want{Records: 1e6}); err != nil || len(offer.Splits) > 0 {
		t.Errorf("offered %+v, %v", offer, err)
	}
}
