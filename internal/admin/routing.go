package admin

import (
	"strconv"

	"spillway/internal/routing"
)

// AddRouting completes a status that has its sources and destinations.
func (s *Status) AddRouting(table *routing.Table) {
	s.Routes = table.Routes()
	for name, source := range s.Sources {
		source.Destinations = table.For(name).Destinations()
		s.Sources[name] = source
	}
	for name, d := range s.Destinations {
		d.DestinationStatus = table.Destination(name)
		s.Destinations[name] = d
	}
}

func (e emitter) routing(s *Status) {
	for _, r := range s.Routes {
		route := e.with("route", r.Name)
		route.emit("route_events_in_total", r.In, "Events that the route was tried on.")
		route.emit("route_events_matched_total", r.Matched, "Events that matched the route.")
		route.emit("route_events_out_total", r.Out, "Events that the route sent on.")
		route.emit("route_filtered_events_total", r.Filtered, "Events that the route left out on purpose, by a step or by an empty to.")
		route.emit("route_errors_total", r.Errors, "Events on which the route's when failed, and so was false.")
		route.emitFloat("route_seconds_total", r.Seconds, "Time in the route's when and steps, estimated from a sample.")
		route.with("destination", "").steps(r.Steps)
	}
	for name, d := range s.Destinations {
		destination := e.with("destination", name)
		destination.emit("filtered_events_total", d.Filtered, "Events for the destination that a step left out on purpose. They are not in its ledger.")
		destination.with("route", "").steps(d.Steps)
	}
}

func (e emitter) steps(steps []routing.StepStatus) {
	for i, s := range steps {
		step := e.with("step", strconv.Itoa(i+1)).with("kind", s.Kind)
		step.emit("step_events_in_total", s.In, "Events that reached the step.")
		step.emit("step_events_out_total", s.Out, "Events that left the step.")
		step.emit("step_errors_total", s.Errors, "Events on which the step or its if failed.")
		step.emitFloat("step_seconds_total", s.Seconds, "Time in the step, estimated from a sample.")
	}
}
