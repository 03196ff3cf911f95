// Package routing decides which destinations get an event, and in what shape.
//
// Invariants:
//   - A destination is claimed by the first route that matches and names it, even if
//     that route's steps then filter the event. So it gets one copy at most.
//   - Each route and each destination edits a copy of its own, and all keep the id.
//   - Whatever is not sent on is counted as filtered, or is a dead letter.
package routing

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"spillway/internal/config"
	"spillway/internal/steps"
)

// Destination is what routing needs to know of one.
type Destination struct {
	Name  string
	Steps steps.List
	// QueueSize is its queue's max_size.
	QueueSize int64
}

// Table is the routes and steps of one config. Only its counters change.
type Table struct {
	routes       []*route
	destinations []*destination
	implicit     bool // the one route stands in for none

	mu      sync.Mutex
	fanouts map[string]*Fanout
}

type route struct {
	Route
	name  string
	chain *steps.Chain
	*routeMeter
}

type routeMeter struct {
	steps.Meter
	matched atomic.Int64
}

type destination struct {
	Destination
	chain    *steps.Chain
	filtered *atomic.Int64
}

// NewTable takes routes that were verified. It goes on with the counters that an
// earlier table, if there is one, has under the same names.
func NewTable(routes Routes, destinations []Destination, earlier *Table) *Table {
	t := &Table{implicit: len(routes) == 0, fanouts: map[string]*Fanout{}}
	if earlier == nil {
		earlier = &Table{}
	}
	if t.implicit {
		routes = Routes{{Name: "all"}}
	}
	for _, d := range destinations {
		was := earlier.destination(d.Name)
		if was == nil {
			was = &destination{filtered: new(atomic.Int64)}
		}
		t.destinations = append(t.destinations, &destination{d, steps.NewChain("destination "+d.Name, d.Steps, was.chain), was.filtered})
		if t.implicit {
			routes[0].To = append(routes[0].To, config.Name(d.Name))
		}
	}
	for i, r := range routes {
		name, was := routes.name(i), &route{routeMeter: new(routeMeter)}
		if k := slices.IndexFunc(earlier.routes, func(r *route) bool { return r.name == name }); k >= 0 {
			was = earlier.routes[k]
		}
		t.routes = append(t.routes, &route{r, name, steps.NewChain("route "+name, r.Steps, was.chain), was.routeMeter})
	}
	return t
}

func (t *Table) destination(name string) *destination {
	if i := slices.IndexFunc(t.destinations, func(d *destination) bool { return d.Name == name }); i >= 0 {
		return t.destinations[i]
	}
	return nil
}

// Has reports whether the table has a destination of that name.
func (t *Table) Has(name string) bool { return t.destination(name) != nil }

// Fanout is the part of a table that concerns one source.
type Fanout struct {
	// Outlets are groups of destinations that always get the same.
	Outlets []Outlet
	// Plain means that there is one outlet, which gets every event as it is, so no Router is needed.
	Plain bool

	routes  []*route
	targets [][]int // the outlets of each route
	routers sync.Pool
}

// Outlet is destinations that always get the same.
type Outlet struct {
	Destinations []string

	members []*destination
	ways    string // the same for destinations that can share an outlet
}

// For returns the fanout of a source.
func (t *Table) For(source string) *Fanout {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fanouts[source] == nil {
		t.fanouts[source] = t.newFanout(source)
	}
	return t.fanouts[source]
}

func (t *Table) newFanout(source string) *Fanout {
	f := &Fanout{}
	for _, r := range t.routes {
		if r.takesFrom(source) {
			if f.routes = append(f.routes, r); r.isFinal() && r.When.IsZero() {
				break
			}
		}
	}
	f.Plain = len(f.routes) > 0 && !slices.ContainsFunc(f.routes, func(r *route) bool { return !r.When.IsZero() || len(r.Steps) > 0 })
	f.targets = make([][]int, len(f.routes))
	unconditional := f.Plain
	for _, d := range t.destinations {
		f.join(d, unconditional)
	}
	f.Plain = f.Plain && len(f.Outlets) == 1
	return f
}

// CatchesAll reports whether every event matches a route.
func (f *Fanout) CatchesAll() bool {
	return slices.ContainsFunc(f.routes, func(r *route) bool { return r.When.IsZero() })
}

// join puts d in the outlet of those that the same routes lead to, unless steps set it apart.
func (f *Fanout) join(d *destination, unconditional bool) {
	var leading []int
	edited := false
	for i, r := range f.routes {
		if slices.Contains(r.To, config.Name(d.Name)) {
			if leading, edited = append(leading, i), edited || len(r.Steps) > 0; r.When.IsZero() {
				break
			}
		}
	}
	ways := fmt.Sprint(leading)
	switch {
	case len(leading) == 0:
		return
	case len(d.Steps) > 0:
		ways, f.Plain = "own "+d.Name, false
	case edited:
		ways += fmt.Sprint(d.maxEvent())
	case unconditional:
		ways = "all"
	}
	i := slices.IndexFunc(f.Outlets, func(o Outlet) bool { return o.ways == ways })
	if i < 0 {
		i, f.Outlets = len(f.Outlets), append(f.Outlets, Outlet{ways: ways})
		for _, r := range leading {
			f.targets[r] = append(f.targets[r], i)
		}
	}
	o := &f.Outlets[i]
	o.Destinations, o.members = append(o.Destinations, d.Name), append(o.members, d)
}

// RecordPlain counts events that a plain fanout has taken.
func (f *Fanout) RecordPlain(events int) {
	for _, r := range f.routes {
		counts := steps.Counts{In: int64(events)}
		if len(r.To) > 0 {
			counts.Out = counts.In
		}
		r.Add(counts)
		r.matched.Add(counts.In)
	}
}

// Destinations returns those that the source's events can reach, by name.
func (f *Fanout) Destinations() []string {
	names := []string{}
	for _, o := range f.Outlets {
		names = append(names, o.Destinations...)
	}
	slices.Sort(names)
	return names
}
