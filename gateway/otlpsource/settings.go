// Package otlpsource takes OpenTelemetry logs over HTTP, as protobuf or JSON, and
// over gRPC, all on one port.
//
// The one gRPC method is unary, which is a POST with a prefix and a trailer. Served
// by net/http, its message is read through the memory budget like any other body;
// grpc-go would have allocated all of it before a handler could refuse.
package otlpsource

import (
	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/httpserve"
	"spillway/internal/otlp"
)

// connectionMemory is about what a connection takes with HTTP/2's buffers and goroutines.
const connectionMemory = 48 << 10

// Settings describe a source of type otlp.
type Settings struct {
	Address         config.Listen   `yaml:"listen" default:"127.0.0.1:4318"`
	HTTP            httpin.Settings `yaml:",inline"`
	MaxExpandedSize config.Size     `yaml:"max_expanded_size" default:"256MiB" min:"1KB"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.HTTP.CheckOn(c, s.Address, 0)
	if s.HTTP.MaxBodySize > otlp.MaxMessageSize {
		c.Fault("max_body_size", "must be under 256MiB, since a request is read whole")
	}
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	h := &handler{settings: s, intake: intake}
	options := s.HTTP.ServerOptions(s.Address, intake, "only logs are taken, with POST /v1/logs or by gRPC")
	options.HTTP2, options.Connected = true, intake.ConnectionCounter(connectionMemory, s.HTTP.TLS != nil)
	return httpserve.Listen(options, func(router *echo.Echo) {
		router.POST("/v1/logs", s.HTTP.Handler(intake, httpin.Protocol{Accept: h.acceptHTTP, Refuse: refuseHTTP}))
		router.POST(exportMethod, s.HTTP.Handler(intake, httpin.Protocol{Accept: h.acceptGRPC, Refuse: refuseGRPC}))
	})
}
