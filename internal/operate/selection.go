package operate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/spool"
)

// errEnough ends a sweep that has reached its limit.
var errEnough = errors.New("enough")

// Selection is events of a destination.
type Selection struct {
	Destination string `json:"destination"`
	// DeadLetters selects those, and not the queue.
	DeadLetters bool `json:"dead_letters,omitempty"`
	// Reason and Detail are text that those of a dead letter must contain, in any letter case.
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func (s Selection) filters() bool { return s.Reason != "" || s.Detail != "" }

// matcher returns a test for one goroutine.
func (s Selection) matcher() func(*event.Event) bool {
	reason, detail := contains(s.Reason), contains(s.Detail)
	return func(e *event.Event) bool { return reason(e.Refusal.Reason) && detail(e.Refusal.Detail) }
}

// contains remembers its last answer, since neighbours mostly agree.
func contains(part string) func(string) bool {
	part = strings.ToLower(part)
	last, answer := "", part == ""
	return func(text string) bool {
		if part != "" && text != last {
			last, answer = text, strings.Contains(strings.ToLower(text), part)
		}
		return answer
	}
}

// Result is what an operation has done.
type Result struct {
	Events int64 `json:"events"`
	// Problems is the number of places that it could not use. It has told of each.
	Problems int `json:"problems"`
	// StreamFrames are in an external cluster, and not among Events.
	StreamFrames int64 `json:"stream_frames,omitempty"`
	// Outcome is of a move. Its events are among Events.
	Outcome
}

// pass is a sweep whose progress and findings are reported.
type pass struct {
	*spool.Sweep
	report control.Reporter
	result *Result
}

// begin tells of findings in notes, unless options has a use for them.
func begin(ctx context.Context, stock spool.Stock, options spool.SweepOptions, result *Result, report control.Reporter) pass {
	found := options.Found
	options.Found = func(f spool.Finding) {
		if !f.Harmless {
			result.Problems++
		}
		if found != nil {
			found(f)
		} else {
			report.Note(Describe(f))
		}
	}
	return pass{stock.Sweep(ctx, options), report, result}
}

// Describe puts a finding in a line.
func Describe(f spool.Finding) string {
	text := f.Where
	if f.Offset != nil {
		text += fmt.Sprintf(" at byte %d", *f.Offset)
	}
	if text += ": " + f.Problem; f.Events > 0 {
		text += fmt.Sprintf(" (%d %s)", f.Events, english.PluralWord(int(f.Events), "event", ""))
	}
	return text
}

func (p pass) progress() { p.report.Progress(control.Progress{Done: p.Passed, Total: p.Total}) }

// events visits those that match. It ends without an error at errEnough.
func (p pass) events(s Selection, visit func(*event.Event) error) error {
	matches := s.matcher()
	err := p.Frames(func(f spool.Stored) error {
		p.progress()
		return f.Each(func(_ int, e *event.Event) error {
			if !matches(e) {
				return nil
			}
			return visit(e)
		})
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// count reads events only if it has to.
func (o *Operator) count(ctx context.Context, stock spool.Stock, s Selection, report control.Reporter) (result Result, err error) {
	p := begin(ctx, stock, spool.SweepOptions{}, &result, report)
	defer p.Close()
	if s.filters() {
		err = p.events(s, func(*event.Event) error {
			result.Events++
			return nil
		})
	} else {
		result.Events, err = p.Count()
	}
	o.countStream(ctx, s, &result, report)
	return result, err
}

// cluster returns nil unless a stream holds part of s.
func (o *Operator) cluster(s Selection) *Destination {
	if d := o.all()[s.Destination]; d != nil && d.Cluster != nil && !s.DeadLetters {
		return d
	}
	return nil
}

func (o *Operator) countStream(ctx context.Context, s Selection, result *Result, report control.Reporter) {
	if d := o.cluster(s); d != nil {
		var err error
		if result.StreamFrames, err = d.Cluster.Stream.Waiting(ctx); err != nil {
			report.Note("the cluster's stream may hold more, and does not answer: " + err.Error())
		}
	}
}
