package gateway

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"spillway/internal/frame"
	"spillway/internal/routing"
	"spillway/internal/steps"
	"spillway/internal/tap"
	"spillway/spool"
)

// Layout says where events go.
type Layout struct {
	// Routes have been verified against the destinations.
	Routes       routing.Routes
	Destinations []Destination
}

// Destination is a destination's lanes, and the steps before them.
type Destination struct {
	spool.Lanes
	Steps steps.List
}

// plan is a layout at work. Each batch keeps to one from its first event to its release.
type plan struct {
	table        *routing.Table
	lanes        map[string]spool.Lanes
	smallestLane int
	taps         *tap.Hub

	// users counts batches, and the gateway itself while the plan is its current one.
	users   atomic.Int64
	retired chan struct{}
	sources sync.Map // of *sourcePlan, by name
}

// sourcePlan is the part of a plan that concerns one source.
type sourcePlan struct {
	*plan
	fanout  *routing.Fanout
	outlets []outlet // as in fanout
}

// outlet is destinations that get the same frames.
type outlet struct {
	lanes  []spool.Lanes
	taps   []*tap.Point  // as in lanes
	codecs []frame.Codec // that the queues use, each once
}

func newPlan(layout Layout, earlier *routing.Table, taps *tap.Hub) *plan {
	p := &plan{taps: taps, lanes: map[string]spool.Lanes{}, smallestLane: math.MaxInt, retired: make(chan struct{})}
	var destinations []routing.Destination
	for _, d := range layout.Destinations {
		name := d.Queue.Destination()
		p.lanes[name], p.smallestLane = d.Lanes, min(p.smallestLane, int(d.Queue.MaxSize()))
		destinations = append(destinations, routing.Destination{Name: name, Steps: d.Steps, QueueSize: d.Queue.MaxSize()})
	}
	p.table = routing.NewTable(layout.Routes, destinations, earlier)
	p.users.Store(1)
	return p
}

func (p *plan) forSource(name string) *sourcePlan {
	if known, ok := p.sources.Load(name); ok {
		return known.(*sourcePlan)
	}
	s := &sourcePlan{plan: p, fanout: p.table.For(name)}
	for _, group := range s.fanout.Outlets {
		var o outlet
		for _, destination := range group.Destinations {
			lanes := p.lanes[destination]
			o.taps = append(o.taps, p.taps.Destination(destination))
			if o.lanes = append(o.lanes, lanes); !slices.Contains(o.codecs, lanes.Queue.Codec()) {
				o.codecs = append(o.codecs, lanes.Queue.Codec())
			}
		}
		s.outlets = append(s.outlets, o)
	}
	p.sources.Store(name, s)
	return s
}

// use reports false if the plan is retired.
func (p *plan) use() bool {
	for {
		if n := p.users.Load(); n == 0 || p.users.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (p *plan) release() {
	if p.users.Add(-1) == 0 {
		close(p.retired)
	}
}

// pin returns the current plan, which is to be released.
func (in *Intake) pin() *sourcePlan {
	for {
		if p := in.gateway.plan.Load(); p.use() {
			s := in.last.Load()
			if s.plan == p {
				return s
			}
			next := p.forSource(in.name)
			if !next.fanout.CatchesAll() {
				// The source has left the config, and its last events keep to the ways that it had.
				next = &sourcePlan{plan: p, fanout: s.fanout, outlets: s.outlets}
			}
			in.last.Store(next)
			return next
		}
	}
}

// Reconfigure has every batch that has no event yet use layout. The channel is closed
// once no batch uses the layout before it. Counters go on under the same names.
//
// Make a new source's intake afterwards. A source that layout has no catch-all for
// keeps its old routes and lanes, so shut it down before closing those.
func (g *Gateway) Reconfigure(layout Layout) (retired <-chan struct{}) {
	g.reconfiguring.Lock()
	defer g.reconfiguring.Unlock()
	old := g.plan.Load()
	g.plan.Store(newPlan(layout, old.table, g.options.Taps))
	old.release()
	return old.retired
}

// Table is the routes and steps in force, with their counters.
func (g *Gateway) Table() *routing.Table { return g.plan.Load().table }
