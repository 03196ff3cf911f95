// Package hecdest sends events to Splunk's HTTP Event Collector.
//
// Where the token has indexer acknowledgement, a batch is finished only when the
// indexer that took it says so. Splunk keeps the events that come before a bad one,
// so a refusal has to be read for what it kept as well as for what it blames.
package hecdest

import (
	"strings"

	"golang.org/x/net/http/httpguts"

	"spillway/forwarder"
	"spillway/forwarder/httpsend"
	"spillway/forwarder/named"
	"spillway/internal/config"
)

// Settings describe a destination of type splunk_hec.
type Settings struct {
	httpsend.Settings `yaml:",inline"`

	Token      config.Secret   `yaml:"token" required:"true"`
	Index      string          `yaml:"index"`
	Sourcetype string          `yaml:"sourcetype"`
	Source     string          `yaml:"source"`
	Acks       string          `yaml:"acks" default:"auto" oneof:"auto true false"`
	AckTimeout config.Duration `yaml:"ack_timeout" default:"5m" min:"100ms"`

	UseEventIndex string           `yaml:"use_event_index" default:"auto" oneof:"auto true false"`
	IndexGrace    *config.Duration `yaml:"index_grace"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.Settings.Check(c)
	if !httpguts.ValidHeaderFieldValue(s.token()) {
		c.Fault("token", "cannot hold control characters")
	}
}

// token is also taken as it is often copied, with its scheme.
func (s *Settings) token() string {
	return strings.TrimPrefix(strings.TrimSpace(string(s.Token)), "Splunk ")
}

// Open implements forwarder.Destination.
func (s *Settings) Open(env forwarder.Env) (forwarder.Output, error) {
	refused, indexes := new(refusedIndexes), named.NewRecord(s.IndexGrace)
	return s.Output(env, s.newEncoder, func(e *httpsend.Endpoint) forwarder.Sender {
		return &sender{collector: newCollector(e, s), refused: refused, indexes: indexes, ownIndex: string(member("index", s.Index))}
	}), nil
}
