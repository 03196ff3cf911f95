// Package httpserve is what spillway's HTTP listeners have in common: bounded
// connections, health checks, bearer tokens and errors as JSON.
package httpserve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"spillway/internal/access"
	"spillway/internal/config"
)

const (
	maxHeaderTime = 10 * time.Second
	usualHeadSize = 8 << 10
	headSlack     = 4 << 10 // what net/http allows beyond its limit
	// maxLongHeads is shared by all of a server's heads that are longer than usual.
	maxLongHeads = 8 << 20

	// ConnectionMemory is about the most that a connection takes, TLS aside.
	ConnectionMemory = 32 << 10
)

// Options describe a server.
type Options struct {
	// Predecessor, if set, keeps its socket, its connections and the settings of SocketKeys,
	// and serves the new routes from each connection's next request.
	Predecessor *Server

	Listen         config.Listen
	TLS            *tls.Config // nil for plain HTTP
	Access         access.Settings
	MaxConnections int
	// MaxHeadSize, if set, allows a request's head more than the usual 8 KiB.
	MaxHeadSize int
	// ReadTimeout bounds the wait for a request, and for a reply to be taken. A
	// handler may extend it as the body arrives.
	ReadTimeout time.Duration
	IdleTimeout time.Duration
	// Ready returns why the node is not ready, or nil.
	Ready func() error
	// Usage is the reply to a request for a path or method that is not served.
	Usage string
	// Connected hears of each connection that opens (1) or closes (-1).
	Connected func(change int)
	// Refused hears of each connection that Access turns away.
	Refused func(sender string, cause error)
	// HTTP2 adds that protocol. Its handlers must pay for StreamWindow and StreamMemory.
	HTTP2 bool
	Log   *slog.Logger
}

func (o *Options) headTime() time.Duration { return min(maxHeaderTime, o.ReadTimeout) }

// Server is a listening server. It speaks HTTP/1.1 only unless asked, since HTTP/2
// puts many requests on one connection, outside the cap.
type Server struct {
	http        http.Server
	addr        string
	connections *connections
	router      atomic.Pointer[echo.Echo]
	serving     sync.WaitGroup
}

// Failure is the body of every error reply.
type Failure struct {
	Error string `json:"error"`
	Line  int    `json:"line,omitempty"`
}

// Listen serves /healthz, /readyz and whatever routes adds.
func Listen(o Options, routes func(*echo.Echo)) (*Server, error) {
	router := newRouter(o)
	if routes(router); o.Predecessor != nil {
		o.Predecessor.router.Store(router)
		return o.Predecessor, nil
	}
	socket, err := net.Listen("tcp", string(o.Listen))
	if err != nil {
		return nil, err
	}
	s := &Server{
		addr: socket.Addr().String(),
		connections: &connections{
			limit: o.MaxConnections, report: o.Connected, replyTime: o.ReadTimeout,
			dormitory: newDormitory(&o, socket.Addr()), open: map[*connection]struct{}{},
		},
	}
	errorLog := log.New(&sampledLog{log: o.Log, sample: rate.Sometimes{Interval: 10 * time.Second}}, "", 0)
	s.router.Store(router)
	s.http = http.Server{
		Handler:           s.connections.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.router.Load().ServeHTTP(w, r) })),
		ReadHeaderTimeout: o.headTime(),
		ReadTimeout:       o.ReadTimeout,
		WriteTimeout:      o.ReadTimeout,
		IdleTimeout:       o.IdleTimeout,
		MaxHeaderBytes:    max(o.MaxHeadSize, usualHeadSize) - headSlack,
		ConnContext:       withConnection,
		ConnState:         s.connections.track,
		ErrorLog:          errorLog,
	}
	if o.HTTP2 {
		addHTTP2(&s.http, o.TLS)
	}
	s.serve(&listener{socket, &o, s.connections, errorLog}, o.Log)
	if woken := s.connections.dormitory; woken != nil {
		s.serve(woken, o.Log)
	}
	return s, nil
}

func (s *Server) serve(l net.Listener, log *slog.Logger) {
	s.serving.Go(func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", "error", err)
		}
	})
}

func newRouter(o Options) *echo.Echo {
	router := echo.New()
	router.HTTPErrorHandler = func(err error, c echo.Context) {
		// Handlers write their own errors, so any other is the sender's hang-up.
		if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
			_ = c.JSON(routing.Code, Failure{Error: fmt.Sprintf("%s; %s", strings.ToLower(http.StatusText(routing.Code)), o.Usage)})
		}
	}
	methods := []string{http.MethodGet, http.MethodHead}
	router.Match(methods, "/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	router.Match(methods, "/readyz", func(c echo.Context) error {
		if err := o.Ready(); err != nil {
			c.Response().Header().Set(echo.HeaderRetryAfter, "1")
			return c.JSON(http.StatusServiceUnavailable, Failure{Error: err.Error()})
		}
		return c.String(http.StatusOK, "ready\n")
	})
	return router
}

// SocketKeys implements gateway.Renewable.
func (*Server) SocketKeys() []string {
	return []string{"tls", "allow", "proxy_protocol", "max_connection_age", "max_connections", "read_timeout", "idle_timeout"}
}

// Addr is the address that the server listens on.
func (s *Server) Addr() string { return s.addr }

// Shutdown lets requests under way finish until ctx ends, then closes them.
func (s *Server) Shutdown(ctx context.Context) {
	// net/http would give a connection that has sent nothing five seconds.
	s.http.RegisterOnShutdown(s.connections.closeWaiting)
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.serving.Wait()
}

// sampledLog takes net/http's complaints, which any peer can provoke at will.
type sampledLog struct {
	log    *slog.Logger
	sample rate.Sometimes
}

func (l *sampledLog) Write(line []byte) (int, error) {
	l.sample.Do(func() { l.log.Warn("a connection failed", "error", strings.TrimSpace(string(line))) })
	return len(line), nil
}
