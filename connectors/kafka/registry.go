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
	"strings"
	"sync"
	"unicode"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
)

// Registry says how to reach a Confluent Schema Registry, or one that speaks its API.
type Registry struct {
	URL            string
	User, Password string // for basic authentication
	Token          string // a bearer token, in their place
	// Cluster is the registry's id in Confluent Cloud, such as "lsrc-abc". With it, the registry
	// gets the brokers' OAuthBearer token and their extension identityPoolId.
	Cluster string
	// The files are as in Security.
	CAFile, CertFile, KeyFile string

	confinement *storage.Confinement
}

func (r Registry) check() error {
	if strings.ContainsFunc(r.Token, unicode.IsControl) {
		return optionError("registry_token", "has a line break or another control character in it")
	}
	return option.CheckURL("registry", r.URL)
}

func (r Registry) checkLogin(brokers Security) error {
	switch {
	case r.Cluster == "":
		return nil
	case brokers.SASL != OAuthBearer:
		return optionError("sasl", "must be '%s' with registry_cluster", OAuthBearer)
	case r.User != "" || r.Token != "":
		return optionError("registry_cluster", "logs in with the brokers' token, so leave out registry_user and registry_token")
	case strings.ContainsFunc(r.Cluster, unicode.IsControl):
		return optionError("registry_cluster", "has a line break or another control character in it")
	}
	return nil
}

// registry is a client, which keeps the schemas that it has fetched. It is safe for concurrent use.
type registry struct {
	Registry
	client func() (*http.Client, error)
	server retry.Server
	tokens tokenFunc // the brokers' OAuth tokens, for a registry with a Cluster
	pool   string

	schemas   sync.Map // path to *schema
	histories sync.Map // inSubject to []*schema
	completed sync.Map // inSubject to *avro.Schema, with its defaults
}

func newRegistry(r Registry, brokers Security) *registry {
	client := sync.OnceValues(func() (*http.Client, error) {
		config, err := tlsConfig(r.confinement, "registry", r.CAFile, r.CertFile, r.KeyFile)
		return &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
			Timeout:   openTimeout, CheckRedirect: stayOnServer,
		}, err
	})
	return &registry{
		Registry: r, client: client, server: retry.Server{Name: "the schema registry"},
		tokens: brokers.tokens(), pool: brokers.Extensions["identityPoolId"],
	}
}

var errRedirected = optionError("registry", "must be the registry's final address: a redirect to another server is not followed")

// stayOnServer follows a redirect only if the same server gets the same request. Go's own rule
// would pass the login to any port or subdomain of the host, and over plain HTTP too.
func stayOnServer(next *http.Request, earlier []*http.Request) error {
	const mostRedirects = 10
	first := earlier[0]
	same := next.URL.Scheme == first.URL.Scheme && strings.EqualFold(next.URL.Host, first.URL.Host) && next.Method == first.Method
	if !same || len(earlier) >= mostRedirects {
		return errRedirected
	}
	return nil
}

var (
	errForbidden  = errors.New("the schema registry answered 403 Forbidden")
	errNotFound   = errors.New("the schema registry answered 404 Not Found")
	errNoSuchCall = errors.New("it has no such path; check the option registry")
)

// unusable is the error for a schema that the registry lacks, or that cannot be parsed.
type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// answered reports whether err is nil or an [unusable] error. In both cases the registry has given a final answer.
func answered(err error) bool {
	_, none := errors.AsType[unusable](err)
	return err == nil || none
}

// stored is a schema in the JSON of the registry's API.
type stored struct {
	ID         uint32 `json:"id,omitempty"`
	GUID       string `json:"guid,omitempty"`
	Subject    string `json:"subject,omitempty"`
	Schema     string `json:"schema"`
	Type       string `json:"schemaType,omitempty"`
	References []struct {
		Name    string `json:"name"`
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
		text, err = json.Marshal(body)
		if err != nil {
			return err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(r.URL, "/")+path, bytes.NewReader(text))
	if err != nil {
		return r.check()
	}
	request.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if err := r.logIn(request); err != nil {
		return err
	}
	response, err := client.Do(request)
	if errors.Is(err, errRedirected) {
		return errRedirected
	}
	if err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return fmt.Errorf("%w; name the schema registry's certificate authority in the option registry_ca", errors.Unwrap(err))
		}
		return retry.Passing{Err: fmt.Errorf("cannot reach the schema registry: %w", errors.Unwrap(err))} // unwrapping drops the URL, which may hold a password
	}
	defer response.Body.Close()
	text, err = io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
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

func (r *registry) logIn(request *http.Request) error {
	switch {
	case r.Cluster != "":
		token, err := r.tokens.get(request.Context())
		if _, final := errors.AsType[loginError](err); final {
			return err
		} else if err != nil {
			return retry.Passing{Err: err}
		}
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Target-Sr-Cluster", r.Cluster)
		if r.pool != "" {
			request.Header.Set("Confluent-Identity-Pool-Id", r.pool)
		}
	case r.Token != "":
		request.Header.Set("Authorization", "Bearer "+r.Token)
	case r.User != "":
		request.SetBasicAuth(r.User, r.Password)
	}
	return nil
}

const checkLogin = "check the options registry_user and registry_password, or registry_token, or registry_cluster"

func registryError(status int, body []byte) error {
	var failure struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(body, &failure) // a proxy's answer has only its status
	err := fmt.Errorf("the schema registry answered %d %s: %.500q", status, http.StatusText(status), failure.Message)
	switch {
	case failure.Code/100 == http.StatusNotFound:
		return unusable{fmt.Errorf("%w: %.500q", errNotFound, failure.Message)}
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: %w", err, errNoSuchCall)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the schema registry answered 401 Unauthorized; %s", checkLogin)
	case status == http.StatusForbidden:
		return fmt.Errorf("%w; allow this user the subject, and %s", errForbidden, checkLogin)
	case status == http.StatusConflict:
		return fmt.Errorf("%w; set the option schema to 'latest' to write under the subject's schema, or name another subject", err)
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return retry.Passing{Err: err}
	}
	return err
}

// ping checks the address and the login, with an id that no schema has.
func (r *registry) ping(ctx context.Context) error {
	err := r.call(ctx, idPath("0", ""), nil, new(stored))
	if errors.Is(err, errForbidden) { // Redpanda answers 403 for an unknown id
		err = r.call(ctx, "/schemas/types", nil, new([]string))
	}
	if answered(err) {
		return nil
	}
	return err
}
