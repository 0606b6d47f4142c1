package main

import (
	"fmt"
	"os"
	"slices"
	"sync"
)

const (
	columns     = "(id BIGINT, visitor STRING, page STRING, kind STRING, cost DECIMAL(10,2), score DOUBLE, ts TIMESTAMP)"
	duckColumns = "columns = {id: 'BIGINT', visitor: 'TEXT', page: 'TEXT', kind: 'TEXT', cost: 'DECIMAL(10,2)', score: 'DOUBLE', ts: 'TIMESTAMP'}"
	pgColumns   = "(id bigint %s, visitor text, page text, kind text, cost numeric(10,2), score float8, ts timestamptz)"
	// everything makes a reader decode every value, and do little else. Its filter, which
	// drops nothing, keeps DuckDB from answering out of a Parquet file's statistics.
	everything = "SELECT count(*) AS n, max(id), max(visitor), max(page), max(kind), max(cost), max(score), max(ts) FROM %s WHERE score <> id + 0.0005"
	lines      = "(value STRING) USING text OPTIONS (path 'in.jsonl')"
)

func generate() string {
	return fmt.Sprintf(`CREATE TABLE t AS SELECT id, md5((hash(id) %% 1000000)::TEXT) AS visitor, '/products/' || hash(id + 1) %% 5000 AS page,
			['view', 'click', 'purchase'][(hash(id + 2) %% 3)::INT + 1] AS kind, (hash(id + 3) %% 10000 / 100)::DECIMAL(10,2) AS cost,
			hash(id + 4) %% 1000000 / 1000 AS score, TIMESTAMP '2026-01-01' + to_milliseconds(id * 37) AS ts FROM range(%d) AS r(id);
		COPY t TO 'in.jsonl' (FORMAT json); COPY t TO 'in.csv'; COPY t TO 'in.parquet';
		COPY (FROM t LIMIT 0) TO 'none.csv'; COPY (FROM t LIMIT %d) TO 'few.csv'; COPY (FROM t LIMIT %[2]d) TO 'few.jsonl.gz' (FORMAT json)`, *rows, *rows/4)
}

func printed(output string) (string, error) { return output, nil }

// counted counts the rows that a trial's query finds.
func counted(t trial) func(string) (string, error) {
	return func(string) (string, error) {
		c, err := t()
		return c.output, err
	}
}

func file(format, path string) string {
	return fmt.Sprintf("%s USING %s OPTIONS (path '%s')", columns, format, path)
}

func scan(table string) trial {
	return query("CREATE TABLE t " + table + "; " + fmt.Sprintf(everything, "t"))
}
func tally(table string) trial {
	return query("CREATE TABLE t " + table + "; SELECT count(*) AS n FROM t")
}

func cases(s *servers) []benchCase {
	return slices.Concat(fileCases(), s3Cases(s), kafkaCases(s), postgresCases(s), replicationCases(s), []benchCase{{
		name: "HTTP, write", rows: *rows, prepare: func() error { s.posted.Store(0); return nil },
		ours:  pipeline(file("parquet", "in.parquet"), "http OPTIONS (url '"+s.web+"/rows', format 'jsonl')"),
		count: func(string) (string, error) { return fmt.Sprint(s.posted.Load()), nil },
	}})
}

func fileCases() (all []benchCase) {
	read := func(name string, rows int, ours, theirs trial) {
		all = append(all, benchCase{name: name + ", read", rows: rows, ours: ours, reference: "DuckDB", theirs: theirs, count: printed})
	}
	read("JSON", *rows, scan(file("json", "in.jsonl")), duckdb(fmt.Sprintf(everything, "read_json('in.jsonl', "+duckColumns+")")))
	read("JSON in gzip", *rows/4, scan(file("json", "few.jsonl.gz")), duckdb(fmt.Sprintf(everything, "read_json('few.jsonl.gz', "+duckColumns+")")))
	read("CSV", *rows, scan(file("csv", "in.csv")), duckdb(fmt.Sprintf(everything, "read_csv('in.csv', auto_detect = false, header = true, "+duckColumns+")")))
	read("Parquet", *rows, scan(file("parquet", "in.parquet")), duckdb(fmt.Sprintf(everything, "'in.parquet'")))
	read("Text", *rows, query("CREATE TABLE t "+lines+"; SELECT count(*) AS n, max(value) FROM t"),
		duckdb("SELECT count(*), max(value) FROM read_csv('in.jsonl', auto_detect = false, sep = '|', quote = '', escape = '', columns = {value: 'TEXT'})"))

	write := func(name, format, ours, theirs string) {
		all = append(all, benchCase{
			name: name + ", write", rows: *rows, prepare: func() error { return os.RemoveAll("out") }, count: counted(tally(file(format, "out"))),
			ours:      pipeline(file("parquet", "in.parquet"), format+" OPTIONS (path 'out'"+ours+")"),
			reference: "DuckDB", theirs: duckdb("COPY (FROM 'in.parquet') TO 'out' (FORMAT " + format + ", " + theirs + ")"),
		})
	}
	write("JSON", "json", "", "PER_THREAD_OUTPUT")
	write("CSV", "csv", "", "PER_THREAD_OUTPUT")
	write("Parquet", "parquet", "", "PER_THREAD_OUTPUT")
	write("Parquet in folders", "parquet", ", partition_by 'kind'", "PARTITION_BY (kind)")
	return all
}

func s3Cases(s *servers) []benchCase {
	prefix := 0
	table := func() string { return file("parquet", fmt.Sprint(s.bucket, "/", prefix)) }
	write := func() (cost, error) {
		prefix++
		return pipeline(file("parquet", "in.parquet"), table()[len(columns+" USING "):])()
	}
	return []benchCase{
		{name: "Parquet on S3, write", rows: *rows, ours: write, count: func(string) (string, error) { return counted(tally(table()))("") }},
		{name: "Parquet on S3, read", rows: *rows, prepare: once(write), ours: func() (cost, error) { return scan(table())() }, count: printed},
	}
}

// once turns a trial into a prepare function, which runs it only the first time.
func once(t trial) func() error {
	return sync.OnceValue(func() error {
		_, err := t()
		return err
	})
}

func kafkaCases(s *servers) (all []benchCase) {
	for _, format := range []string{"text", "json", "csv", "avro", "protobuf"} {
		topic, from, declared := "", file("parquet", "in.parquet"), columns
		if format == "text" {
			from, declared = lines, "(value STRING)"
		}
		using := func() string {
			options := fmt.Sprintf("brokers '%s', topic '%s', format '%s'", s.brokers, topic, format)
			if format == "avro" || format == "protobuf" {
				options += fmt.Sprintf(", registry '%s'", s.web)
			}
			return "kafka OPTIONS (" + options + ")"
		}
		produce := func() (cost, error) { return pipeline(from, using())() }
		write := benchCase{
			name: "Kafka, " + format + ", write", rows: *rows, ours: produce,
			prepare: func() (err error) { topic, err = s.replaceTopic(); return err },
			count:   func(string) (string, error) { return counted(tally(declared + " USING " + using()))("") },
		}
		read := benchCase{
			name: "Kafka, " + format + ", read", rows: *rows, count: printed,
			ours: func() (cost, error) { return scan(declared + " USING " + using())() },
		}
		read.prepare = func() error {
			if topic != "" { // the write case has already filled the topic
				return nil
			}
			if err := write.prepare(); err != nil {
				return err
			}
			return once(produce)()
		}
		if format == "text" {
			write.reference, write.theirs = "kcat", func() (cost, error) {
				return command("kcat", "-P", "-b", s.brokers, "-t", topic,
					"-X", "enable.idempotence=true", "-X", "batch.num.messages=100000", "-X", "linger.ms=20", "-l", "in.jsonl")()
			}
			read.ours = func() (cost, error) {
				return query("CREATE TABLE t " + declared + " USING " + using() + "; SELECT count(*) AS n, max(value) FROM t")()
			}
			read.reference, read.theirs = "kcat", func() (cost, error) {
				c, err := command("kcat", "-C", "-b", s.brokers, "-t", topic, "-q", "-c", fmt.Sprint(*rows), "-f", ".",
					"-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2000000", "-X", "fetch.wait.max.ms=10")()
				c.output = fmt.Sprint(len(c.output))
				return c, err
			}
		}
		all = append(all, write, read)
	}
	return all
}

func psql(url string, statements ...string) trial {
	args := []string{url, "-qAtX", "-v", "ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	return command("psql", args...)
}

func postgresCases(s *servers) []benchCase {
	psql := func(statements ...string) trial { return psql(s.postgres, statements...) }
	create := func(key string, more ...string) func() error {
		return func() error {
			recreate := "DROP TABLE IF EXISTS bench, streamd_markers, streamd_undo_bench; CREATE TABLE bench " + fmt.Sprintf(pgColumns, key)
			_, err := psql(slices.Concat([]string{recreate}, more, []string{"CHECKPOINT"})...)()
			return err
		}
	}
	const load = `\copy bench FROM few.csv CSV HEADER`
	using, count := "postgres OPTIONS (url '"+s.postgres+"', table 'bench'", counted(psql("SELECT count(*) FROM bench"))
	return []benchCase{
		{
			name: "PostgreSQL, append", rows: *rows / 4, prepare: create(""), count: count,
			ours: pipeline(file("csv", "few.csv"), using+")"), reference: `psql \copy`, theirs: psql(load),
		}, {
			name: "PostgreSQL, upsert", rows: *rows / 4, prepare: create("PRIMARY KEY"), count: count,
			ours: pipeline(file("csv", "few.csv"), using+", key 'id')"), reference: `psql \copy, then upsert`,
			theirs: psql("CREATE TEMP TABLE new (LIKE bench)", `\copy new FROM few.csv CSV HEADER`, "INSERT INTO bench TABLE new ON CONFLICT (id) DO UPDATE SET "+
				"(visitor, page, kind, cost, score, ts) = (excluded.visitor, excluded.page, excluded.kind, excluded.cost, excluded.score, excluded.ts)"),
		}, {
			name: "PostgreSQL, upsert after an edit", rows: *rows / 4, prepare: create("PRIMARY KEY"), count: count,
			ours: pipeline(file("csv", "few.csv"), using+", key 'id')", file("csv", "none.csv")),
		}, {
			name: "PostgreSQL, read", rows: *rows / 4, prepare: sync.OnceValue(create("", load, "VACUUM bench")), count: printed,
			ours: scan(columns + " USING " + using + ")"), reference: `psql \copy`, theirs: psql(`\copy bench TO /dev/null`, `\echo :ROW_COUNT`),
		},
	}
}
