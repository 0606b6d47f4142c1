package http

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/connectors/internal/rowtest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryAfterIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		waits := []string{"7", start.Add(time.Minute).UTC().Format(http.TimeFormat), "99999999"}
		var times []string
		s := Sink(Config{URL: "http://127.0.0.1"}).(*sink)
		s.client.Transport = roundTripper(func(*http.Request) (*http.Response, error) {
			if times = append(times, fmt.Sprint(time.Since(start))); len(times) > len(waits) {
				return &http.Response{StatusCode: http.StatusNoContent}, nil
			}
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {waits[len(times)-1]}}}, nil
		})
		rowtest.Must(t, s.post(t.Context(), "key", []byte("{},")))
		rowtest.Equal(t, times, "0s", "7s", "1m0s", "1h1m0s")
	})
}

func TestAConflictPassesWhileAnUnansweredTryMayBeRunning(t *testing.T) {
	for takes, wantRefusal := range map[time.Duration]bool{4 * time.Minute: false, time.Hour: true} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			s := Sink(Config{URL: "http://127.0.0.1"}).(*sink)
			s.client.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				switch since := time.Since(start); {
				case since == 0:
					<-r.Context().Done()
					return nil, r.Context().Err()
				case since < takes:
					return &http.Response{StatusCode: http.StatusConflict}, nil
				}
				return &http.Response{StatusCode: http.StatusNoContent}, nil
			})
			err := s.post(t.Context(), "key", []byte("{},"))
			if _, refused := errors.AsType[deliver.Refusal](err); refused != wantRefusal || !refused && err != nil {
				t.Errorf("a request that takes %v: %v", takes, err)
			}
		})
	}
}
