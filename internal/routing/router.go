package routing

import (
	"math/rand/v2"

	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/steps"
	"spillway/internal/when"
)

const (
	// One event in timedOneIn is timed, and every one that is large or a router's first.
	timedOneIn = 64
	timedSize  = 4 << 10
	// maxIdle is the most memory that an idle router keeps.
	maxIdle = 1 << 20
)

// Sink takes the events of outlets. One that has a Refusal is a dead letter. An
// event is valid only during the call.
type Sink interface {
	Take(outlet int, e *event.Event) error
}

// Observer hears how one event is routed.
type Observer interface {
	Matched(route string)
	// Failed tells of a route's condition, or of a step.
	Failed(what string, cause error)
	Filtered(outlet int)
}

// Router routes one source's events for one goroutine.
type Router struct {
	fanout    *Fanout
	routes    []routeState
	outlets   []outletState
	events    int // since the last Record or Release
	evaluator when.Evaluator
	observer  Observer

	original, edited fields.Doc
	exit             exit
}

type routeState struct {
	steps.Counts
	matched int64
	runner  *steps.Runner
}

type outletState struct {
	claimedFor int // the number of the last event for which a route has claimed it
	filtered   int64
	runner     *steps.Runner
}

// Router returns a router, which is to be released.
func (f *Fanout) Router() *Router {
	if r, ok := f.routers.Get().(*Router); ok {
		return r
	}
	r := &Router{fanout: f}
	for _, route := range f.routes {
		r.routes = append(r.routes, routeState{runner: route.chain.NewRunner()})
	}
	for _, outlet := range f.Outlets {
		r.outlets = append(r.outlets, outletState{runner: outlet.members[0].chain.NewRunner()})
	}
	return r
}

// Observe has o hear of all events from now on. The router is then not to be released.
func (r *Router) Observe(o Observer) {
	r.observer = o
	for _, route := range r.routes {
		route.runner.Failed = o.Failed
	}
	for _, outlet := range r.outlets {
		outlet.runner.Failed = o.Failed
	}
}

func stopwatch(e *event.Event, isFirst bool) (watch steps.Stopwatch) {
	if isFirst || len(e.Data) >= timedSize {
		watch.Weight = 1
	} else if rand.Uint32()%timedOneIn == 0 {
		watch.Weight = timedOneIn
	}
	return watch
}

// Route gives sink what each outlet gets of e. Only sink can make it fail.
func (r *Router) Route(e *event.Event, sink Sink) error {
	r.events++
	r.original.Reset(e)
	watch := stopwatch(e, r.events == 1)
	for i, route := range r.fanout.routes {
		state := &r.routes[i]
		watch.Lap()
		matches, err := r.evaluator.Holds(&route.When, &r.original)
		state.In++
		state.Nanos += watch.Lap()
		if err != nil {
			if state.Errors++; r.observer != nil {
				r.observer.Failed("route "+route.name+", when", err)
			}
		}
		if !matches {
			continue
		}
		if state.matched++; r.observer != nil {
			r.observer.Matched(route.name)
		}
		if err := r.send(i, e, sink, &watch); err != nil || route.isFinal() {
			return err
		}
	}
	return nil
}

func (r *Router) send(route int, e *event.Event, sink Sink, watch *steps.Stopwatch) error {
	state, targets := &r.routes[route], r.fanout.targets[route]
	doc, outcome := &r.original, steps.Outcome{Filtered: len(r.fanout.routes[route].To) == 0}
	if len(r.fanout.routes[route].Steps) > 0 && !outcome.Filtered {
		doc = &r.edited
		doc.Reset(e)
		state.Nanos += state.runner.Run(doc, &outcome, watch)
	}
	if !outcome.Filtered {
		state.Out++
	}
	for _, i := range targets {
		outlet := &r.outlets[i]
		if outlet.claimedFor == r.events {
			continue
		}
		outlet.claimedFor = r.events
		out, d := e, r.fanout.Outlets[i].members[0]
		if doc != &r.original || len(d.Steps) > 0 || outcome.Filtered {
			out = r.exit.pass(doc, outcome, d, outlet.runner, size(e), watch)
		}
		if out == nil {
			if outlet.filtered++; r.observer != nil {
				r.observer.Filtered(i)
			}
		} else if err := sink.Take(i, out); err != nil {
			return err
		}
	}
	return nil
}

// Footprint is about how much memory the router holds.
func (r *Router) Footprint() int {
	return r.original.Footprint() + r.edited.Footprint() + r.exit.doc.Footprint()
}

// Record adds what the router has counted to the table's counters.
func (r *Router) Record() {
	for i, route := range r.fanout.routes {
		state := &r.routes[i]
		route.Add(state.Counts)
		route.matched.Add(state.matched)
		state.runner.Record()
	}
	for i, outlet := range r.outlets {
		for _, d := range r.fanout.Outlets[i].members {
			d.filtered.Add(outlet.filtered)
		}
		outlet.runner.Record()
	}
	r.discard()
}

func (r *Router) discard() {
	for i, state := range r.routes {
		state.runner.Discard()
		r.routes[i] = routeState{runner: state.runner}
	}
	for i, state := range r.outlets {
		state.runner.Discard()
		r.outlets[i] = outletState{runner: state.runner}
	}
	r.events = 0
}

// Release ends the use of r. What was not recorded is not counted: it was refused, and will come again.
func (r *Router) Release() {
	if r.Footprint() <= maxIdle {
		r.discard()
		r.original.Forget()
		r.edited.Forget()
		r.exit.forget()
		r.fanout.routers.Put(r)
	}
}
