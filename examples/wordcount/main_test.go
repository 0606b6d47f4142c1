package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd/rddtest"
)

func TestCountsTheDefinitions(t *testing.T) {
	const want = "5 a\n3 is\n2 are\n2 extremities\n2 has\n2 length\n2 line\n2 of\n2 surface\n2 that\n"
	if got := rddtest.Output(t, run, nil); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestCountsAFile(t *testing.T) {
	input := filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(input, []byte(strings.Repeat("Été, été!\nhiver\n", 500)), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := rddtest.Output(t, run, cli.Settings{"input": input}); got != "1000 été\n500 hiver\n" {
		t.Errorf("got\n%s", got)
	}
}
