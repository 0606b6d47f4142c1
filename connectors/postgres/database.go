package postgres

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/retry"
)

// database is a pool of connections to one database. It connects when first used.
type database struct {
	Config
	parsed func() (*pgconn.Config, error)
	server retry.Server
	*pool
}

// pool holds the connections that are not in use.
type pool struct {
	mu   sync.Mutex
	idle []*pgconn.PgConn
}

func newDatabase(c Config) *database {
	return &database{Config: c, parsed: sync.OnceValues(c.parse), server: retry.Server{Name: "PostgreSQL, for " + c.Table}, pool: new(pool)}
}

func (c Config) parse() (*pgconn.Config, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	parsed, err := pgconn.ParseConfig(c.URL)
	if err != nil || isMisread(c.URL, parsed) { // The error may quote the password.
		return nil, option.Errorf("url", "must be like postgres://user:password@host:5432/database, with special characters "+
			"percent-encoded, and any files that it names must be readable")
	}
	parsed.User, parsed.Password = cmp.Or(c.User, parsed.User), cmp.Or(c.Password, parsed.Password)
	parsed.ConnectTimeout = cmp.Or(parsed.ConnectTimeout, 4*time.Second)
	parsed.DialFunc = (&net.Dialer{Timeout: parsed.ConnectTimeout, Control: limitSilence}).DialContext
	maps.Copy(parsed.RuntimeParams, map[string]string{
		"application_name": cmp.Or(parsed.RuntimeParams["application_name"], "streamd"),
		"client_encoding":  "UTF8", "TimeZone": "UTC", "DateStyle": "ISO",
	})
	// These are set after connecting, since a pooler refuses them as start-up parameters. The server's defaults may round floats, or
	// read NULL in an array as a string.
	parsed.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, "SET extra_float_digits = 3; SET array_nulls = on; SET bytea_output = hex").Close()
	}
	return parsed, nil
}

var (
	// afterHost matches a URL, and captures what follows its host.
	afterHost = regexp.MustCompile(`(?s)^postgres(?:ql)?://[^/?#]*(.*)`)
	// freeText matches the parameters whose values may hold an @.
	freeText = regexp.MustCompile(`[?&](user|password|dbname|host|options|application_name|passfile|ssl[a-z]+)=[^&]*`)
)

// isMisread reports whether part of a password was parsed as something that errors quote. After an unescaped slash, the rest of a
// password becomes the database's name. With an unknown scheme, the whole URL becomes the name of a setting.
func isMisread(url string, parsed *pgconn.Config) bool {
	for name := range parsed.RuntimeParams {
		if strings.ContainsAny(name, ":/@") {
			return true
		}
	}
	match := afterHost.FindStringSubmatch(url)
	return match != nil && strings.Contains(freeText.ReplaceAllString(match[1], ""), "@")
}

// session is a connection together with the context that its statements run under.
type session struct {
	ctx context.Context
	*pgconn.PgConn
}

func (d *database) acquire(ctx context.Context) (session, error) {
	d.mu.Lock()
	if n := len(d.idle) - 1; n >= 0 {
		defer d.mu.Unlock()
		s := session{ctx, d.idle[n]}
		d.idle = d.idle[:n]
		return s, nil
	}
	d.mu.Unlock()
	return d.connect(ctx, nil)
}

// connect makes a new connection, with extra start-up parameters.
func (d *database) connect(ctx context.Context, parameters map[string]string) (session, error) {
	parsed, err := d.parsed()
	if err == nil {
		err = d.checkSockets(parsed)
	}
	if err != nil {
		return session{}, err
	}
	parsed = parsed.Copy()
	maps.Copy(parsed.RuntimeParams, parameters)
	conn, err := pgconn.ConnectConfig(ctx, parsed)
	return session{ctx, conn}, classify(err)
}

// release returns a connection to the pool. It closes one that is broken, busy or in a transaction, and so rolls the transaction back.
func (d *database) release(s session) {
	if s.IsClosed() || s.IsBusy() || s.TxStatus() != 'I' {
		hangUp(s.PgConn)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = append(d.idle, s.PgConn)
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

// once runs f on a connection. It does not retry if the server is unreachable.
func (d *database) once(ctx context.Context, f func(session) error) error {
	s, err := d.acquire(ctx)
	if err != nil {
		return err
	}
	defer d.release(s)
	return f(s)
}

// withRetries runs f on a connection, and retries after transient errors.
func (d *database) withRetries(ctx context.Context, f func(session) error) error {
	return d.persist(ctx, func() error { return d.once(ctx, f) })
}

// persist calls try until it succeeds or fails with an error that is not transient.
func (d *database) persist(ctx context.Context, try func() error) error {
	return d.server.Persist(ctx, func() error {
		err := try()
		if _, passing := errors.AsType[retry.Passing](err); passing {
			_ = d.Close() // the idle connections are likely to be broken too
		}
		return err
	})
}

func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		hangUp(conn)
	}
	p.idle = nil
	return nil
}

// exec runs statements that have no parameters. Any user's text in them must have gone through quote or literal.
func (s session) exec(statements string) error { return classify(s.Exec(s.ctx, statements).Close()) }

// query runs one statement, and returns its rows as text, with "" for null.
func (s session) query(statement string, arguments ...string) (rows [][]string, err error) {
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		values[i] = append([]byte{}, argument...)
	}
	result := s.ExecParams(s.ctx, statement, values, nil, nil, nil)
	for result.NextRow() {
		row := make([]string, len(result.Values()))
		for i, value := range result.Values() {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	_, err = result.Close()
	return rows, classify(err)
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// literal returns an SQL string literal whose meaning does not depend on the server's settings.
func literal(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return strings.Join(quoted, ", ")
}
