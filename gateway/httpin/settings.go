// Package httpin is what the sources that speak HTTP share: their settings, and
// the way of a request from its connection to its reply. A request is all or
// nothing. It is read and checked to its end, in memory that its hold pays for,
// before any of it is written.
package httpin

import (
	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/internal/access"
	"spillway/internal/config"
	"spillway/internal/httpserve"
)

// Settings go inline in a source's own, beside a `listen` with that source's default.
type Settings struct {
	Tokens []config.Token `yaml:"tokens"`
	Auth   string         `yaml:"auth" oneof:"none"`
	TLS    *config.TLS    `yaml:"tls"`

	MaxEventSize   config.Size     `yaml:"max_event_size" default:"4MiB" min:"1KB" max:"32MiB"`
	MaxBodySize    config.Size     `yaml:"max_body_size" default:"64MiB" min:"1KB"`
	MaxDepth       int             `yaml:"max_depth" default:"512" min:"1" max:"10000"`
	MaxConnections int             `yaml:"max_connections" default:"16384" min:"1"`
	ReadTimeout    config.Duration `yaml:"read_timeout" default:"30s" min:"100ms"`
	IdleTimeout    config.Duration `yaml:"idle_timeout" default:"2m" min:"100ms"`

	Access access.Settings `yaml:",inline"`
}

// CheckOn is for the Check of a source that listens on address. Where it has
// tokens under a key of its own, moreTokens is their number.
func (s *Settings) CheckOn(c *config.Check, address config.Listen, moreTokens int) {
	s.TLS.CheckServer(c)
	s.Access.CheckAccess(c)
	access.Guard{Address: address, TLS: s.TLS, Auth: s.Auth, Key: "tokens", IsSet: len(s.Tokens)+moreTokens > 0}.Require(c)
}

// Serve listens on address. Usage is the reply to a request that routes leaves out.
func (s *Settings) Serve(address config.Listen, intake *gateway.Intake, usage string, routes func(*echo.Echo)) (gateway.Listener, error) {
	return httpserve.Listen(s.ServerOptions(address, intake, usage), routes)
}

// ServerOptions describe the server that Serve starts.
func (s *Settings) ServerOptions(address config.Listen, intake *gateway.Intake, usage string) httpserve.Options {
	predecessor, _ := intake.Predecessor.(*httpserve.Server)
	return httpserve.Options{
		Predecessor:    predecessor,
		Listen:         address,
		TLS:            s.TLS.Config(),
		Access:         s.Access,
		MaxConnections: s.MaxConnections,
		ReadTimeout:    s.ReadTimeout.Std(),
		IdleTimeout:    s.IdleTimeout.Std(),
		Ready:          intake.Ready,
		Usage:          usage,
		Connected:      intake.ConnectionCounter(httpserve.ConnectionMemory, s.TLS != nil),
		Refused:        func(sender string, cause error) { intake.Refused(gateway.Unauthorized, sender, cause) },
		Log:            intake.Log,
	}
}
