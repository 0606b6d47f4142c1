package cli

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// allowances are all of the server's machine that a submitted pipeline may use.
type allowances struct {
	set         setFlag
	paths, envs []string
	own         string // the service's folder
}

func (a *allowances) define(flags *pflag.FlagSet) {
	a.set = setFlag{}
	flags.Var(a.set, "set", "fill ${NAME} in the pipelines' SQL")
	flags.StringArrayVar(&a.envs, "allow-env", nil, "let pipelines use the environment variable of this `name`; may be repeated")
	flags.StringArrayVar(&a.paths, "allow-path", nil, "let pipelines read and write below this `folder` or s3://bucket/prefix; may be repeated")
}

func (a *allowances) lookup(name string) (string, bool) {
	value, set := a.set[name]
	return value, set
}

// confine returns connectors that reach only what is allowed, and never the service's own folder.
func (a *allowances) confine(connectors []table.Connector, own string) (confined []table.Connector, err error) {
	for _, name := range a.envs {
		if value, set := a.set.lookup(name); set {
			a.set[name] = value
		}
	}
	// PostgreSQL's client would send these, and the passwords in its file, to any server.
	for _, assignment := range os.Environ() {
		if name, _, _ := strings.Cut(assignment, "="); strings.HasPrefix(name, "PG") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	err = errors.Join(err, os.Setenv("PGPASSFILE", os.DevNull))
	for i, path := range a.paths {
		path, failure := absolute(path)
		a.paths[i], err = resolved(path), errors.Join(err, failure)
	}
	a.own = resolved(own)

	for _, c := range connectors {
		c.Source, c.Sink = guarded(a, c.Source), guarded(a, c.Sink)
		if infer := c.Infer; infer != nil {
			c.Infer = func(ctx context.Context, spec table.Spec) (record.Schema, error) {
				return guarded(a, func(spec table.Spec) (record.Schema, error) { return infer(ctx, spec) })(spec)
			}
		}
		confined = append(confined, c)
	}
	return confined, err
}

var fileParameter = regexp.MustCompile(`(?i)\b(ssl(root)?cert|sslkey|passfile|service(file)?)\s*=`)

func guarded[T any](a *allowances, open func(table.Spec) (T, error)) func(table.Spec) (T, error) {
	if open == nil {
		return nil
	}
	return func(spec table.Spec) (none T, err error) {
		address, err := url.PathUnescape(spec.Options["url"])
		if fileParameter.MatchString(spec.Options["url"]) || err == nil && fileParameter.MatchString(address) {
			return none, &table.OptionError{Name: "url", Problem: "cannot name files on the server"}
		}
		if spec.Options["endpoint"] != "" && spec.Options["access_key"] == "" {
			return none, &table.OptionError{Name: "endpoint", Problem: "needs access_key, or it would be sent the server's own"}
		}
		spec.Allow = a.allow
		return open(spec)
	}
}

// allow checks a path, and where the links below it lead, since reading a folder follows them.
func (a *allowances) allow(path string) error {
	seen := map[string]bool{}
	for paths := []string{resolved(path)}; len(paths) > 0; paths = paths[1:] {
		if seen[paths[0]] {
			continue
		}
		if seen[paths[0]] = true; a.check(paths[0]) != nil || storage.IsS3(path) {
			return a.check(paths[0])
		}
		root := paths[0]
		if glob := strings.IndexAny(root, globCharacters); glob >= 0 {
			root = filepath.Dir(root[:glob] + "x")
		}
		// What cannot be listed here cannot be read either.
		_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type()&fs.ModeSymlink != 0 {
				paths = append(paths, resolved(name))
			}
			return nil
		})
	}
	return nil
}

const globCharacters = "*?[{"

func (a *allowances) check(path string) error {
	within := func(folder string) bool { return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/") }
	fixed := path[:strings.IndexAny(path+"*", globCharacters)]
	switch {
	case slices.Contains(strings.Split(path, "/"), "..") || !slices.ContainsFunc(a.paths, within):
		return errors.New("leads outside the paths that the server allows; its operator can add one with --allow-path")
	case within(a.own) || strings.HasPrefix(a.own, path+"/") || fixed != path && strings.HasPrefix(a.own, fixed):
		return errors.New("takes in the server's own folder")
	}
	return nil
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if storage.IsS3(path) || slices.Contains(strings.Split(path, "/"), "..") {
		return path
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if path = filepath.Clean(path); filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}
