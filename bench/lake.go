package main

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// lake is a medium that reads its input from another medium, and writes its output to the Iceberg table db/t in a local folder.
type lake struct {
	medium
	folders folders
	streamd string // the binary, which reads the table for the check
}

func (l lake) outputName(label string) string { return l.folders.outputName(label) }

func (l lake) create(ctx context.Context, output string, partitions int) error {
	return l.folders.create(ctx, output, partitions)
}

func (l lake) remove(ctx context.Context, name string) {
	if filepath.IsAbs(name) {
		l.folders.remove(ctx, name)
	} else {
		l.medium.remove(ctx, name)
	}
}

func (l lake) scan(ctx context.Context, output string, row func(key, value []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	query := exec.CommandContext(ctx, l.streamd, "sql", "--format", "json", "--set", "OUTPUT="+output,
		"-e", "CREATE TABLE t USING iceberg OPTIONS (path '${OUTPUT}/db/t'); SELECT * FROM t")
	query.Stderr = os.Stderr
	rows, err := query.StdoutPipe()
	err = cmp.Or(err, query.Start())
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(rows); err == nil && lines.Scan(); {
		err = row(nil, lines.Bytes())
	}
	if err != nil {
		cancel()
	}
	return cmp.Or(err, query.Wait())
}
