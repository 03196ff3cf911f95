// Package tcpin is what the sources that speak their own protocol over TCP share.
//
// A protocol is a function that reads a Conn as if it blocked, adds events and
// queues replies. The Conn works in turns: it waits for a first byte on a tiny
// buffer and takes all that has arrived. Before it waits again, it makes the
// events durable and then writes the replies. Meanwhile the kernel gathers the
// next turn, so batches grow with the load and no timer is needed.
//
// A reply is never written before all events that were added ahead of it are
// durable.
package tcpin

import (
	"spillway/gateway"
	"spillway/internal/access"
	"spillway/internal/config"
)

// Settings are inlined in those of a source, beside its own listen key.
type Settings struct {
	TLS            *config.TLS     `yaml:"tls"`
	MaxEventSize   config.Size     `yaml:"max_event_size" default:"4MiB" min:"1KB" max:"32MiB"`
	MaxConnections int             `yaml:"max_connections" default:"16384" min:"1"`
	ReadTimeout    config.Duration `yaml:"read_timeout" default:"30s" min:"100ms"`
	IdleTimeout    config.Duration `yaml:"idle_timeout" default:"1h" min:"100ms"`

	access.Settings `yaml:",inline"`
}

// Check implements config.Checker. A source with a Check of its own must call it.
func (s *Settings) Check(c *config.Check) {
	s.TLS.CheckServer(c)
	s.CheckAccess(c)
}

// Limits returns the size at which a batch is committed, and that of the largest event.
func (s *Settings) Limits(intake *gateway.Intake) (batchSize, maxEvent int) {
	batchSize, maxEvent = intake.StreamLimits()
	return batchSize, min(maxEvent, int(s.MaxEventSize))
}

// Protocol is what a source adds to this package.
type Protocol struct {
	// Serve handles one connection, and returns the first error that the Conn gives
	// it. Any other error is logged: as malformed input, unless it is from Refuse.
	// What was added and queued before it returned is still committed and written.
	Serve func(*Conn) error
	// Sender is what each Conn's Sender is at first.
	Sender Sender
	// Greeting is for a protocol in which the node speaks first. It is written before a
	// PROXY header is read, since a balancer may hold that back until the sender speaks.
	Greeting func() []byte
	// KeepAlive is written every second while the node keeps a sender waiting.
	KeepAlive []byte
	// Farewell is written before the node closes a connection that has had replies.
	Farewell []byte
	// Memory is what Serve keeps for a quiet connection, if that is over a KiB or so.
	Memory int
}

// Sender says what becomes of events that the node reads and does not confirm.
type Sender int

const (
	// NeverResends has all that it wrote kept, at a stop even past a full lane.
	// The node closes only its own side, and hears such a sender out.
	NeverResends Sender = iota
	// Resends is closed at Conn.Next when the node stops or at max_connection_age,
	// and when a commit fails.
	Resends
	// MayResend has not said which it is. Its events are kept like those of
	// NeverResends, and confirmed only if they are as safe as those of Resends.
	MayResend
)

type refusal struct {
	reason gateway.Reason
	error
}

// Refuse is an error for Serve to return. The cause must not quote what was sent.
func Refuse(reason gateway.Reason, cause error) error { return refusal{reason, cause} }
