// Package httpsource takes events on POST /v1/events. A request is all or
// nothing: it is read and checked to its end before any of it is written, and
// answered with 200 only once all of it is durable.
package httpsource

import (
	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/internal/config"
	"spillway/internal/httpserve"
)

// Settings describe a source of type http.
type Settings struct {
	Address config.Listen  `yaml:"listen" default:"127.0.0.1:10080"`
	Tokens  []config.Token `yaml:"tokens"`
	Auth    string         `yaml:"auth" oneof:"none"`
	TLS     *config.TLS    `yaml:"tls"`

	MaxEventSize   config.Size     `yaml:"max_event_size" default:"4MiB" min:"1KB" max:"32MiB"`
	MaxBodySize    config.Size     `yaml:"max_body_size" default:"64MiB" min:"1KB"`
	MaxDepth       int             `yaml:"max_depth" default:"512" min:"1" max:"10000"`
	MaxConnections int             `yaml:"max_connections" default:"2048" min:"1"`
	ReadTimeout    config.Duration `yaml:"read_timeout" default:"30s" min:"100ms"`
	IdleTimeout    config.Duration `yaml:"idle_timeout" default:"2m" min:"100ms"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.TLS.CheckServer(c)
	guarded := len(s.Tokens) > 0 || s.TLS != nil && s.TLS.ClientCA != ""
	switch {
	case guarded && s.Auth == "none":
		c.Fault("auth", "cannot be none beside tokens or tls.client_ca")
	case !guarded && s.Auth != "none" && !s.Address.IsLoopback():
		c.Fault("listen", "is open to other machines; set tokens or tls.client_ca, or auth: none to take events from anyone")
	}
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	h := &handler{settings: s, intake: intake, tokens: s.Tokens}
	return httpserve.Listen(httpserve.Options{
		Listen:         s.Address,
		TLS:            s.TLS.Config(),
		MaxConnections: s.MaxConnections,
		ReadTimeout:    s.ReadTimeout.Std(),
		IdleTimeout:    s.IdleTimeout.Std(),
		Ready:          intake.Ready,
		Usage:          "send events with POST /v1/events",
		Connected:      intake.ConnectionCounter(httpserve.ConnectionMemory, s.TLS != nil),
		Log:            intake.Log,
	}, func(router *echo.Echo) { router.POST("/v1/events", h.post) })
}
