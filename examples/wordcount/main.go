// Wordcount prints the ten commonest words of some text files, or else of Euclid's first definitions.
//
//	go run ./examples/wordcount --set input='docs/*.md' --workers 2
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
)

func main() { cli.Main(cli.Job{Name: "wordcount", Run: run}) }

var definitions = []string{
	"A point is that which has no part.",
	"A line is breadthless length.",
	"The extremities of a line are points.",
	"A surface is that which has length and breadth only.",
	"The extremities of a surface are lines.",
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) (err error) {
	lines := rdd.FromSlice(rc, definitions, 0)
	if input, ok := set["input"]; ok {
		if lines, err = rdd.TextFile(ctx, rc, input, 0); err != nil {
			return err
		}
	}
	words := rdd.FlatMap(lines, func(line string, emit func(rdd.Pair[string, int])) {
		for word := range strings.FieldsFuncSeq(strings.ToLower(line), func(r rune) bool { return !unicode.IsLetter(r) }) {
			emit(rdd.KV(word, 1))
		}
	})
	counts := rdd.ReduceByKey(words, func(a, b int) int { return a + b })
	commonest, err := rdd.TakeOrdered(ctx, counts, 10, func(a, b rdd.Pair[string, int]) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Key, b.Key))
	})
	for _, word := range commonest {
		fmt.Fprintln(out, word.Value, word.Key)
	}
	return err
}
