package operate

import (
	"context"
	"errors"
	"fmt"

	"spillway/internal/config"
	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/tap"
	"spillway/internal/when"
)

// Tap passes on live events as items, until it has its limit or its caller hangs up.
const Tap control.Operation[TapRequest, Result] = "tap"

// TapRequest names a source or a destination.
type TapRequest struct {
	Source      string `json:"source,omitempty"`
	Destination string `json:"destination,omitempty"`
	// When is an expression, as in a route.
	When string `json:"when,omitempty"`
	// Envelope makes each event a Record.
	Envelope bool  `json:"envelope,omitempty"`
	Limit    int64 `json:"limit,omitempty"`
}

// Watch implements Tap, at the point that the request names.
func Watch(ctx context.Context, point *tap.Point, r TapRequest, report control.Reporter) (result Result, err error) {
	var filter when.Condition
	if r.When != "" {
		if filter, err = when.Compile(r.When); err != nil {
			return result, fmt.Errorf("the filter: %w", err)
		}
	}
	var evaluator when.Evaluator
	out := printer{report: report, envelope: r.Envelope, beforeIDs: r.Destination == ""}
	err = point.Watch(ctx, tap.Watcher{
		Open: func() { report.Note("watching for events") },
		Sampling: func() {
			report.Note(fmt.Sprintf("this is a sample: a tap looks at about %s of events a second, so that it slows nothing", config.Size(tap.BytesPerSecond)))
		},
		Event: func(e *event.Event) error {
			if matches, _ := evaluator.Matches(&filter, e); !matches {
				return nil
			}
			if err := out.print(e); err != nil {
				return err
			}
			if result.Events++; result.Events == r.Limit {
				return errEnough
			}
			return nil
		},
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return result, err
}
