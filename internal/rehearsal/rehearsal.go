// Package rehearsal takes sample events through a config's routes and steps, offline,
// by the same router as a node does.
package rehearsal

import (
	"encoding/json"
	"slices"

	"spillway/internal/event"
	"spillway/internal/operate"
	"spillway/internal/render"
	"spillway/internal/routing"
)

// Result is what becomes of one sample.
type Result struct {
	Line   int      `json:"line"`
	Routes []string `json:"routes"`
	// Destinations are those that get it.
	Destinations map[string]Delivery `json:"destinations"`
	// Filtered are the destinations for which a step has left it out.
	Filtered []string `json:"filtered"`
	Errors   []string `json:"errors"`
}

// Delivery is what a destination gets.
type Delivery struct {
	Event json.RawMessage `json:"event"`
	// Text is the line that Splunk and syslog destinations send, if the event is still one.
	Text string       `json:"text,omitempty"`
	Meta operate.Meta `json:"meta,omitzero"`
	// DeadLetter is the reason, if it gets a dead letter.
	DeadLetter string `json:"dead_letter,omitempty"`
}

// Stage rehearses the events of one source.
type Stage struct {
	fanout *routing.Fanout
	router *routing.Router
	json   render.JSON
	played int
	result Result
}

// NewStage returns a stage for a source's fanout.
func NewStage(fanout *routing.Fanout) *Stage {
	s := &Stage{fanout: fanout, router: fanout.Router()}
	s.router.Observe(s)
	return s
}

// Play gives a sample the envelope and the metadata of template. Its id follows from
// its place among the samples, so that results repeat.
func (s *Stage) Play(sample Sample, template event.Event) Result {
	s.played++
	s.result = Result{Line: sample.Line, Routes: []string{}, Destinations: map[string]Delivery{}, Filtered: []string{}, Errors: []string{}}
	template.ID, template.Kind, template.Flags, template.Data = event.ID{}.Add(s.played), sample.Kind, sample.Flags, sample.Data
	_ = s.router.Route(&template, s) // Take never fails
	slices.Sort(s.result.Filtered)
	return s.result
}

// Take implements routing.Sink.
func (s *Stage) Take(outlet int, e *event.Event) error {
	d := Delivery{Event: s.json.Append(nil, e), Meta: operate.MetaOf(e), DeadLetter: e.Refusal.Reason}
	if e.Kind == event.Text || e.Kind == event.Syslog {
		d.Text = string([]rune(string(e.Data)))
	}
	for _, name := range s.fanout.Outlets[outlet].Destinations {
		s.result.Destinations[name] = d
	}
	return nil
}

// Matched implements routing.Observer.
func (s *Stage) Matched(route string) { s.result.Routes = append(s.result.Routes, route) }

// Failed implements routing.Observer.
func (s *Stage) Failed(what string, cause error) {
	s.result.Errors = append(s.result.Errors, what+": "+cause.Error())
}

// Filtered implements routing.Observer.
func (s *Stage) Filtered(outlet int) {
	s.result.Filtered = append(s.result.Filtered, s.fanout.Outlets[outlet].Destinations...)
}
