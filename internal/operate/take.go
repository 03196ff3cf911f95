package operate

import (
	"context"
	"errors"
	"fmt"

	"spillway/internal/control"
	"spillway/internal/frame"
	"spillway/spool"
)

// taker is what an operation does with the events that it removes.
type taker struct {
	why   spool.Removal
	sweep func(pass) error
	// frames gets those of a cluster's stream, which lets go of them after a nil.
	frames func([]frame.Frame) error
}

// take removes events while nothing else on this node sends or removes them.
func (o *Operator) take(ctx context.Context, stock spool.Stock, s Selection, report control.Reporter, t taker) (result Result, err error) {
	done, err := o.awaitTurn(ctx, stock, report)
	if err != nil {
		return result, err
	}
	defer done()
	if d := o.all()[s.Destination]; d != nil && !s.DeadLetters {
		release := d.Valve.Hold()
		defer release()
	}
	// What a working relay has in hand is about to be in the stream, and is taken from there.
	// That is not so of a frame that waits on drain_rate.
	d := o.cluster(s)
	p := begin(ctx, stock, spool.SweepOptions{Takes: true, LeavesLent: d != nil && d.RelayFault() == nil && d.Lanes.Queue.DrainRate() == 0}, &result, report)
	if err = errors.Join(t.sweep(p), p.Close()); err != nil || d == nil {
		return result, err
	}
	progress := control.Progress{Done: result.Events}
	events, left, err := d.Cluster.Empty(ctx, t.why, func(frames []frame.Frame) error {
		report.Progress(progress)
		for _, f := range frames {
			progress.Done += int64(f.Events)
		}
		return t.frames(frames)
	})
	if result.Events, result.StreamFrames = result.Events+events, left; err != nil {
		err = fmt.Errorf("the cluster's stream: %w", err)
	}
	return result, err
}

// awaitTurn returns when no other operation takes from stock.
func (o *Operator) awaitTurn(ctx context.Context, stock spool.Stock, report control.Reporter) (done func(), err error) {
	o.mu.Lock()
	turn := o.turns[stock]
	if turn == nil {
		turn = make(chan struct{}, 1)
		o.turns[stock] = turn
	}
	o.mu.Unlock()
	if len(turn) > 0 {
		report.Note("waiting for another operation on " + stock.String())
	}
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
