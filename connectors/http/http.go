// Package http is a sink that posts rows as JSON, at least once.
//
// Each request has an Idempotency-Key that is the same whenever the same rows are
// sent again, so a server that remembers the keys it has accepted gets each row once.
package http

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Config says where to post. Only URL is required.
type Config struct {
	URL    string
	Header http.Header // added to every request
	Format Format
	// BatchRows is the most rows in a request: 1,024 by default. A request also ends once it has 1 MiB.
	BatchRows int
	// Timeout bounds one try at a request: 30 s by default.
	Timeout time.Duration
}

// Format is how rows make up a body.
type Format uint8

// The formats.
const (
	Array  Format = iota // a JSON array of objects
	Lines                // one object a line
	Object               // one object, and so a request for each row
)

// Connector is USING http.
var Connector = table.Connector{
	Name:    "http",
	Options: []string{"url", "headers", "authorization", "format", "batch_rows", "timeout", "envelope"},
	Sink: func(spec table.Spec) (connector.Sink, error) {
		o := option.Reader{Spec: spec}
		config := Config{
			URL: o.Options["url"], Header: http.Header{}, Format: Format(o.Choice("format", "json", "jsonl", "object")),
			BatchRows: o.Count("batch_rows"), Timeout: o.Duration("timeout"),
		}
		for line := range o.Lines("headers") {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
				config.Header.Add(name, strings.TrimSpace(value))
			} else if name != "" {
				o.Note(option.Errorf("headers", "must have one 'Name: value' on each line"))
			}
		}
		if value, given := o.Options["authorization"]; given {
			config.Header.Set("Authorization", value)
		}
		o.OneOf("envelope", "debezium") // SQL makes the events, which are rows like any others
		o.Note(config.check())
		return Sink(config), o.Err
	},
}

// check validates the settings. Its errors quote nothing, since both the URL and the headers may be secret.
func (c Config) check() error {
	if c.URL == "" {
		return option.Errorf("url", "is required")
	} else if err := option.CheckURL("url", c.URL); err != nil {
		return err
	}
	for name, values := range c.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return option.Errorf("headers", "or 'authorization' has a character that HTTP does not allow there")
		}
	}
	return nil
}

// Sink returns a sink that posts to a URL. A wrong setting is reported by its Open.
func Sink(c Config) connector.Sink {
	c.BatchRows, c.Timeout = cmp.Or(max(0, c.BatchRows), record.BatchRows), cmp.Or(c.Timeout, 30*time.Second)
	if c.Format == Object {
		c.BatchRows = 1
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	s := &sink{config: c, client: &http.Client{
		Transport: transport, Timeout: c.Timeout,
		// A redirect could turn the POST into a GET that drops the rows, or hand the headers to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if u, err := url.Parse(c.URL); err == nil {
		s.server.Name = u.Scheme + "://" + u.Host
	}
	return s
}

type sink struct {
	config Config
	client *http.Client
	server retry.Server // named by the part of the URL that may be shown
}

func (s *sink) Open(ctx context.Context, out connector.Output, _ connector.Resume) error {
	return s.Check(ctx, out)
}

// Properties implements connector.Sink.
func (s *sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{Check: s.Check, Withholds: true} // so that a replay sends the same requests with the same Idempotency-Key
}

// Check only connects, since any request might be taken for data.
func (s *sink) Check(ctx context.Context, _ connector.Output) error {
	if err := s.config.check(); err != nil {
		return err
	}
	target, _ := url.Parse(s.config.URL)
	if proxy, err := http.ProxyFromEnvironment(&http.Request{URL: target}); err != nil || proxy != nil {
		return err
	}
	dialer := net.Dialer{Timeout: 4 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme)))
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w; check the option url", s.server.Name, err)
	}
	return conn.Close()
}

func (s *sink) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	name := sha256.Sum256([]byte(out.Name))
	return &writer{
		ctx: ctx, sink: s, encoder: json.NewEncoder(out.Schema),
		stem: fmt.Sprintf("%s-%x-%d-%d", out.Pipeline, name[:4], batch, partition),
	}, nil
}

func (*sink) Commit(context.Context, int64, [][]byte) error { return nil }
func (*sink) Flush(context.Context) error                   { return nil }

func (s *sink) Close() error {
	s.client.CloseIdleConnections()
	return nil
}

const requestBytes = 1 << 20

// writer sends its requests one after another, so that rows arrive in order.
type writer struct {
	ctx     context.Context
	sink    *sink
	encoder record.Encoder
	stem    string // the start of each Idempotency-Key
	rows    deliver.Rows
	sent    int // how many rows came before the buffered ones
}

func (w *writer) Write(b *record.Batch) error {
	// A row can be rejected only during this call, so rows with a known origin are sent now and are not buffered.
	origin := b.Origin
	if origin.Known() {
		if err := w.flush(record.Origin{}); err != nil {
			return err
		}
	}
	for row := range b.Len {
		w.rows.Data = append(w.encoder.Append(w.rows.Data, b, row), formats[w.sink.config.Format].separator)
		w.rows.End()
		if n := w.rows.Len(); n == w.sink.config.BatchRows || len(w.rows.Data) >= requestBytes || origin.Known() && row == b.Len-1 {
			if origin.Known() {
				origin.Index = b.Origin.Index[row+1-n:]
			}
			if err := w.flush(origin); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) flush(origin record.Origin) error {
	if w.rows.Len() == 0 {
		return nil
	}
	err := deliver.Sift(0, w.rows.Len(), origin, func(from, to int) error {
		// The key includes the rows' hash, since an edited program may have other rows at the same position.
		rows := w.rows.Span(from, to)
		return w.sink.post(w.ctx, fmt.Sprintf("%s-%d-%d-%x", w.stem, w.sent+from, to-from, xxh3.Hash(rows)), rows)
	})
	w.sent += w.rows.Len()
	w.rows.Reset()
	return err
}

func (w *writer) Finish() ([]byte, error) { return nil, w.flush(record.Origin{}) }
func (w *writer) Abort()                  {}
