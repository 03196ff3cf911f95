// Package fluentsource takes the Forward protocol of Fluentd, Fluent Bit and
// Docker's fluentd log driver. A message is one of these, in MessagePack:
//
//	[tag, time, record, option?]
//	[tag, [[time, record], ..], option?]
//	[tag, bytes, option?]    the same entries end to end, perhaps compressed
//
// A message can be hundreds of megabytes, so it is read as a stream, and each record
// is turned into JSON as it passes. Whether the sender wants an acknowledgement is
// known only from the option at the end.
package fluentsource

import (
	"errors"
	"regexp"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/access"
	"spillway/internal/config"
)

// Settings describe a source of type fluent_forward.
type Settings struct {
	Address      config.Listen `yaml:"listen" default:"127.0.0.1:24224"`
	SharedKey    config.Token  `yaml:"shared_key"`
	SelfHostname string        `yaml:"self_hostname" default:"spillway"`
	Auth         string        `yaml:"auth" oneof:"none"`
	TagKey       Key           `yaml:"tag_key"`
	TimeKey      Key           `yaml:"time_key"`

	tcpin.Settings  `yaml:",inline"`
	tcpin.Inflation `yaml:",inline"`
}

// Key names a member that is added to records.
type Key string

const (
	noKey Key = "none"
	// usualTimeKey is what Logstash and Fluent Bit's Elasticsearch output call the time.
	usualTimeKey Key = "@timestamp"
)

var validKey = regexp.MustCompile(`^[A-Za-z0-9@_.-]{0,63}[A-Za-z0-9]$`)

// UnmarshalText reads a key.
func (k *Key) UnmarshalText(text []byte) error {
	if *k = Key(text); !validKey.Match(text) {
		return errors.New("must be up to 64 letters, digits, @, _, . and -, and end in a letter or a digit")
	}
	return nil
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.Settings.Check(c)
	access.Guard{Address: s.Address, TLS: s.TLS, Auth: s.Auth, Key: "shared_key", IsSet: s.SharedKey.IsSet()}.Require(c)
	if s.TagKey != "" && s.TagKey != noKey && s.TagKey == s.TimeKey {
		c.Fault("time_key", "is the same as tag_key")
	}
}

// source is what the connections share.
type source struct {
	*Settings
	refused *refused
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	shared := &source{Settings: s, refused: &refused{kept: map[chunkStart]int{}}}
	protocol := tcpin.Protocol{Serve: shared.serve, Sender: tcpin.MayResend, Memory: sessionMemory}
	if s.SharedKey.IsSet() {
		protocol.Greeting = newHelo
	}
	return tcpin.Listen(s.Address, &s.Settings, intake, protocol)
}
