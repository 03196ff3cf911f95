// Package s2ssource takes what Splunk's forwarders send to port 9997.
//
// Splunk publishes no specification, and nothing around a record says how long it
// is. So whatever is not known closes the connection, and nothing is guessed.
//
//	forwarder: greeting  capabilities          ForwarderInfo  frames (v3) or records (v4)
//	node:                              answer                 acknowledgements (v4)
//
// A universal forwarder sends chunks of a file, cut anywhere. A chunk is acknowledged
// only when every event that has a byte of it is durable.
package s2ssource

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/access"
	"spillway/internal/config"
)

// Settings describe a source of type splunk_tcp.
type Settings struct {
	Address config.Listen  `yaml:"listen" default:"127.0.0.1:9997"`
	Tokens  []config.Token `yaml:"tokens"`
	Auth    string         `yaml:"auth" oneof:"none"`
	TCP     tcpin.Settings `yaml:",inline"`

	Breakers         []Breaker       `yaml:"breakers"`
	FlushAfter       config.Duration `yaml:"flush_after" default:"10s" min:"100ms" max:"2m"`
	MaxChannelMemory config.Size     `yaml:"max_channel_memory" default:"32MiB" min:"1KB"`

	AutoExtractTimestamp bool        `yaml:"auto_extract_timestamp" default:"false"`
	Timezone             config.Zone `yaml:"timezone"`
}

// Breaker says which lines begin an event, in a sourcetype whose events span lines.
type Breaker struct {
	Sourcetype string    `yaml:"sourcetype" required:"true"`
	StartsWith LineStart `yaml:"starts_with" required:"true"`
}

// LineStart is a regular expression that matches only at the start of a line.
type LineStart struct{ pattern *regexp.Regexp }

// UnmarshalText reads the expression.
func (l *LineStart) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		return errors.New("must not be empty")
	}
	if _, err = regexp.Compile(string(text)); err == nil {
		l.pattern, err = regexp.Compile(`^(?:` + string(text) + `)`)
	}
	return err
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.TCP.Check(c)
	access.Guard{Address: s.Address, TLS: s.TCP.TLS, Auth: s.Auth, Key: "tokens", IsSet: len(s.Tokens) > 0}.Require(c)
	if s.Timezone != "" && !s.AutoExtractTimestamp {
		c.Fault("timezone", "has no effect without auto_extract_timestamp")
	}
	seen := map[string]bool{}
	for i, breaker := range s.Breakers {
		if seen[breaker.Sourcetype] {
			c.Fault(fmt.Sprintf("breakers[%d].sourcetype", i), "has a breaker already")
		}
		seen[breaker.Sourcetype] = true
	}
}

// source is what the connections share.
type source struct {
	*Settings
	breakers map[string]*regexp.Regexp
	// maxMeta keeps an event and its metadata within the smallest lane.
	maxMeta       int
	channelMemory atomic.Int64
	decoderOwners atomic.Int64
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	batchSize, _ := s.TCP.Limits(intake)
	shared := &source{Settings: s, breakers: map[string]*regexp.Regexp{}, maxMeta: batchSize / 2}
	for _, breaker := range s.Breakers {
		shared.breakers[breaker.Sourcetype] = breaker.StartsWith.pattern
	}
	return tcpin.Listen(s.Address, &s.TCP, intake, tcpin.Protocol{Serve: shared.serve, Sender: tcpin.Resends, Memory: freeChannelMemory + 2<<10})
}
