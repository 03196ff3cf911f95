// Package otlpdest sends events as OpenTelemetry log records, in protobuf over HTTP.
package otlpdest

import (
	"net/http"

	"golang.org/x/net/http/httpguts"

	"spillway/forwarder"
	"spillway/forwarder/httpsend"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/otlp"
)

// Settings describe a destination of type otlp.
type Settings struct {
	httpsend.Settings `yaml:",inline"`

	Token          config.Secret `yaml:"token"`
	PartialSuccess string        `yaml:"partial_success" default:"dead_letter" oneof:"dead_letter accept"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.Settings.Check(c)
	switch {
	case !httpguts.ValidHeaderFieldValue(string(s.Token)):
		c.Fault("token", "must not hold a line break or another control character")
	case s.Token != "" && s.Header().Get("Authorization") != "":
		c.Fault("headers", "cannot set Authorization beside token")
	}
}

// Open implements forwarder.Destination.
func (s *Settings) Open(env forwarder.Env) (forwarder.Output, error) {
	header := http.Header{"Content-Type": {otlp.Protobuf}}
	if s.Token != "" {
		header.Set("Authorization", "Bearer "+string(s.Token))
	}
	judge := newJudge(env.Log, s.PartialSuccess == "accept")
	return s.Output(env, newEncoder, func(e *httpsend.Endpoint) forwarder.Sender {
		url := *e.URL
		if url.Path == "" || url.Path == "/" {
			url.Path = "/v1/logs"
		}
		return &sender{Endpoint: e, url: url.String(), header: header, judge: judge}
	}), nil
}

func newEncoder() forwarder.Encoder {
	var encoder otlp.Encoder
	return func(batch []byte, e *event.Event) ([]byte, *forwarder.Refusal) { return encoder.Append(batch, e), nil }
}
