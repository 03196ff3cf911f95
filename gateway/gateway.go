// Package gateway admits events: it frames what a source has read, within a
// memory budget, and makes it durable in every destination's lane. Each source
// protocol is a package below this one.
package gateway

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"spillway/internal/frame"
	"spillway/spool"
)

// Source is the settings of one source.
type Source interface {
	// Listen opens the source's sockets and serves them until Shutdown.
	Listen(intake *Intake) (Listener, error)
}

// Listener is a running source.
type Listener interface {
	Addr() string
	// Shutdown takes no new senders and finishes with those under way, or cuts
	// them off when ctx ends.
	Shutdown(ctx context.Context)
}

// Options describe a gateway.
type Options struct {
	Lanes       []*spool.Lane
	MaxInFlight int64
	// Ready returns why the node is not ready, or nil.
	Ready func() error
	Log   *slog.Logger
}

// Gateway is what the sources of a node share.
type Gateway struct {
	options      Options
	budget       *budget
	codecs       []frame.Codec // that the lanes use, each once
	smallestLane int
	lostAtStop   atomic.Int64
}

// New returns a gateway that sends every event to every lane.
func New(options Options) *Gateway {
	g := &Gateway{options: options, budget: newBudget(options.MaxInFlight), smallestLane: math.MaxInt}
	for _, lane := range options.Lanes {
		g.smallestLane = min(g.smallestLane, int(lane.MaxSize()))
		if !slices.Contains(g.codecs, lane.Codec()) {
			g.codecs = append(g.codecs, lane.Codec())
		}
	}
	return g
}

// InFlight is the number of bytes that senders hold in memory now.
func (g *Gateway) InFlight() int64 { return g.budget.inUse() }

// LostAtStop is the number of events that were read from senders that will not
// send them again, and could not be written before the node had to stop.
func (g *Gateway) LostAtStop() int64 { return g.lostAtStop.Load() }

// Intake is one source's way into the gateway.
type Intake struct {
	Counters
	Log *slog.Logger

	gateway *Gateway
	name    string
	logOnce [len(Reasons)]rate.Sometimes
}

// Counters describe a source's traffic.
type Counters struct {
	Events, Bytes atomic.Int64 // admitted
	Truncated     atomic.Int64
	Connections   atomic.Int64 // open now
	KernelDrops   atomic.Int64 // UDP datagrams that overflowed the receive buffer
	Refusals      [len(Reasons)]atomic.Int64
	Senders       Senders
}

// Reason is why a sender was refused or cut off. It indexes Reasons.
type Reason int

// The reasons.
const (
	Malformed Reason = iota
	Unauthorized
	TooLarge
	Timeout
	Overloaded
	NoRoom
	DiskError
)

// Reasons names each Reason.
var Reasons = [...]string{"malformed", "unauthorized", "too_large", "timeout", "overloaded", "no_room", "disk_error"}

// NewIntake returns the intake for the source of that name.
func (g *Gateway) NewIntake(name string) *Intake {
	in := &Intake{Log: g.options.Log.With("source", name), gateway: g, name: name}
	for i := range in.logOnce {
		in.logOnce[i].Interval = 10 * time.Second
	}
	return in
}

// Ready returns why the node is not ready, or nil.
func (in *Intake) Ready() error { return in.gateway.options.Ready() }

// ConnectionCounter returns a function to call with 1 when a connection opens and
// -1 when it closes. Each takes up to that much memory, besides TLS's buffers.
func (in *Intake) ConnectionCounter(memory int, withTLS bool) func(change int) {
	if withTLS {
		memory += tlsMemory
	}
	return func(change int) {
		in.Connections.Add(int64(change))
		in.gateway.budget.connections.Add(int64(change * memory))
	}
}

// Refused counts a refusal, and logs a sample of them. The cause must not quote
// what was sent.
func (in *Intake) Refused(reason Reason, sender string, cause error) {
	count := in.Refusals[reason].Add(1)
	in.logOnce[reason].Do(func() {
		in.Log.Warn("refused a sender", "reason", Reasons[reason], "sender", sender, "cause", cause, "so_far", count)
	})
}

// StreamLimits keep a source that cannot refuse a sender from building a batch
// that no lane could hold: it commits at batchSize, and cuts events at eventSize.
func (in *Intake) StreamLimits() (batchSize, eventSize int) {
	return min(1<<20, in.gateway.smallestLane/4), in.gateway.smallestLane / 2
}
