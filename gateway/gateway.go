// Package gateway admits events: it frames what a source has read, within a
// memory budget, and makes it durable in the lanes that it is routed to. Each
// source protocol is a package below this one.
package gateway

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"spillway/internal/event"
	"spillway/internal/tap"

	"golang.org/x/time/rate"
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
	Layout      Layout
	MaxInFlight int64
	Taps        *tap.Hub // nil for none
	// Ready returns why the node is not ready, or nil.
	Ready func() error
	Log   *slog.Logger
}

// Gateway is what the sources of a node share.
type Gateway struct {
	options    Options
	budget     *budget
	turns      chan struct{} // of large events with the routes
	lostAtStop atomic.Int64

	plan            atomic.Pointer[plan]
	reconfiguring   sync.Mutex
	smallestAtStart int
}

// New returns a gateway.
func New(options Options) *Gateway {
	g := &Gateway{options: options, budget: newBudget(options.MaxInFlight), turns: newTurns()}
	g.plan.Store(newPlan(options.Layout, nil, options.Taps))
	g.smallestAtStart = g.plan.Load().smallestLane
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
	// Predecessor is for Listen alone; see Renewable.
	Predecessor Listener

	gateway *Gateway
	name    string
	tap     *tap.Point
	last    atomic.Pointer[sourcePlan]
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
	in := &Intake{Log: g.options.Log.With("source", name), gateway: g, name: name, tap: g.options.Taps.Source(name)}
	in.last.Store(g.plan.Load().forSource(name))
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
	smallest := in.gateway.smallestAtStart
	return min(1<<20, smallest/4), smallest / 2
}

// Suits reports whether a lane of that size could hold any batch within StreamLimits,
// which last as long as the gateway.
func (g *Gateway) Suits(laneSize int64) bool {
	return laneSize >= int64(min(g.smallestAtStart, 2*event.MaxSize))
}
