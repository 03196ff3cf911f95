// Package admin serves a node's health, status and metrics, and guards its operations.
package admin

import (
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"spillway/internal/config"
	"spillway/internal/control"
	"spillway/internal/httpserve"
)

const (
	maxConnections = 256
	timeout        = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Settings describe the admin port.
type Settings struct {
	Listen config.Listen `yaml:"listen" default:"127.0.0.1:9600"`
	Token  config.Token  `yaml:"token"`
	TLS    *config.TLS   `yaml:"tls"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.TLS.CheckServer(c)
	if !s.Token.IsSet() && !s.Listen.IsLoopback() {
		c.Fault("token", "is required, since listen is open to other machines")
	}
}

// Node is what the admin port reports on.
type Node interface {
	// Ready returns why the node is not ready, or nil.
	Ready() error
	Status() Status
	// History returns the last hour, from after a Unix time.
	History(after int64) History
}

// Listen starts the admin port. Operations are nil for a node that has none.
func Listen(s Settings, node Node, operations *control.Server, log *slog.Logger) (*httpserve.Server, error) {
	guard := guard(s.Token)
	return httpserve.Listen(httpserve.Options{
		Listen: s.Listen, TLS: s.TLS.Config(),
		MaxConnections: maxConnections, ReadTimeout: timeout, IdleTimeout: idleTimeout, Connected: func(int) {},
		Ready: node.Ready, Usage: "the admin port serves its page at /, and GET /api/status, /metrics, /healthz and /readyz", Log: log,
	}, func(router *echo.Echo) {
		servePage(router, guard)
		router.GET("/api/status", func(c echo.Context) error { return c.JSONPretty(http.StatusOK, node.Status(), "  ") }, guard)
		router.GET("/api/history", func(c echo.Context) error {
			after, _ := strconv.ParseInt(c.QueryParam("after"), 10, 64) // 0 is all of it
			return c.JSON(http.StatusOK, node.History(after))
		}, guard)
		if operations != nil {
			router.POST(control.PathPrefix+":name", echo.WrapHandler(operations), guard)
		}
		router.GET("/metrics", echo.WrapHandler(metricsHandler(node)), guard)
		router.GET("/debug/pprof/profile", echo.WrapHandler(http.HandlerFunc(pprof.Profile)), guard)
		router.GET("/debug/pprof/*", echo.WrapHandler(http.HandlerFunc(pprof.Index)), guard)
	})
}
