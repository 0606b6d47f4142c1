package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// bearer is SASL's OAUTHBEARER (RFC 7628). It asks for a token at each new connection;
// a broker closes one whose token has expired, and the request is then tried again.
type bearer func(context.Context) (string, error)

// loginError is a failure that another connection would meet too.
type loginError struct{ error }

func (s Security) bearer() bearer {
	switch {
	case s.Token != nil:
		return s.Token
	case s.TokenFile != "":
		return func(context.Context) (string, error) {
			token, err := s.confinement.ReadFile(s.TokenFile)
			if err != nil {
				return "", loginError{optionError("token_file", "must name a file: %v", withoutPath(err))}
			}
			return strings.TrimSpace(string(token)), nil
		}
	}
	grant := clientcredentials.Config{ClientID: s.User, ClientSecret: s.Password, TokenURL: s.TokenURL, Scopes: strings.Fields(s.Scope)}
	// A redirect would hand the client's secret to another server.
	client := &http.Client{Timeout: dialTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	tokens := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client))
	return func(context.Context) (string, error) {
		token, err := tokens.Token()
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			err = fmt.Errorf("the token server answered %d %.100q", refusal.Response.StatusCode, refusal.ErrorCode)
			if status := refusal.Response.StatusCode; status < 500 && status != http.StatusTooManyRequests {
				err = loginError{fmt.Errorf("%w; check the options token_url, user, password and scope", err)}
			}
		}
		if withURL, ok := errors.AsType[*url.Error](err); ok { // the URL may hold a secret
			err = fmt.Errorf("cannot reach the token server: %w", withURL.Err)
		}
		if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b(ctx)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' }) {
		err = loginError{errors.New("the token has a space or a control character in it")}
	}
	return b, []byte("n,,\x01auth=Bearer " + token + "\x01\x01"), err
}

func (bearer) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if len(challenge) > 0 {
		return false, nil, loginError{fmt.Errorf("the broker refused the token: %.200q", challenge)}
	}
	return true, nil, nil
}
