// Package httpsource takes events on POST /v1/events. A request is all or
// nothing: it is read and checked to its end before any of it is written, and
// answered with 200 only once all of it is durable.
package httpsource

import (
	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/config"
)

// Settings describe a source of type http.
type Settings struct {
	Address config.Listen   `yaml:"listen" default:"127.0.0.1:10080"`
	HTTP    httpin.Settings `yaml:",inline"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) { s.HTTP.CheckOn(c, s.Address, 0) }

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	h := &handler{tokens: s.HTTP.Tokens}
	return s.HTTP.Serve(s.Address, intake, "send events with POST /v1/events", func(router *echo.Echo) {
		router.POST("/v1/events", s.HTTP.Handler(intake, httpin.Protocol{Accept: h.accept, Refuse: refuse, Retries408: true}))
	})
}
