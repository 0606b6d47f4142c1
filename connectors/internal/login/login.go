// Package login gets OAuth tokens for a connector, and keeps secrets out of its errors.
package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// Client returns a client that follows no redirect, which would hand a secret to another server.
func Client(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// A Refusal is a login failure that a retry would not fix.
type Refusal struct{ error }

// ClientCredentials returns a source of tokens under OAuth's client credentials grant. Each token is cached until it expires. The
// scopes are separated by spaces.
func ClientCredentials(tokenURL, id, secret, scopes string, timeout time.Duration) oauth2.TokenSource {
	grant := clientcredentials.Config{ClientID: id, ClientSecret: secret, TokenURL: tokenURL, Scopes: strings.Fields(scopes)}
	return discreet{grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, Client(timeout)))}
}

// discreet leaves the server's URL and its answer out of errors.
type discreet struct{ oauth2.TokenSource }

func (d discreet) Token() (*oauth2.Token, error) {
	token, err := d.TokenSource.Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		err = fmt.Errorf("the token server answered %d %.100q", status, refusal.ErrorCode)
		if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			err = Refusal{err}
		}
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("cannot reach the token server: %w", withURL.Err)
	}
	return token, err
}
