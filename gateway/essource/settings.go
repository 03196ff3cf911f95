// Package essource imitates as much of Elasticsearch as a shipper needs: _bulk, and
// the requests that come before it.
//
// A fault in one action gets an item error and costs the others nothing. A lack of
// room refuses the whole request, since some shippers never retry a single item.
package essource

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/httpserve"
)

// Settings describe a source of type elasticsearch.
type Settings struct {
	Address config.Listen   `yaml:"listen" default:"127.0.0.1:9200"`
	HTTP    httpin.Settings `yaml:",inline"`

	Version    string `yaml:"version" default:"8.19.0"`
	AppendOnly bool   `yaml:"append_only" default:"false"`
}

var versionNumber = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.HTTP.CheckOn(c, s.Address, 0)
	if !versionNumber.MatchString(s.Version) {
		c.Fault("version", "must have three numbers, as in 8.19.0")
	}
}

type cluster struct {
	*Settings
	intake    *gateway.Intake
	tokens    httpserve.Tokens
	setupNote rate.Sometimes
}

const usage = "send events with POST /_bulk or POST /INDEX/_bulk"

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	c := &cluster{Settings: s, intake: intake, tokens: s.HTTP.Tokens, setupNote: rate.Sometimes{Interval: time.Hour}}
	handler := s.HTTP.Handler(intake, httpin.Protocol{Accept: c.accept, Refuse: refuse})
	return s.HTTP.Serve(s.Address, intake, usage, func(router *echo.Echo) {
		router.Any("/*", func(e echo.Context) error {
			e.Response().Header().Set("X-Elastic-Product", "Elasticsearch")
			return handler(e)
		})
	})
}

func (c *cluster) accept(r *httpin.Request) (httpin.Reply, error) {
	if !c.admits(r.HTTP) {
		// Some clients send their password only once they are asked for it.
		r.ReplyHeader.Set(echo.HeaderWWWAuthenticate, `Basic realm="spillway", charset="UTF-8"`)
		return httpin.Reply{}, httpin.Refuse(http.StatusUnauthorized, "the token is missing or wrong; send it as the password of any user, or as an API key")
	}
	path := segments(r.HTTP.URL)
	writes := r.HTTP.Method == http.MethodPost || r.HTTP.Method == http.MethodPut
	switch n := len(path); {
	case !writes || n == 0 || n > 3 || path[n-1] != "_bulk":
	case n == 1:
		return c.bulk(r, "")
	case !strings.HasPrefix(path[0], "_"): // the middle one of three is a type, which means nothing any more
		return c.bulk(r, path[0])
	}
	return c.handshake(r, path)
}

// segments splits before it unescapes, since a date in an index's name has a slash.
func segments(u *url.URL) (path []string) {
	for escaped := range strings.FieldsFuncSeq(u.EscapedPath(), func(c rune) bool { return c == '/' }) {
		segment, _ := url.PathUnescape(escaped) // the server has checked it
		path = append(path, segment)
	}
	return path
}

func (c *cluster) admits(r *http.Request) bool {
	if _, password, isBasic := r.BasicAuth(); isBasic && len(c.tokens) > 0 {
		return c.tokens.Index(password) >= 0
	}
	scheme, key, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " ")
	if !strings.EqualFold(scheme, "ApiKey") {
		return c.tokens.Admit(r)
	}
	// Some clients are given a key encoded, and others as id:key.
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(key))
	return len(c.tokens) == 0 || max(c.tokens.Index(key), c.tokens.Index(string(decoded))) >= 0
}
