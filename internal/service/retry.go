package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/ledger"
)

// Retry is a request to retry a pipeline's rejected records.
type Retry struct {
	ID     string              `json:"id"`
	Answer *ledger.RetryAnswer `json:"answer,omitempty"` // once the pipeline has finished it
}

func (s *Service) addRetries(mux *http.ServeMux) {
	mux.Handle("POST /api/pipelines/{name}/retries", endpoint(http.StatusAccepted, func(r *http.Request) (Retry, error) {
		m, err := find(s, r)
		if err != nil {
			return Retry{}, err
		}
		return m.requestRetry(r)
	}))
	mux.Handle("GET /api/pipelines/{name}/retries/{id}", about(s, (*Monitor).retryStatus))
}

func (m *Monitor) requestRetry(r *http.Request) (Retry, error) {
	choice, err := decode[ledger.RetryChoice](r)
	if err != nil {
		return Retry{}, err
	}
	if err := choice.Check(); err != nil {
		return Retry{}, problem{http.StatusBadRequest, err}
	}
	status := m.Status()
	if status.State == Paused || status.State == Drained || status.State == Fenced {
		return Retry{}, problem{http.StatusConflict, fmt.Errorf("%s is %s, so the server would not run the retry; resume it first, "+
			"or give `retry` its file and --checkpoint %s", m.name, status.State, status.Checkpoint)}
	}
	store, err := storage.Open(status.Checkpoint)
	if err != nil {
		return Retry{}, err
	}
	id, err := ledger.RequestRetry(r.Context(), store, choice, "")
	return Retry{ID: id}, err
}

func (m *Monitor) retryStatus(r *http.Request) (Retry, error) {
	store, err := storage.Open(m.Status().Checkpoint)
	if err != nil {
		return Retry{}, err
	}
	id := r.PathValue("id")
	answer, err := ledger.ReadAnswer(r.Context(), store, id)
	if errors.Is(err, fs.ErrNotExist) {
		return Retry{}, problem{http.StatusNotFound, fmt.Errorf("there is no retry %.40q", id)}
	}
	return Retry{id, answer}, err
}

// Retry asks a pipeline to retry some of its rejected records.
func (c Client) Retry(ctx context.Context, name string, choice ledger.RetryChoice) (Retry, error) {
	return callWith[Retry](ctx, c, http.MethodPost, "/"+url.PathEscape(name)+"/retries", choice)
}

// RetryStatus returns a request that Retry made, with its answer if it has one.
func (c Client) RetryStatus(ctx context.Context, name, id string) (Retry, error) {
	return call[Retry](ctx, c, http.MethodGet, "/"+url.PathEscape(name)+"/retries/"+url.PathEscape(id), nil)
}
