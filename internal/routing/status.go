package routing

import (
	"time"

	"spillway/internal/steps"
)

// Work is what a route or a step has done in this run. Seconds is estimated from a sample.
type Work struct {
	In      int64   `json:"in"`
	Out     int64   `json:"out"`
	Errors  int64   `json:"errors"`
	Seconds float64 `json:"seconds"`
}

func workOf(m *steps.Meter) Work {
	c := m.Read()
	return Work{c.In, c.Out, c.Errors, time.Duration(c.Nanos).Seconds()}
}

// StepStatus is a step's work. In less Out is what it has filtered.
type StepStatus struct {
	Kind string `json:"kind"`
	Work
}

// RouteStatus is a route's work. In is the events that it was tried on, Errors those
// on which its condition failed, and Seconds includes its steps.
type RouteStatus struct {
	Name string `json:"name"`
	Work
	Matched int64 `json:"matched"`
	// Filtered is the part of Matched that is not Out.
	Filtered int64        `json:"filtered"`
	Steps    []StepStatus `json:"steps,omitempty"`
}

// DestinationStatus is the work of a destination's steps.
type DestinationStatus struct {
	// Filtered is the events that were meant for it, and that a step of its own or of a route left out.
	Filtered int64        `json:"filtered"`
	Steps    []StepStatus `json:"steps,omitempty"`
}

func stepsOf(chain *steps.Chain) (status []StepStatus) {
	for i, meter := range chain.Meters {
		status = append(status, StepStatus{chain.Steps[i].Kind(), workOf(meter)})
	}
	return status
}

// Routes returns the status of the config's routes, in order.
func (t *Table) Routes() (status []RouteStatus) {
	if t.implicit {
		return nil
	}
	for _, r := range t.routes {
		matched := r.matched.Load() // it is added last, so a batch that is being recorded is not taken for filtered
		work := workOf(&r.Meter)
		status = append(status, RouteStatus{r.name, work, matched, max(matched-work.Out, 0), stepsOf(r.chain)})
	}
	return status
}

// Destination returns the status of a destination.
func (t *Table) Destination(name string) DestinationStatus {
	if d := t.destination(name); d != nil {
		return DestinationStatus{d.filtered.Load(), stepsOf(d.chain)}
	}
	return DestinationStatus{}
}
