// Package esdest sends events to the _bulk API of Elasticsearch or OpenSearch.
//
// A document is created under its event's id, in an index that follows from the
// event alone, so sending it again makes no second one.
package esdest

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/lestrrat-go/strftime"
	"golang.org/x/net/http/httpguts"

	"spillway/forwarder"
	"spillway/forwarder/httpsend"
	"spillway/forwarder/named"
	"spillway/internal/config"
)

const maxIndexName = 255

// Settings describe a destination of type elasticsearch.
type Settings struct {
	httpsend.Settings `yaml:",inline"`

	Index         Template         `yaml:"index" required:"true"`
	UseEventIndex string           `yaml:"use_event_index" default:"auto" oneof:"auto true false"`
	IndexGrace    *config.Duration `yaml:"index_grace"`
	DataStream    bool             `yaml:"data_stream" default:"false"`
	Pipeline      string           `yaml:"pipeline"`
	DocumentIDs   string           `yaml:"document_ids" default:"event" oneof:"event server"`
	OnConflict    string           `yaml:"on_conflict" default:"dead_letter" oneof:"dead_letter ignore"`

	Username string        `yaml:"username"`
	Password config.Secret `yaml:"password"`
	APIKey   config.Secret `yaml:"api_key"`
	SigV4    *SigV4        `yaml:"sigv4"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.Settings.Check(c)
	switch basic := s.Username != "" || s.Password != ""; {
	case s.SigV4 != nil && (basic || s.APIKey != ""):
		c.Fault("sigv4", "cannot be used with username or api_key")
	case basic && s.APIKey != "":
		c.Fault("api_key", "cannot be used with username")
	case basic && s.Password == "":
		c.Fault("password", "is required with username")
	case basic && (s.Username == "" || strings.Contains(s.Username, ":")):
		c.Fault("username", "is required with password, and cannot hold a colon")
	case !httpguts.ValidHeaderFieldValue(s.authorization()):
		c.Fault("api_key", "cannot hold control characters")
	}
}

func (s *Settings) authorization() string {
	encode := base64.StdEncoding.EncodeToString
	switch key := strings.TrimPrefix(strings.TrimSpace(string(s.APIKey)), "ApiKey "); {
	case s.Username != "":
		return "Basic " + encode([]byte(s.Username+":"+string(s.Password)))
	case strings.Contains(key, ":"): // id:key, as Beats and Logstash take it
		return "ApiKey " + encode([]byte(key))
	case key != "":
		return "ApiKey " + key
	}
	return ""
}

// sendsIDs is false for OpenSearch Serverless, most of whose collections refuse ids.
func (s *Settings) sendsIDs() bool {
	return s.DocumentIDs == "event" && (s.SigV4 == nil || s.SigV4.Service != "aoss")
}

// Open implements forwarder.Destination.
func (s *Settings) Open(env forwarder.Env) (_ forwarder.Output, err error) {
	request := httpsend.Request{Header: http.Header{"Content-Type": {"application/x-ndjson"}, "Accept": {"application/json"}}}
	if value := s.authorization(); value != "" {
		request.Header.Set("Authorization", value)
	}
	if s.SigV4 != nil {
		if request.Sign, err = s.SigV4.signer(); err != nil {
			return forwarder.Output{}, err
		}
	}
	targets := named.NewRecord(s.IndexGrace)
	return s.Output(env, s.newEncoder, func(e *httpsend.Endpoint) forwarder.Sender { return newSender(e, s, request, targets) }), nil
}

// Template is the name of an index, with strftime's dates in it.
type Template struct{ format *strftime.Strftime }

// UnmarshalText reads a template. A name that the server would refuse is a fault
// here, since it would condemn every event.
func (t *Template) UnmarshalText(text []byte) (err error) {
	if t.format, err = strftime.New(string(text)); err != nil {
		return errors.New("has a % that is no date; write dates as in logs-%Y.%m.%d")
	}
	name := t.at(time.Date(2026, time.September, 2, 3, 4, 5, 0, time.UTC))
	if name == "" || name == "." || name == ".." || len(name) > maxIndexName || name != strings.ToLower(name) ||
		strings.ContainsAny(name[:1], "-_+") || strings.ContainsAny(name, "\\/*?\"<>| ,#:") {
		return errors.New(`must give a name in lower case, of at most 255 bytes, with no space and none of \/*?"<>|,#: and not starting with -, _ or +`)
	}
	return nil
}

func (t Template) at(when time.Time) string { return t.format.FormatString(when.UTC()) }
