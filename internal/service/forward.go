package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
)

// Peers connects the servers of a cluster, of which one leads and the others stand by.
type Peers interface {
	// Listener accepts the connections that others make with DialLeader.
	Listener() net.Listener
	// DialLeader connects to the server that leads, if that is another.
	DialLeader(context.Context) (net.Conn, error)
}

// Join makes a standby server forward API requests to the leader, so that a load balancer may send
// them to either server. Both servers check each request's token.
func (s *Server) Join(peers Peers) {
	s.leader.Store(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "leader" },
		Transport: &http.Transport{
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return peers.DialLeader(ctx) },
			DisableKeepAlives: true, // the next request may be for another leader
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, problem{errNotReady.status, fmt.Errorf("%w (%w)", errNotReady, err)})
		},
	})
	s.serving.Go(func() { _ = s.server.Serve(peers.Listener()) }) // until the server or the node closes
}

// whenReady passes a request to next once a service is ready, and until then to the leader.
func (s *Server) whenReady(service *Service, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch leader := s.leader.Load(); {
		case service.Ready():
			next.ServeHTTP(w, r)
		case leader != nil:
			leader.ServeHTTP(w, r)
		default:
			refuse(w, errNotReady)
		}
	})
}
