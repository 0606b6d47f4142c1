package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// problem is an error that is the request's fault, or that has a status of its own.
type problem struct {
	status int
	error
}

func noSuchPipeline(name string) error {
	return problem{http.StatusNotFound, fmt.Errorf("there is no pipeline %q", name)}
}

// failureBody is the answer to a request that failed.
type failureBody struct {
	Error string `json:"error"`
}

func respond[T any](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has gone
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if p, ok := errors.AsType[problem](err); ok {
		status = p.status
	}
	respond(w, status, failureBody{err.Error()})
}

func endpoint[T any](success int, answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if v, err := answer(r); err != nil {
			refuse(w, err)
		} else {
			respond(w, success, v)
		}
	}
}

const maxRequestBytes = 1 << 20

func decode[T any](r *http.Request) (v T, err error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return v, problem{http.StatusUnsupportedMediaType, errors.New("the Content-Type must be application/json")}
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&v)
	if err == nil {
		_, err = decoder.Token()
		if errors.Is(err, io.EOF) {
			return v, nil
		} else if err == nil {
			err = errors.New("more follows the object")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return v, problem{http.StatusRequestEntityTooLarge, fmt.Errorf("a request may have %d bytes at most", maxRequestBytes)}
	}
	return v, problem{http.StatusBadRequest, fmt.Errorf("the request is not the JSON that is expected: %w", err)}
}

// Submission creates a pipeline.
type Submission struct {
	Name string `json:"name"`
	Definition
}

// Review is what a definition does to a pipeline's checkpoint.
type Review struct {
	Plan    string   `json:"plan"`
	Effects []string `json:"effects"`
	Refusal string   `json:"refusal,omitempty"`
}

func reviewed(r engine.Review, err error) (Review, error) {
	review := Review{Plan: r.Plan, Effects: []string{}}
	for _, e := range r.Effects {
		review.Effects = append(review.Effects, e.Text)
	}
	if r.Refusal != nil {
		review.Refusal = r.Refusal.Error()
	}
	return review, err
}

// Board is the pipelines that a server shows.
type Board interface {
	Monitors() []*Monitor
	Ready() bool
}

// Monitors returns just m, so that a single pipeline's Monitor is a Board.
func (m *Monitor) Monitors() []*Monitor { return []*Monitor{m} }

// Ready reports whether the pipeline has started.
func (m *Monitor) Ready() bool { return m.Status().State == Running }

func find(board Board, r *http.Request) (*Monitor, error) {
	for _, m := range board.Monitors() {
		if m.name == r.PathValue("name") {
			return m, nil
		}
	}
	return nil, noSuchPipeline(r.PathValue("name"))
}

func addReading(mux *http.ServeMux, board Board) {
	mux.Handle("GET /api/pipelines", endpoint(http.StatusOK, func(*http.Request) ([]Summary, error) {
		all := []Summary{}
		for _, m := range board.Monitors() {
			all = append(all, m.Status().Summary)
		}
		return all, nil
	}))
	mux.Handle("GET /api/pipelines/{name}", about(board, func(m *Monitor, _ *http.Request) (Status, error) { return m.Status(), nil }))
	mux.Handle("GET /api/pipelines/{name}/events", about(board, func(m *Monitor, _ *http.Request) ([]Event, error) { return m.events.newestFirst(), nil }))
	mux.Handle("GET /api/pipelines/{name}/rejected", about(board, (*Monitor).rejections))
}

// about is the endpoint for a question about one pipeline.
func about[T any](board Board, answer func(*Monitor, *http.Request) (T, error)) http.Handler {
	return endpoint(http.StatusOK, func(r *http.Request) (none T, _ error) {
		m, err := find(board, r)
		if err != nil {
			return none, err
		}
		return answer(m, r)
	})
}

const mostRejections = 1000

func (m *Monitor) rejections(r *http.Request) ([]ledger.ListedRejection, error) {
	query, location := r.URL.Query(), m.Status().Checkpoint
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "20"))
	if err != nil || limit < 1 || limit > mostRejections {
		return nil, problem{http.StatusBadRequest, fmt.Errorf("the limit must be from 1 to %d", mostRejections)}
	}
	reason := query.Get("reason")
	if reason != "" && !slices.Contains(record.Reasons, record.Reason(reason)) {
		return nil, problem{http.StatusBadRequest, fmt.Errorf("the reason must be one of %v", record.Reasons)}
	}
	var before ledger.Cursor
	if query.Has("before") {
		if err := before.UnmarshalText([]byte(query.Get("before"))); err != nil {
			return nil, problem{http.StatusBadRequest, err}
		}
	}
	if location == "" {
		return []ledger.ListedRejection{}, nil
	}
	store, err := storage.Open(location)
	if err != nil {
		return nil, err
	}
	page, err := ledger.ListRejections(r.Context(), store, reason, before, limit)
	return append([]ledger.ListedRejection{}, page...), err
}

func (s *Service) addChanging(mux *http.ServeMux) {
	// A change that has begun is finished, even if its client goes away.
	detached := func(r *http.Request) context.Context { return context.WithoutCancel(r.Context()) }
	mux.Handle("POST /api/pipelines", endpoint(http.StatusCreated, func(r *http.Request) (Review, error) {
		submission, err := decode[Submission](r)
		if err != nil {
			return Review{}, err
		}
		return reviewed(s.submit(detached(r), submission.Name, submission.Definition, false))
	}))
	withDefinition := func(f func(r *http.Request, d Definition) (engine.Review, error)) http.Handler {
		return endpoint(http.StatusOK, func(r *http.Request) (Review, error) {
			d, err := decode[Definition](r)
			if err != nil {
				return Review{}, err
			}
			return reviewed(f(r, d))
		})
	}
	mux.Handle("PUT /api/pipelines/{name}", withDefinition(func(r *http.Request, d Definition) (engine.Review, error) {
		return s.submit(detached(r), r.PathValue("name"), d, true)
	}))
	mux.Handle("POST /api/pipelines/{name}/check", withDefinition(func(r *http.Request, d Definition) (engine.Review, error) {
		return s.review(r.Context(), r.PathValue("name"), d, false)
	}))
	summarised := func(f func(ctx context.Context, name string) error) http.Handler {
		return endpoint(http.StatusOK, func(r *http.Request) (Summary, error) {
			m, err := find(s, r)
			if err == nil {
				err = f(detached(r), m.name)
			}
			if err != nil {
				return Summary{}, err
			}
			return m.Status().Summary, nil
		})
	}
	for verb, desired := range map[string]State{"pause": Paused, "resume": Running, "drain": Draining} {
		mux.Handle("POST /api/pipelines/{name}/"+verb, summarised(func(ctx context.Context, name string) error { return s.want(ctx, name, desired) }))
	}
	s.addRetries(mux)
	mux.Handle("DELETE /api/pipelines/{name}", summarised(s.remove))
}
