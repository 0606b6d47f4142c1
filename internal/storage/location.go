package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

const s3Scheme = "s3://"

// IsS3 reports whether a location is s3://bucket/prefix, and not a local path.
func IsS3(location string) bool { return strings.HasPrefix(location, s3Scheme) }

// Open returns the store for streamd's own files at a folder or at s3://bucket/prefix, whose
// settings come from the environment. In a folder, what it creates is closed to other users. It does no I/O.
func Open(location string) (Store, error) {
	if strings.Contains(location, "://") {
		return OpenTree(location, S3Config{})
	}
	return privateDir(location), nil
}

// OpenTree returns the tree of a user's files at a location. What it creates follows the umask. The
// settings in config override the environment's.
func OpenTree(location string, config S3Config) (Tree, error) {
	if IsS3(location) {
		return openS3(location, config)
	}
	if strings.Contains(location, "://") {
		return nil, errScheme
	}
	return Dir(location), nil
}

var errScheme = errors.New("a location must be a local path or s3://bucket/prefix")

// Resolve returns a location with dir in front of it, if it is a relative path.
func Resolve(dir, location string) string {
	if strings.Contains(location, "://") || filepath.IsAbs(location) {
		return location
	}
	return filepath.Join(dir, location)
}

// Cut returns the folder that a location is in, and its name there.
func Cut(location string) (folder, name string) {
	if rest, ok := strings.CutPrefix(location, s3Scheme); ok {
		rest = strings.TrimRight(rest, "/")
		return s3Scheme + path.Dir(rest), path.Base(rest)
	}
	return filepath.Dir(location), filepath.Base(location)
}

// Check makes sure that a file can be created in a store, and cannot be created a second time. Fencing
// depends on that, and some S3-compatible servers ignore If-None-Match.
func Check(ctx context.Context, s Store) error {
	if _, local := s.(*dir); local {
		return nil
	}
	name := ".check-" + rand.Text()
	if err := Put(ctx, s, name, nil); err != nil {
		return err
	}
	err := Put(ctx, s, name, nil)
	if err == nil {
		err = fmt.Errorf("%s overwrote a file in spite of If-None-Match, so two drivers could both write; "+
			"use a server with conditional writes", s.Path(""))
	} else if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, s.Remove(ctx, name))
}
