package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go/sasl"

	"github.com/streamd/streamd/connectors/internal/login"
)

// tokenFunc returns a token that is valid now.
type tokenFunc func(context.Context) (string, error)

// loginError is a login failure that a retry would not fix.
type loginError struct{ error }

// tokens returns the source of tokens for OAuthBearer.
func (s Security) tokens() tokenFunc {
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
	tokens := login.ClientCredentials(s.TokenURL, s.User, s.Password, s.Scope, dialTimeout)
	return func(context.Context) (string, error) {
		token, err := tokens.Token()
		if _, isFinal := errors.AsType[login.Refusal](err); isFinal {
			err = loginError{fmt.Errorf("%w; check the options token_url, user, password and scope", err)}
		}
		if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}

// get returns a token. It refuses one with a space or a control character, which could inject another SASL field or HTTP header.
func (f tokenFunc) get(ctx context.Context) (string, error) {
	token, err := f(ctx)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' }) {
		return "", loginError{errors.New("the token has a space or a control character in it")}
	}
	return token, err
}

var extension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func checkExtensions(extensions map[string]string) error {
	for name, value := range extensions {
		if !extension.MatchString(name+"="+value) || name == "auth" || strings.Contains(name, "=") {
			return optionError("sasl_extensions", "must list name=value pairs, as in 'logicalCluster=lkc-abc, identityPoolId=pool-xyz', "+
				"whose names are letters and not 'auth'")
		}
	}
	return nil
}

// bearer is SASL's OAUTHBEARER (RFC 7628). It asks for a token at each new connection;
// a broker closes one whose token has expired, and the request is then tried again.
type bearer struct {
	tokens     tokenFunc
	extensions map[string]string
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.tokens.get(ctx)
	message := "n,,\x01auth=Bearer " + token + "\x01"
	for _, name := range slices.Sorted(maps.Keys(b.extensions)) {
		message += name + "=" + b.extensions[name] + "\x01"
	}
	return b, []byte(message + "\x01"), err
}

func (bearer) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if len(challenge) > 0 {
		return false, nil, loginError{fmt.Errorf("the broker refused the token: %.200q", challenge)}
	}
	return true, nil, nil
}
