// Package steps edits, masks and filters events.
//
// Invariants:
//   - An event goes through all of a chain, whatever fails on the way. So a dead
//     letter is as masked as any other event, and needs no steps when it is replayed.
//   - No error says anything of an event's content.
//   - A step's time is linear in the event.
package steps

import (
	"fmt"
	"sync/atomic"
	"time"

	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/when"
)

// errorsField is the list in which an event tells of the steps that failed on it.
var errorsField = fields.MustPath("step_errors")

// action is a step at work for one goroutine.
type action interface {
	// apply returns errFiltered for an event that is to go no further.
	apply(*fields.Doc) error
}

type actionFunc func(*fields.Doc) error

func (f actionFunc) apply(d *fields.Doc) error { return f(d) }

// Counts is the work of a step, or of a route.
type Counts struct{ In, Out, Errors, Nanos int64 }

// Meter sums Counts.
type Meter struct{ in, out, errors, nanos atomic.Int64 }

// Add adds c.
func (m *Meter) Add(c Counts) {
	if c.In > 0 {
		m.in.Add(c.In)
		m.out.Add(c.Out)
		m.errors.Add(c.Errors)
		m.nanos.Add(c.Nanos)
	}
}

// Read returns the sums.
func (m *Meter) Read() Counts {
	return Counts{Out: m.out.Load(), Errors: m.errors.Load(), Nanos: m.nanos.Load(), In: m.in.Load()}
}

// Chain is a list of steps at one place in the config, with a meter for each.
type Chain struct {
	Steps  List
	Meters []*Meter
	names  []string
}

// NewChain returns a chain for the place, such as "route debug". It goes on with the
// meters of an earlier chain, if there is one, where the same kind of step is at the same index.
func NewChain(place string, list List, earlier *Chain) *Chain {
	c := &Chain{Steps: list}
	for i := range list {
		meter, kind := new(Meter), list[i].Kind()
		if earlier != nil && i < len(earlier.Steps) && earlier.Steps[i].Kind() == kind {
			meter = earlier.Meters[i]
		}
		c.Meters, c.names = append(c.Meters, meter), append(c.names, fmt.Sprintf("%s, step %d (%s)", place, i+1, kind))
	}
	return c
}

// Outcome is what chains have decided about an event.
type Outcome struct {
	Filtered bool
	// Refusal has a Reason if the event is to be a dead letter.
	Refusal event.Refusal
}

// Stopwatch times a sample of events, since the clock costs as much as a step. The
// zero value is off.
type Stopwatch struct {
	// Weight is the number of events that this one stands for.
	Weight int64
	last   time.Duration
}

var epoch = time.Now()

// Lap returns the weighted nanoseconds since the last lap.
func (s *Stopwatch) Lap() int64 {
	if s.Weight == 0 {
		return 0
	}
	return s.lap()
}

func (s *Stopwatch) lap() int64 {
	before := s.last
	s.last = time.Since(epoch)
	return int64(s.last-before) * s.Weight
}

// Runner runs a chain for one goroutine.
type Runner struct {
	chain     *Chain
	actions   []action
	counts    []Counts
	evaluator when.Evaluator
	// Failed, if set, hears of each failure.
	Failed func(step string, cause error)
}

// NewRunner returns a runner, which is worth keeping.
func (c *Chain) NewRunner() *Runner {
	r := &Runner{chain: c, counts: make([]Counts, len(c.Steps))}
	for i := range c.Steps {
		r.actions = append(r.actions, c.Steps[i].newAction(c.names[i]))
	}
	return r
}

// Run takes d through the steps, and returns the time that it has counted.
func (r *Runner) Run(d *fields.Doc, outcome *Outcome, watch *Stopwatch) (nanos int64) {
	for i := range r.actions {
		counts, err := &r.counts[i], r.step(i, d, outcome)
		if err != nil && err != errFiltered { //nolint:errorlint // it is never wrapped
			counts.Errors++
			r.fail(i, d, outcome, err)
		}
		lap := watch.Lap()
		counts.In, counts.Nanos, nanos = counts.In+1, counts.Nanos+lap, nanos+lap
		if outcome.Filtered {
			break
		}
		counts.Out++
	}
	return nanos
}

func (r *Runner) step(i int, d *fields.Doc, outcome *Outcome) error {
	s := &r.chain.Steps[i]
	if holds, err := r.evaluator.Holds(&s.If, d); err != nil {
		if m, isMask := r.actions[i].(*masker); isMask {
			m.blank(d)
		} else if s.Parse != nil {
			d.NoteUnparsed(&s.Parse.From, s.Parse)
		}
		return errCondition
	} else if !holds {
		return nil
	}
	err := r.actions[i].apply(d)
	// What a filter makes of a broken event is no reason to lose it.
	outcome.Filtered = err == errFiltered && outcome.Refusal.Reason == "" //nolint:errorlint // it is never wrapped
	return err
}

func (r *Runner) fail(i int, d *fields.Doc, outcome *Outcome, cause error) {
	name := r.chain.names[i]
	if r.Failed != nil {
		r.Failed(name, cause)
	}
	switch r.chain.Steps[i].OnError {
	case tag:
		d.Append(&errorsField, fields.Text(d.Keep(append(append(append(d.Spare(), name...), ": "...), cause.Error()...))))
	case deadLetter:
		if outcome.Refusal.Reason == "" {
			outcome.Refusal = event.Refusal{Reason: name + " failed", Detail: cause.Error(), At: time.Now()}
		}
	}
}

// Conceal applies the chain's masks alone, each to all that it might cover. It is
// for showing an event as it was before the chain.
func (r *Runner) Conceal(d *fields.Doc) {
	for _, a := range r.actions {
		if m, isMask := a.(*masker); isMask {
			m.conceal(d)
		}
	}
}

// Record adds what the runner has counted to the chain's meters.
func (r *Runner) Record() {
	for i, counts := range r.counts {
		r.chain.Meters[i].Add(counts)
	}
	r.Discard()
}

// Discard forgets what the runner has counted.
func (r *Runner) Discard() { clear(r.counts) }
