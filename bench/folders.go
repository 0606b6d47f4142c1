package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// folders is the medium of files with a JSON object on each line.
type folders struct{ root string }

func (folders) String() string  { return "files" }
func (folders) brokers() string { return "" }
func (folders) close()          {}

func (f folders) name(in input) string {
	return filepath.Join(f.root, fmt.Sprintf("input-%s-by-%d", in.label(), in.perFile))
}

func (f folders) outputName(label string) string { return filepath.Join(f.root, "output-"+label) }

func (f folders) load(_ context.Context, in input) (err error) {
	if in.Generate == nil {
		return errors.New("this workload needs --from kafka")
	}
	if _, err := os.Stat(f.name(in)); err == nil {
		return nil
	}
	partial := f.name(in) + ".partial"
	if err := os.MkdirAll(partial, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(partial)

	// A write error stays with its writer until the flush.
	var writers []*bufio.Writer
	var files []*os.File
	n := 0
	in.Generate(in.Spec, func(record []byte) {
		i := n % in.Partitions % runtime.NumCPU()
		if in.perFile > 0 {
			i = n / in.perFile
		}
		if i == len(files) {
			file, createErr := os.Create(filepath.Join(partial, fmt.Sprintf("%06d.jsonl", i)))
			files, writers = append(files, file), append(writers, bufio.NewWriterSize(file, 64<<10))
			err = cmp.Or(err, createErr)
		}
		_, _ = writers[i].Write(record)
		_ = writers[i].WriteByte('\n')
		n++
	})
	for i := range files {
		err = cmp.Or(err, writers[i].Flush(), files[i].Close())
	}
	if err != nil {
		return err
	}
	return os.Rename(partial, f.name(in))
}

func (f folders) preread(_ context.Context, in input) error {
	buffer := make([]byte, 256<<10)
	return eachFile(f.name(in), func(file io.Reader) (err error) {
		for err == nil {
			_, err = file.Read(buffer)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func (folders) create(_ context.Context, output string, _ int) error {
	return os.MkdirAll(output, 0o777)
}

func (folders) scan(_ context.Context, output string, row func(key, value []byte) error) error {
	return eachFile(output, func(file io.Reader) error {
		lines := bufio.NewScanner(bufio.NewReaderSize(file, 256<<10))
		for lines.Scan() {
			if err := row(nil, lines.Bytes()); err != nil {
				return err
			}
		}
		return lines.Err()
	})
}

func (folders) remove(_ context.Context, name string) {
	if err := os.RemoveAll(name); err != nil {
		log.Print(err)
	}
}

// eachFile goes through the files below a folder in the order of their names. Every engine
// hides what it has not committed behind a name that starts with . or _.
func eachFile(folder string, read func(io.Reader) error) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := strings.IndexAny(entry.Name(), "._") == 0
		if hidden && entry.IsDir() {
			return filepath.SkipDir
		} else if hidden || entry.IsDir() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return read(file)
	})
}
