package kafka

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record/avro"
)

// Registry says how to reach a Confluent Schema Registry, or one that speaks its API.
type Registry struct {
	URL            string
	User, Password string // for basic authentication
	Token          string // a bearer token, in their place
	// The files are as in Security.
	CAFile, CertFile, KeyFile string

	confinement *storage.Confinement
}

func (r Registry) check() error {
	if r.URL == "" {
		return optionError("registry", "is required with format 'avro'")
	}
	return option.CheckURL("registry", r.URL)
}

// registry is a client, which keeps the schemas that it has fetched. It is safe for concurrent use.
type registry struct {
	Registry
	client  func() (*http.Client, error)
	server  retry.Server
	schemas sync.Map // path to *avro.Schema
}

func newRegistry(r Registry) *registry {
	return &registry{Registry: r, server: retry.Server{Name: "the schema registry"}, client: sync.OnceValues(func() (*http.Client, error) {
		config, err := tlsConfig(r.confinement, "registry", r.CAFile, r.CertFile, r.KeyFile)
		return &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}, Timeout: openTimeout,
		}, err
	})}
}

// unusable is a schema that the registry lacks, or that cannot be read.
type unusable struct{ error }

// answered reports whether the registry has given a schema, or said that it has none to use.
func answered(err error) bool {
	_, none := errors.AsType[unusable](err)
	return err == nil || none
}

// stored is a schema as the API spells it.
type stored struct {
	ID         uint32 `json:"id,omitempty"`
	Schema     string `json:"schema"`
	Type       string `json:"schemaType,omitempty"`
	References []struct {
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references,omitempty"`
}

// call makes one request: a GET, or a POST if it has a body.
func (r *registry) call(ctx context.Context, path string, body *stored, answer any) error {
	client, err := r.client()
	if err := cmp.Or(r.check(), err); err != nil {
		return err
	}
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(r.URL, "/")+path, bytes.NewReader(text))
	if err != nil {
		return r.check()
	}
	request.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	} else if r.User != "" {
		request.SetBasicAuth(r.User, r.Password)
	}
	response, err := client.Do(request)
	if err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return fmt.Errorf("%w; name the schema registry's certificate authority in the option registry_ca", errors.Unwrap(err))
		}
		return retry.Passing{Err: fmt.Errorf("cannot reach the schema registry: %w", errors.Unwrap(err))} // without its URL
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(io.LimitReader(response.Body, maxResponse)); err != nil {
		return retry.Passing{Err: err}
	}
	if response.StatusCode != http.StatusOK {
		return registryError(response.StatusCode, text)
	}
	if json.Unmarshal(text, answer) != nil {
		return optionError("registry", "names a server whose answer is not a schema registry's")
	}
	return nil
}

func registryError(status int, body []byte) error {
	var failure struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(body, &failure) // a proxy's answer has only its status
	err := fmt.Errorf("the schema registry answered %d %s: %.500q", status, http.StatusText(status), failure.Message)
	switch {
	case failure.Code/100 == http.StatusNotFound:
		return unusable{err}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("the schema registry answered %d %s; check the options registry_user and registry_password, or registry_token", status, http.StatusText(status))
	case status == http.StatusConflict:
		return fmt.Errorf("%w; set the option schema to 'latest' to write under the subject's schema, or name another subject", err)
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return retry.Passing{Err: err}
	}
	return err
}

// ping checks the address and the login, with an id that no schema has.
func (r *registry) ping(ctx context.Context) error {
	if err := r.call(ctx, "/schemas/ids/0", nil, new(stored)); !answered(err) {
		return err
	}
	return nil
}

// at returns the schema at a path whose answer never changes, and waits for a registry that is away.
func (r *registry) at(ctx context.Context, path string) (schema *avro.Schema, err error) {
	if known, ok := r.schemas.Load(path); ok {
		return known.(*avro.Schema), nil
	}
	err = r.server.Persist(ctx, func() (err error) {
		_, schema, err = r.fetch(ctx, path)
		return err
	})
	if err == nil {
		r.schemas.Store(path, schema)
	}
	return schema, err
}

func (r *registry) byID(ctx context.Context, id uint32) (*avro.Schema, error) {
	return r.at(ctx, fmt.Sprint("/schemas/ids/", id))
}

// withDefaults gives a schema the fields that it lacks. Each has the default of the subject's
// first version to give it one, so that no later version changes what a replay reads.
func (r *registry) withDefaults(ctx context.Context, schema *avro.Schema, subject string) (*avro.Schema, error) {
	const withDeleted = "?deleted=true"
	var versions []int
	err := r.server.Persist(ctx, func() error { return r.call(ctx, versionsOf(subject)+withDeleted, nil, &versions) })
	if !answered(err) {
		return nil, err
	}
	slices.Sort(versions)
	for _, version := range versions {
		if other, err := r.at(ctx, fmt.Sprint(versionsOf(subject), "/", version, withDeleted)); err == nil {
			schema = schema.WithDefaults(other)
		} else if !answered(err) {
			return nil, err
		}
	}
	return schema, nil
}

func versionsOf(subject string) string { return "/subjects/" + url.PathEscape(subject) + "/versions" }

func (r *registry) latest(ctx context.Context, subject string) (uint32, *avro.Schema, error) {
	return r.fetch(ctx, versionsOf(subject)+"/latest")
}

// register returns the id of a schema, which it adds to the subject unless it is there.
func (r *registry) register(ctx context.Context, subject, text string) (uint32, error) {
	var answer stored
	// Looking first needs only the right to read.
	err := r.call(ctx, "/subjects/"+url.PathEscape(subject), &stored{Schema: text}, &answer)
	if _, absent := errors.AsType[unusable](err); absent {
		err = r.call(ctx, versionsOf(subject), &stored{Schema: text}, &answer)
	}
	return answer.ID, err
}

func (r *registry) fetch(ctx context.Context, path string) (uint32, *avro.Schema, error) {
	var texts []string
	id, err := r.gather(ctx, path, map[string]bool{}, &texts)
	if err != nil {
		return 0, nil, err
	}
	schema, err := avro.Parse(texts...)
	if err != nil {
		return 0, nil, unusable{err}
	}
	return id, schema, nil
}

// gather appends a schema to texts, after those that it refers to.
func (r *registry) gather(ctx context.Context, path string, seen map[string]bool, texts *[]string) (uint32, error) {
	var s stored
	if err := r.call(ctx, path, nil, &s); err != nil {
		return 0, err
	}
	if s.Type != "" && s.Type != "AVRO" {
		return 0, unusable{fmt.Errorf("the schema is %.20q, and only Avro is read", s.Type)}
	}
	for _, ref := range s.References {
		if path := fmt.Sprint(versionsOf(ref.Subject), "/", ref.Version); !seen[path] {
			seen[path] = true
			if _, err := r.gather(ctx, path, seen, texts); err != nil {
				return 0, err
			}
		}
	}
	*texts = append(*texts, s.Schema)
	return s.ID, nil
}
