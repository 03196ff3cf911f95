package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"spillway/internal/config"
	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/render"
	"spillway/internal/routing"
	"spillway/internal/steps"
	"spillway/spool"
)

// entrance says which steps the events of a move go through.
func (r MoveRequest) entrance(to string) (options routing.EntranceOptions, err error) {
	options.Again = r.DeadLetters && to == r.Destination
	if r.Steps == "" {
		return options, nil
	}
	var fix steps.List
	if err := config.LoadResolved([]byte(r.Steps), &fix); err != nil {
		return options, fmt.Errorf("the steps: %w", err)
	} else if len(fix) == 0 {
		return options, errors.New("the file of steps has none")
	}
	options.Fix = fix
	return options, nil
}

// Mending is an item of a dry run: what steps would do with an event.
type Mending struct {
	// Before has the masks applied that the event is about to meet. The events are
	// JSON in strings, so that they keep their bytes.
	Before string `json:"before"`
	// After is empty if the event would be filtered.
	After string `json:"after,omitempty"`
	// MetaBefore and MetaAfter are set if they differ.
	MetaBefore Meta `json:"meta_before,omitzero"`
	MetaAfter  Meta `json:"meta_after,omitzero"`
	// DeadLetter says why it would be one.
	DeadLetter string `json:"dead_letter,omitempty"`
}

// preview shows the first events that r would move. It counts nothing in the table.
func preview(ctx context.Context, stock spool.Stock, r MoveRequest, entrance *routing.Entrance, report control.Reporter) error {
	p := begin(ctx, stock, spool.SweepOptions{Found: func(spool.Finding) {}}, &Result{}, report) // the count tells of them
	defer p.Close()
	var json render.JSON
	left := r.Show
	return p.events(r.Selection, func(letter *event.Event) error {
		if left--; left < 0 {
			return errEnough
		}
		e := withoutRefusal(letter)
		before := entrance.Conceal(e)
		m := Mending{Before: string(json.Append(nil, before))}
		was := MetaOf(before)
		if after := entrance.Pass(e); after != nil {
			m.After = string(json.Append(nil, after))
			if is := MetaOf(after); is != was {
				m.MetaBefore, m.MetaAfter = was, is
			}
			if after.Refusal.Reason != "" {
				m.DeadLetter = after.Refusal.Reason + ": " + after.Refusal.Detail
			}
		}
		return m.send(report)
	})
}

func (m Mending) send(report control.Reporter) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return report.Item(line)
}

func withoutRefusal(e *event.Event) *event.Event {
	anew, envelope := *e, *e.Envelope
	anew.Envelope, envelope.Refusal = &envelope, event.Refusal{}
	return &anew
}
