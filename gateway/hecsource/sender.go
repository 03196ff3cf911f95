package hecsource

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/uuid"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/event"
)

// sender is what a request says before its body.
type sender struct {
	scope *ScopedToken
	query url.Values
	// channel is the zero value unless wantsAcks.
	channel   uuid.UUID
	wantsAcks bool
}

var anyone ScopedToken

func (c *collector) admit(r *http.Request) (s sender, err error) {
	if r.URL.RawQuery != "" {
		// A semicolon would otherwise void its parameter, and a source or a sourcetype may have one.
		s.query, _ = url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	}
	if s.scope, err = c.authenticate(r, s.query); err != nil || c.Acks == "false" {
		return s, err
	}
	if name := cmp.Or(r.Header.Get("X-Splunk-Request-Channel"), s.query.Get("channel")); name != "" {
		s.channel, err = uuid.Parse(name)
		if s.wantsAcks = err == nil; !s.wantsAcks && c.Acks == "true" {
			return s, invalidChannel.because("the channel must be a GUID")
		}
	} else if c.Acks == "true" {
		return s, errNoChannel()
	}
	return s, nil
}

func errNoChannel() error {
	return channelMissing.because("acknowledgement needs a GUID in the header X-Splunk-Request-Channel")
}

func (c *collector) authenticate(r *http.Request, query url.Values) (*ScopedToken, error) {
	if len(c.tokens) == 0 {
		return &anyone, nil
	}
	const advice = "send the header Authorization: Splunk TOKEN"
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch _, password, isBasic := r.BasicAuth(); {
	case query.Has("token") && !c.AllowQueryToken:
		return nil, queryTokenDisabled.because("a token in the URL needs allow_query_token; " + advice).Because(gateway.Unauthorized)
	case query.Has("token"):
		token = query.Get("token")
	case isBasic:
		token = password
	case scheme == "":
		return nil, tokenRequired.because("there is no token; " + advice)
	case !strings.EqualFold(scheme, "Splunk") && !strings.EqualFold(scheme, "Bearer") || token == "":
		return nil, invalidAuthorization.because("the Authorization header is not understood; " + advice)
	}
	i := c.tokens.Index(token)
	if i < 0 {
		return nil, invalidToken.because("the token is wrong")
	}
	return &c.scopes[i], nil
}

// defaults returns the metadata of events that have none of their own.
func (s *sender) defaults() (m event.Meta, err error) {
	index := s.query.Get("index")
	if index != "" && !s.scope.allows(index) {
		return m, errIndex(index)
	}
	if written := s.query.Get("time"); written != "" {
		var ok bool
		if m.Time, ok = parseTime([]byte(written)); !ok {
			return m, errTime()
		}
	}
	m.Index = []byte(cmp.Or(index, s.scope.Index))
	m.Host = []byte(s.query.Get("host"))
	m.Source = []byte(cmp.Or(s.query.Get("source"), s.scope.Source))
	m.Sourcetype = []byte(cmp.Or(s.query.Get("sourcetype"), s.scope.Sourcetype))
	return m, nil
}

func errIndex(index string) error {
	return incorrectIndex.because("the token may not write to the index %+.80q", index)
}

func errTime() error {
	return invalidFormat.because("the time must be seconds since 1970, with or without a fraction")
}

// conclude commits a request that was read without a fault.
func (c *collector) conclude(r *httpin.Request, s *sender) (httpin.Reply, error) {
	if r.Batch.Events() == 0 {
		return httpin.Reply{}, noData.because("the body has no event")
	}
	if err := r.Commit(); err != nil {
		return httpin.Reply{}, err
	}
	if !s.wantsAcks {
		return success.reply("", 0), nil
	}
	return success.reply("ackId", c.ids.issue(s)), nil
}
