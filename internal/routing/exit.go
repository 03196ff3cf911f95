package routing

import (
	"fmt"
	"time"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/steps"
)

// tooLarge is the reason of a dead letter that steps have made larger than its queue allows.
const tooLarge = "steps made the event too large"

// maxEvent is how large steps may make an event. Sources keep to the same half of the queue.
func (d *destination) maxEvent() int { return int(min(event.MaxSize, d.QueueSize/2)) }

func size(e *event.Event) int { return len(e.Data) + len(e.Fields) }

// exit is the last part of an event's way to a destination.
type exit struct {
	doc      fields.Doc
	letter   event.Event
	envelope event.Envelope
}

func (x *exit) forget() {
	x.doc.Forget()
	x.letter = event.Event{}
}

// pass applies the steps of d to a copy of doc, which was of sizeBefore when it
// arrived. It returns the event, a dead letter, or nil if it is filtered.
func (x *exit) pass(doc *fields.Doc, outcome steps.Outcome, d *destination, runner *steps.Runner, sizeBefore int, watch *steps.Stopwatch) *event.Event {
	if len(d.Steps) > 0 && !outcome.Filtered {
		x.doc.CopyFrom(doc)
		doc = &x.doc
		watch.Lap()
		runner.Run(doc, &outcome, watch)
	}
	if outcome.Filtered {
		return nil
	}
	e := doc.Event()
	if limit := max(d.maxEvent(), sizeBefore); size(e) > limit && outcome.Refusal.Reason == "" {
		detail := fmt.Sprintf("it has %s, and the limit is %s", config.Size(size(e)), config.Size(limit))
		outcome.Refusal = event.Refusal{Reason: tooLarge, Detail: detail, At: time.Now()}
	}
	if outcome.Refusal.Reason == "" {
		return e
	}
	x.letter, x.envelope = *e, *e.Envelope
	x.letter.Envelope, x.envelope.Refusal = &x.envelope, outcome.Refusal
	if size(e) > max(event.MaxSize, sizeBefore) { // not even a frame would hold it
		x.letter.Kind, x.letter.Flags = event.Text, event.Truncated
		x.letter.Data, x.letter.Fields = e.Data[:min(len(e.Data), event.MaxSize)], nil
	}
	return &x.letter
}

// Entrance takes events that come by no route through a destination's steps. It serves one goroutine.
type Entrance struct {
	destination *destination
	fix, own    *steps.Runner
	doc         fields.Doc
	exit        exit
	events      int
	filtered    int64
}

// EntranceOptions say which steps an entrance applies.
type EntranceOptions struct {
	// Fix comes before the destination's steps.
	Fix steps.List
	// Again means that the events have been through the destination's steps, and get only Fix.
	Again bool
}

// Entrance returns the way into a destination of the table, or nil if no step is on it.
func (t *Table) Entrance(name string, options EntranceOptions) *Entrance {
	d := t.destination(name)
	if d == nil || len(options.Fix) == 0 && (options.Again || len(d.Steps) == 0) {
		return nil
	}
	in := &Entrance{destination: d, fix: steps.NewChain("replay", options.Fix, nil).NewRunner(), own: d.chain.NewRunner()}
	if options.Again {
		bare := *d
		bare.Steps, in.destination = nil, &bare
	}
	return in
}

// Pass returns what e becomes: an event, a dead letter, which has a Refusal, or nil
// if it is filtered. That is valid until the next call.
func (in *Entrance) Pass(e *event.Event) *event.Event {
	in.events++
	var outcome steps.Outcome
	watch := stopwatch(e, in.events == 1)
	in.doc.Reset(e)
	in.fix.Run(&in.doc, &outcome, &watch)
	out := in.exit.pass(&in.doc, outcome, in.destination, in.own, size(e), &watch)
	if out == nil {
		in.filtered++
	}
	return out
}

// Conceal returns e with only the masks applied, for showing. That is valid until the next call.
func (in *Entrance) Conceal(e *event.Event) *event.Event {
	in.doc.Reset(e)
	in.fix.Conceal(&in.doc)
	if len(in.destination.Steps) > 0 {
		in.own.Conceal(&in.doc)
	}
	return in.doc.Event()
}

// Record adds what the entrance has counted to the table's counters.
func (in *Entrance) Record() {
	in.own.Record()
	in.destination.filtered.Add(in.filtered)
	in.filtered = 0
}
