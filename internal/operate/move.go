package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool"
)

// MoveRequest moves a queue to another, or replays dead letters.
type MoveRequest struct {
	Selection
	// To may be empty for dead letters, which then go to their own queue.
	To     string `json:"to,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	// Steps is a list of them in YAML, with nothing left to read in. They come before those of To.
	Steps string `json:"steps,omitempty"`
	// Show is how many events a dry run with steps passes on, as Mendings.
	Show int `json:"show,omitempty"`
}

// Move implements the operation.
func (o *Operator) Move(ctx context.Context, r MoveRequest, report control.Reporter) (result Result, err error) {
	stock, err := o.stock(ctx, r.Selection)
	if err != nil {
		return result, err
	}
	to, fill := cmp.Or(r.To, r.Destination), spool.BelowMaxSize
	if r.DeadLetters {
		fill = spool.PastMaxSize
	} else if to == r.Destination {
		return result, errors.New("--to must name another destination")
	}
	options, err := r.entrance(to)
	if err != nil {
		return result, err
	}
	inlet, err := o.inlet(to, fill, options, report)
	if err != nil {
		return result, fmt.Errorf("%w; --to names one to send the events to", err)
	}
	if r.DryRun {
		if inlet.entrance != nil && r.Show > 0 {
			if err := preview(ctx, stock, r, inlet.entrance, report); err != nil {
				return result, err
			}
		}
		return o.count(ctx, stock, r.Selection, report)
	}
	result, err = o.take(ctx, stock, r.Selection, report, taker{
		why: spool.Moved,
		sweep: func(p pass) error {
			m := mover{pass: p, ctx: ctx, inlet: inlet, selection: r.Selection, matches: r.matcher()}
			return m.run()
		},
		frames: func(frames []frame.Frame) error { return inlet.enterAll(ctx, frames) },
	})
	result.Outcome = inlet.Outcome()
	o.log.Info("an operator has moved events", "from", stock.String(), "to", to, "events", result.Events)
	if both := inlet.Entered() + result.DeadLettered + result.Filtered - result.Events; err != nil && both > 0 {
		err = fmt.Errorf("moved %d events, and %d more are in both places: %w", result.Events, both, err)
	} else if err != nil {
		err = fmt.Errorf("moved %d events, and the rest are where they were: %w", result.Events, err)
	}
	return result, err
}

type mover struct {
	pass
	ctx       context.Context
	inlet     *Inlet
	selection Selection
	matches   func(*event.Event) bool
	// gathered is what the inlet holds. It is chosen only once it has entered.
	gathered []spool.Run
}

func (m *mover) run() error {
	err := m.Frames(m.add)
	if err == nil {
		err = m.flush()
	}
	if settleErr := m.settle(); err == nil {
		return settleErr
	}
	return err
}

func (m *mover) add(f spool.Stored) error {
	if m.progress(); !m.selection.DeadLetters && f.Left == f.Events {
		if err := m.inlet.AddFrame(f.Frame); err != nil {
			return err
		}
		m.gathered = f.AppendRun(m.gathered, 0, f.Left)
	} else if err := f.Each(func(i int, e *event.Event) error { return m.addEvent(f, i, e) }); err != nil {
		return err
	}
	if !m.inlet.Full() && !m.Due() {
		return nil
	}
	if err := m.flush(); err != nil || m.InBucket() && !m.Due() {
		return err
	}
	return m.settle()
}

func (m *mover) addEvent(f spool.Stored, index int, e *event.Event) error {
	if m.matches(e) {
		m.inlet.Add(withoutRefusal(e))
		m.gathered = f.AppendRun(m.gathered, index, index+1)
	}
	return nil
}

func (m *mover) flush() error {
	err := m.inlet.Flush(m.ctx)
	if err == nil {
		m.Choose(m.gathered)
	}
	m.gathered = m.gathered[:0]
	return err
}

// settle removes the events that have entered the other queue.
func (m *mover) settle() error {
	for told := false; m.InBucket() && !m.Secure(m.inlet.destination); told = true {
		if m.ctx.Err() != nil {
			return m.ctx.Err()
		} else if !told {
			m.report.Note("waiting for the bucket, or for " + m.inlet.destination + ", to take the events")
		}
	}
	removed, err := m.Remove(spool.Moved)
	m.result.Events += removed
	return err
}
