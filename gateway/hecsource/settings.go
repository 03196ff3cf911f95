// Package hecsource imitates Splunk's HTTP Event Collector.
//
// Events are durable before the reply, so an ack id is true from the moment it is
// given. As at Splunk, the events before a bad one are kept: senders count on it.
package hecsource

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/httpserve"
)

// Settings describe a source of type splunk_hec.
type Settings struct {
	Address config.Listen   `yaml:"listen" default:"127.0.0.1:8088"`
	HTTP    httpin.Settings `yaml:",inline"`

	ScopedTokens    []ScopedToken `yaml:"scoped_tokens"`
	AllowQueryToken bool          `yaml:"allow_query_token" default:"false"`
	Acks            string        `yaml:"acks" default:"auto" oneof:"auto true false"`

	Timezone           config.Zone `yaml:"timezone"`
	TimestampLookahead int         `yaml:"timestamp_lookahead" default:"128" min:"0"`
}

// ScopedToken is a token with defaults for its events, and a limit on their indexes.
type ScopedToken struct {
	Token      config.Token `yaml:"token" required:"true"`
	Index      string       `yaml:"index"`
	Indexes    []string     `yaml:"indexes"`
	Sourcetype string       `yaml:"sourcetype"`
	Source     string       `yaml:"source"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.HTTP.CheckOn(c, s.Address, len(s.ScopedTokens))
	_, tokens := s.scopes()
	for i, scope := range s.ScopedTokens {
		key := fmt.Sprintf("scoped_tokens[%d]", i)
		same := func(other config.Token) bool { return other.Secret() == scope.Token.Secret() }
		if scope.Token.IsSet() && slices.ContainsFunc(tokens[i+1:], same) {
			c.Fault(key+".token", "is given twice, so it is unclear which limits it has")
		}
		if scope.Indexes != nil && scope.Index == "" {
			c.Fault(key+".index", "is required with indexes, or an event that names none would get past them")
		}
	}
}

// scopes lists every token, the scoped ones first.
func (s *Settings) scopes() (scopes []ScopedToken, tokens httpserve.Tokens) {
	scopes = slices.Clone(s.ScopedTokens)
	for _, token := range s.HTTP.Tokens {
		scopes = append(scopes, ScopedToken{Token: token})
	}
	for _, scope := range scopes {
		tokens = append(tokens, scope.Token)
	}
	return scopes, tokens
}

// allows ignores letter case, as Splunk does.
func (t *ScopedToken) allows(index string) bool {
	is := func(allowed string) bool { return strings.EqualFold(allowed, index) }
	return index != "" && (t.Indexes == nil || is(t.Index) || slices.ContainsFunc(t.Indexes, is))
}

type collector struct {
	*Settings
	intake *gateway.Intake
	scopes []ScopedToken
	tokens httpserve.Tokens
	ids    *ackIDs
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	c := &collector{Settings: s, intake: intake, ids: newAckIDs()}
	c.scopes, c.tokens = s.scopes()
	post := func(accept func(*httpin.Request) (httpin.Reply, error)) echo.HandlerFunc {
		return only("POST,OPTIONS", s.HTTP.Handler(intake, httpin.Protocol{Accept: accept, Refuse: refuse}))
	}
	return s.HTTP.Serve(s.Address, intake, "send events with POST /services/collector/event", func(router *echo.Echo) {
		for path, handler := range map[string]echo.HandlerFunc{
			"": post(c.acceptEvents), "/event": post(c.acceptEvents), "/raw": post(c.acceptRaw), "/ack": post(c.answerPoll),
			"/health": only("GET,HEAD,OPTIONS", c.health),
		} {
			for _, alias := range []string{"", "/", "/1.0", "/1.0/"} {
				router.Any("/services/collector"+path+alias, handler)
			}
		}
		router.RouteNotFound("/*", func(e echo.Context) error { return notFound(e, http.StatusNotFound) })
	})
}

// only answers OPTIONS without a token, which Docker's log driver needs in order to start.
func only(methods string, handler echo.HandlerFunc) echo.HandlerFunc {
	served := strings.Split(strings.TrimSuffix(methods, ",OPTIONS"), ",")
	return func(e echo.Context) error {
		if slices.Contains(served, e.Request().Method) {
			return handler(e)
		}
		if e.Response().Header().Set(echo.HeaderAllow, methods); e.Request().Method == http.MethodOptions {
			return e.NoContent(http.StatusOK)
		}
		return notFound(e, http.StatusMethodNotAllowed)
	}
}

func notFound(e echo.Context, status int) error {
	return e.Blob(status, contentType, []byte(`{"text":"The requested URL was not found on this server.","code":404}`))
}

func (c *collector) health(e echo.Context) error {
	reply := healthy.reply("", 0)
	if c.intake.Ready() != nil {
		reply = unhealthy.reply("", 0)
	}
	return e.Blob(reply.Status, reply.ContentType, reply.Body)
}
