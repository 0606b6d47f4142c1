package cli

import (
	"context"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// allowances are the variables and the paths on the server's machine that a submitted pipeline may use.
type allowances struct {
	set         setFlag
	paths, envs []string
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

// resolve reads the allowed environment variables, and returns the paths that pipelines may use. own is the server's folder, which is never allowed.
func (a *allowances) resolve(own string) (c storage.Confinement, err error) {
	for _, name := range a.envs {
		if value, set := a.set.lookup(name); set {
			a.set[name] = value
		}
	}
	// PostgreSQL's client would send the PG variables, and the passwords in .pgpass, to any server that a pipeline names.
	for _, assignment := range os.Environ() {
		if name, _, _ := strings.Cut(assignment, "="); strings.HasPrefix(name, "PG") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	err = errors.Join(err, os.Setenv("PGPASSFILE", os.DevNull))
	for _, path := range a.paths {
		path, failure := absolute(path)
		c.Allowed, err = append(c.Allowed, storage.FollowLinks(path)), errors.Join(err, failure)
	}
	c.Own = storage.FollowLinks(own)
	return c, err
}

// confine returns connectors that reach only what is allowed.
func confine(connectors []table.Connector, to *storage.Confinement) (confined []table.Connector) {
	for _, c := range connectors {
		c.Source, c.Sink, c.Load = guarded(to, c.Source), guarded(to, c.Sink), guarded(to, c.Load)
		if infer := c.Infer; infer != nil {
			c.Infer = func(ctx context.Context, spec table.Spec) (record.Schema, error) {
				return guarded(to, func(spec table.Spec) (record.Schema, error) { return infer(ctx, spec) })(spec)
			}
		}
		primaryKey := c.PrimaryKey
		if primaryKey != nil {
			c.PrimaryKey = func(ctx context.Context, spec table.Spec) ([]string, error) {
				return guarded(to, func(spec table.Spec) ([]string, error) { return primaryKey(ctx, spec) })(spec)
			}
		}
		confined = append(confined, c)
	}
	return confined
}

var fileParameter = regexp.MustCompile(`(?i)\b(ssl(root)?cert|sslkey|passfile|service(file)?)\s*=`)

func guarded[T any](to *storage.Confinement, open func(table.Spec) (T, error)) func(table.Spec) (T, error) {
	if open == nil {
		return nil
	}
	return func(spec table.Spec) (none T, err error) {
		address, err := url.PathUnescape(spec.Options["url"])
		if fileParameter.MatchString(spec.Options["url"]) || err == nil && fileParameter.MatchString(address) {
			return none, &table.OptionError{Name: "url", Problem: "cannot name files on the server"}
		}
		if spec.Options["endpoint"] != "" && spec.Options["access_key"] == "" {
			return none, &table.OptionError{Name: "endpoint", Problem: "needs access_key, or the server's own S3 credentials would be sent to that endpoint"}
		}
		spec.Allow, spec.Confinement = to.Allow, to
		return open(spec)
	}
}
