package http

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/retry"
)

var formats = [...]struct {
	contentType, start, end string
	separator               byte // after each row; end takes the place of the last
}{
	Array:  {"application/json", "[", "]", ','},
	Lines:  {"application/x-ndjson", "", "\n", '\n'},
	Object: {"application/json", "", "", '\n'},
}

const (
	// A 409 may mean that an earlier try with the same key is still running, or may be permanent. After this many, it counts as a refusal.
	conflictTries = 6
	// A try that got no answer may still be running, so for this many more timeouts a 409 does not count towards conflictTries.
	runningTimeouts = 10
	longestWait     = time.Hour // whatever Retry-After says
)

// post sends rows until the server has taken or refused them.
func (s *sink) post(ctx context.Context, key string, rows []byte) error {
	format := formats[s.config.Format]
	// The body is a copy, since the transport may go on reading it after the response has come.
	body := slices.Concat([]byte(format.start), rows[:len(rows)-1], []byte(format.end))
	conflicts := 0
	var runningUntil time.Time
	mayBeRunning := func() { conflicts, runningUntil = 0, time.Now().Add(runningTimeouts*s.config.Timeout) }
	return s.server.Persist(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.config.URL, bytes.NewReader(body))
		if err != nil {
			return s.config.check()
		}
		request.Header = http.Header{"Content-Type": {format.contentType}, "User-Agent": {"streamd"}}
		maps.Copy(request.Header, s.config.Header)
		request.Header.Set("Idempotency-Key", key)
		response, err := s.client.Do(request)
		if err != nil {
			mayBeRunning()
			return s.unanswered(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the text only adds detail to an error
		if response.StatusCode/100 == 2 {
			return nil
		}
		switch status := response.StatusCode; {
		case status == http.StatusBadGateway, status == http.StatusGatewayTimeout: // a proxy got no answer
			mayBeRunning()
		case status == http.StatusConflict && time.Now().After(runningUntil):
			conflicts++
		}
		return judge(response, conflicts, fmt.Errorf("%s answered %d %s: %.200q",
			s.server.Name, response.StatusCode, http.StatusText(response.StatusCode), s.withoutSecrets(request, string(text))))
	})
}

func judge(response *http.Response, conflicts int, err error) error {
	switch status := response.StatusCode; {
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity,
		status == http.StatusConflict && conflicts >= conflictTries:
		return deliver.Refusal{Err: err}
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooEarly, status == http.StatusTooManyRequests,
		status >= 500 && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported:
		return retry.Passing{Err: err, After: retryAfter(response.Header.Get("Retry-After"))}
	case status/100 == 3:
		return fmt.Errorf("%w; redirects are not followed, so put the final address in the option url", err)
	}
	return fmt.Errorf("%w; check the options url, authorization and format", err)
}

func retryAfter(value string) time.Duration {
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), longestWait)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32)
	return min(time.Duration(seconds)*time.Second, longestWait)
}

func (s *sink) unanswered(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	err = fmt.Errorf("%s: %w", s.server.Name, err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return retry.Passing{Err: err}
}

// withoutSecrets removes from a response's text any parts of the URL and the headers that it repeats.
func (s *sink) withoutSecrets(request *http.Request, text string) string {
	const shortestSecret = 6
	password, _ := request.URL.User.Password()
	secrets := strings.FieldsFunc(request.URL.RequestURI()+"/"+request.URL.Path, func(r rune) bool { return strings.ContainsRune("/?&=", r) })
	for _, values := range s.config.Header {
		secrets = append(secrets, strings.Fields(strings.Join(values, " "))...)
	}
	user := request.URL.User.Username() // which may be a token
	basic := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	for _, secret := range append(secrets, basic, password, user) {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	return strings.TrimSpace(text)
}
