package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/streamd/streamd/connectors/internal/login"
	"github.com/streamd/streamd/internal/retry"
)

const (
	requestTimeout = time.Minute
	// firstContact is how long a catalog that has never answered is waited for.
	firstContact = 4 * time.Second
	maxAnswer    = 256 << 20
)

// restClient makes requests of a catalog.
type restClient struct {
	url      string
	http     *http.Client
	tokens   oauth2.TokenSource // nil if there is no login
	wantKeys bool               // ask the catalog to vend S3 keys
	server   *retry.Server
	answered atomic.Bool
}

func newRESTClient(c Config) *restClient {
	r := &restClient{url: strings.TrimSuffix(c.Catalog, "/"), http: login.Client(requestTimeout), wantKeys: c.S3.AccessKey == ""}
	r.server = &retry.Server{Name: "the catalog of " + c.Table}
	if c.Token != "" {
		r.tokens = oauth2.StaticTokenSource(&oauth2.Token{AccessToken: c.Token})
	} else if c.ClientID != "" {
		tokenURL := cmp.Or(c.TokenURL, r.url+"/v1/oauth/tokens")
		r.tokens = login.ClientCredentials(tokenURL, c.ClientID, c.ClientSecret, cmp.Or(c.Scope, "catalog"), requestTimeout)
	}
	return r
}

// refusal is an error response from the catalog.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string {
	text := fmt.Sprintf("the catalog answered %d %.300q", r.status, cmp.Or(r.message, http.StatusText(r.status)))
	if r.status == http.StatusUnauthorized {
		text += "; check the option token, or client_id and client_secret"
	}
	return text
}

func statusOf(err error) int {
	r, _ := errors.AsType[refusal](err)
	return r.status
}

// persist retries an idempotent request after transient errors. If the catalog has never answered, it gives up after firstContact.
func (r *restClient) persist(ctx context.Context, method, path string, request object, answer any) error {
	began := time.Now()
	return r.server.Persist(ctx, func() error {
		err := r.try(ctx, method, path, request, answer)
		if passing, ok := errors.AsType[retry.Passing](err); ok && !r.answered.Load() && time.Since(began) > firstContact {
			return passing.Err
		}
		return err
	})
}

// try makes a request once. If another try may succeed, its error is a retry.Passing.
func (r *restClient) try(ctx context.Context, method, path string, request object, answer any) error {
	prepared, err := r.prepare(ctx, method, path, request)
	if err != nil {
		return err
	}
	response, err := r.http.Do(prepared)
	if withURL, ok := errors.AsType[*url.Error](err); ok { // the URL may hold a secret
		return retry.Passing{Err: fmt.Errorf("cannot reach the catalog: %w", withURL.Err)}
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return retry.Passing{Err: fmt.Errorf("the catalog's answer was cut short: %w", err)}
	}
	if status := response.StatusCode; status >= http.StatusMultipleChoices {
		var told struct{ Error struct{ Message string } }
		_ = json.Unmarshal(body, &told) // a proxy's answer has no message
		err = refusal{status, told.Error.Message}
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return retry.Passing{Err: err}
		}
		return err
	}
	r.answered.Store(true)
	if answer != nil && json.Unmarshal(body, answer) != nil {
		return errors.New("the server's answer is not that of an Iceberg REST catalog")
	}
	return nil
}

func (r *restClient) prepare(ctx context.Context, method, path string, request object) (*http.Request, error) {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	prepared, err := http.NewRequestWithContext(ctx, method, r.url+path, &body)
	if err != nil {
		return nil, errors.New("the catalog's URL is not valid")
	}
	prepared.Header.Set("Content-Type", "application/json")
	if r.wantKeys {
		prepared.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	}
	if r.tokens == nil {
		return prepared, nil
	}
	token, err := r.tokens.Token()
	if _, isFinal := errors.AsType[login.Refusal](err); isFinal {
		return nil, fmt.Errorf("%w; check the options token_url, client_id, client_secret and scope", err)
	} else if err != nil {
		return nil, retry.Passing{Err: err}
	}
	token.SetAuthHeader(prepared)
	return prepared, nil
}
