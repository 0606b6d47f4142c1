package service

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/http/pprof"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// DefaultAddress is where a server listens, or on the next port that is free.
const DefaultAddress = "127.0.0.1:4040"

// ServerConfig says how to serve.
type ServerConfig struct {
	Address string // DefaultAddress if it is empty
	// Token, which any address but loopback needs, must come with every request but those
	// for health: as a bearer token, or as the password that a browser asks for.
	Token             string
	CertFile, KeyFile string // for TLS
	Profiling         bool   // serves /debug/pprof/
}

// Server serves the page, the metrics and the API.
type Server struct {
	URL     string
	server  *http.Server
	serving sync.WaitGroup
	leader  atomic.Pointer[httputil.ReverseProxy] // nil unless it has joined its peers
}

//go:embed web
var web embed.FS

// Listen starts to serve a board. If it is a Service, pipelines can be changed too.
func Listen(c ServerConfig, board Board) (*Server, error) {
	listener, err := c.listen()
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + listener.Addr().String()}
	if c.CertFile != "" || c.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("the TLS certificate: %w", err), listener.Close())
		}
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
		s.URL = "https://" + listener.Addr().String()
	}
	s.server = &http.Server{
		Handler: s.handler(c, board), ConnContext: withOwner, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	s.serving.Go(func() { _ = s.server.Serve(listener) }) // until it is closed
	return s, nil
}

// Close stops serving.
func (s *Server) Close() error {
	err := s.server.Close()
	s.serving.Wait()
	return err
}

func (c ServerConfig) listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(c.Address, DefaultAddress))
	if err != nil {
		return nil, fmt.Errorf("the address for HTTP: %w", err)
	}
	if !address.IP.IsLoopback() && c.Token == "" {
		return nil, fmt.Errorf("%s is not a loopback address, so the page and the API need a token: pass --token-file", c.Address)
	}
	for last := address.Port + 100; ; address.Port++ {
		listener, err := net.ListenTCP("tcp", address)
		if c.Address != "" || address.Port == last || !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
}

func (s *Server) handler(c ServerConfig, board Board) http.Handler {
	guarded := http.NewServeMux()
	page, _ := fs.Sub(web, "web") // the name is valid
	guarded.Handle("GET /{$}", http.FileServerFS(page))
	guarded.Handle("GET /{file}", http.FileServerFS(page))
	guarded.Handle("GET /metrics", metrics(board.Monitors).handler())
	routes := http.NewServeMux()
	addReading(routes, board)
	var api http.Handler = routes
	if service, ok := board.(*Service); ok {
		service.addChanging(routes)
		api = s.whenReady(service, routes)
	}
	guarded.Handle("/api/pipelines", api)
	guarded.Handle("/api/pipelines/", api)
	if c.Profiling {
		guarded.HandleFunc("GET /debug/pprof/", pprof.Index)
		guarded.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		guarded.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if board.Ready() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("/", c.guard(guarded))
	return mux
}

func (c ServerConfig) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := c.admit(r); err != nil {
			if err.status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", `Basic realm="streamd: any name, and the token as the password"`)
			}
			refuse(w, *err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

var sameOrigin = http.NewCrossOriginProtection()

func (c ServerConfig) admit(r *http.Request) *problem {
	if sameOrigin.Check(r) != nil {
		return &problem{http.StatusForbidden, errors.New("a page from another origin cannot use this API")}
	}
	if c.Token == "" {
		// This stops DNS rebinding, in which a web page makes its own host name resolve to this machine, and so passes the check of origins.
		if host := (&url.URL{Host: r.Host}).Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return &problem{http.StatusForbidden, fmt.Errorf("without a token this server answers only as localhost, not as %q", host)}
		}
		if r.URL.Path != "/metrics" && !fromOwner(r) {
			err := errors.New("without a token this server answers only its own user; start it with --token-file to admit others")
			return &problem{http.StatusForbidden, err}
		}
		return nil
	}
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, password, basic := r.BasicAuth(); basic {
		given = password
	}
	if got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(c.Token)); subtle.ConstantTimeCompare(got[:], want[:]) == 0 {
		return &problem{http.StatusUnauthorized, errors.New("the token is missing or wrong")}
	}
	return nil
}
