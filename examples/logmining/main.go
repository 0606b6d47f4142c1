// Logmining keeps a log's errors in memory and asks several questions of them, so that the log
// is read once. A line is TIME LEVEL SERVICE MESSAGE. Without an input it makes a log up.
//
//	go run ./examples/logmining --set input=app.log --set word=timeout
package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
)

func main() { cli.Main(cli.Job{Name: "logmining", Run: run}) }

type entry struct{ time, level, service, message string }

func parse(line string) entry {
	var e entry
	e.time, line, _ = strings.Cut(line, " ")
	e.level, line, _ = strings.Cut(line, " ")
	e.service, e.message, _ = strings.Cut(line, " ")
	return e
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) (err error) {
	lines, word := rdd.Map(rdd.Range(rc, 0, madeUpLines, 0), madeUp), set.Get("word", "timeout")
	if input, ok := set["input"]; ok {
		if lines, err = rdd.TextFile(ctx, rc, input, 0); err != nil {
			return err
		}
	}
	errors := rdd.Filter(rdd.Map(lines, parse), func(e entry) bool { return e.level == "ERROR" }).Persist(rdd.MemoryThenDisk)

	byService, err := rdd.CountByKey(ctx, rdd.Map(errors, func(e entry) rdd.Pair[string, entry] { return rdd.KV(e.service, e) }))
	if err != nil {
		return err
	}
	for _, service := range slices.Sorted(maps.Keys(byService)) {
		fmt.Fprintf(out, "%d errors in %s\n", byService[service], service)
	}

	matching := rdd.Filter(errors, func(e entry) bool { return strings.Contains(e.message, word) })
	count, err := rdd.Count(ctx, matching)
	if err != nil {
		return err
	}
	first, err := rdd.Take(ctx, rdd.Map(matching, func(e entry) string { return e.time }), 3)
	if err == nil {
		fmt.Fprintf(out, "%d mention %s, first at %v\n", count, word, first)
	}
	return err
}

const madeUpLines = 77_000

// madeUp generates a log with one line a second. Every 7th line is an error, and every 11th is about a timeout.
func madeUp(n int) string {
	level, message := "INFO", "request ended"
	if n%7 == 0 {
		level = "ERROR"
	}
	if n%11 == 0 {
		message = "timeout after 30s"
	}
	return strings.Join([]string{time.Unix(int64(n), 0).UTC().Format(time.TimeOnly), level, []string{"api", "db"}[n%2], message}, " ")
}
