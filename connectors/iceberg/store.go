package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// store opens a table's files by their absolute locations, which is how the metadata names them.
type store struct {
	config   Config
	location string       // the table's location, as its metadata gives it
	root     string       // the same location, in the form that package storage takes
	tree     storage.Tree // at the root
}

func newStore(c Config, location string) (s *store, err error) {
	s = &store{config: c, location: strings.TrimSuffix(location, "/"), tree: c.Store}
	s.root = plainLocation(s.location)
	if s.tree == nil {
		s.tree, err = s.openTree(s.root)
	}
	return s, err
}

var localScheme, hadoopScheme = regexp.MustCompile(`^file:(//)?`), regexp.MustCompile(`^s3[an]://`)

func plainLocation(location string) string {
	return hadoopScheme.ReplaceAllString(localScheme.ReplaceAllString(location, ""), "s3://")
}

// openTree opens a folder within the confinement. It checks an S3 path here, since the path may come from metadata and not from an
// option. A confined local tree checks each access by itself.
func (s *store) openTree(folder string) (tree storage.Tree, err error) {
	if storage.IsS3(folder) {
		err = s.config.confinement.Allow(folder)
	}
	if err == nil {
		tree, err = s.config.confinement.OpenTree(folder, s.config.S3)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", folder, err)
	}
	return tree, nil
}

// nameOf returns a file's name in the table's own tree, if it is there.
func (s *store) nameOf(location string) (name string, isOwn bool) {
	name, isOwn = strings.CutPrefix(plainLocation(location), s.root+"/")
	return name, isOwn && !strings.Contains("/"+name+"/", "/../")
}

func (s *store) locationOf(name string) string { return s.location + "/" + name }

func (s *store) open(ctx context.Context, location string) (storage.File, error) {
	if name, isOwn := s.nameOf(location); isOwn {
		return s.tree.Open(ctx, name)
	}
	folder, name := storage.Cut(plainLocation(location))
	tree, err := s.openTree(folder)
	if err != nil {
		return nil, err
	}
	return tree.Open(ctx, name)
}

// decode reads a whole file.
func decode[T any](ctx context.Context, s *store, location string, read func(io.Reader) (T, error)) (value T, err error) {
	f, err := s.open(ctx, location)
	if err != nil {
		return value, err
	}
	contents, err := readAll(f)
	if err == nil {
		value, err = read(bytes.NewReader(contents))
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", location, err)
	}
	return value, nil
}

// readAll reads a whole file, and closes it.
func readAll(f storage.File) ([]byte, error) {
	defer f.Close()
	contents := make([]byte, f.Size())
	_, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), contents)
	return contents, err
}

func put(ctx context.Context, tree storage.Tree, name string, contents []byte) error {
	return tree.Create(ctx, name, func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
}

// remove leaves alone the files outside the table's folder, which others may own.
func (s *store) remove(ctx context.Context, locations ...string) error {
	for _, location := range locations {
		if name, isOwn := s.nameOf(location); isOwn {
			if err := s.tree.Remove(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}
