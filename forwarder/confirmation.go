package forwarder

import (
	"context"
	"sync"
	"sync/atomic"

	"spillway/internal/wait"
)

// maxUnsettled bounds the runs of events that await a confirmation, at some 200
// bytes each. Sends wait at the bound, so a sender that gathers batches must
// confirm them once no more come.
const maxUnsettled = 1 << 17

// Confirmation is the word that a destination owes on one or more batches. Their
// events stay queued meanwhile, and take no memory. The zero value is ready.
type Confirmation struct {
	mu      sync.Mutex
	settled bool
	err     error
	waiting []func(error)
}

// Settle finishes the events or, with an error, has them read and sent again.
// Only the first call counts.
func (c *Confirmation) Settle(err error) {
	c.mu.Lock()
	waiting := c.waiting
	if !c.settled {
		c.settled, c.err, c.waiting = true, err, nil
	}
	c.mu.Unlock()
	for _, tell := range waiting {
		tell(err)
	}
}

// Then calls tell once c is settled.
func (c *Confirmation) Then(tell func(error)) {
	c.mu.Lock()
	settled := c.settled
	if !settled {
		c.waiting = append(c.waiting, tell)
	}
	c.mu.Unlock()
	if settled {
		tell(c.err)
	}
}

// unsettled counts the runs of events that await a confirmation.
type unsettled struct {
	max          int64
	runs, events atomic.Int64
	fewer        wait.Signal
}

func (u *unsettled) add(runs, events int) {
	u.runs.Add(int64(runs))
	u.events.Add(int64(events))
}

func (u *unsettled) remove(runs, events int) {
	u.add(-runs, -events)
	u.fewer.Send()
}

func (u *unsettled) awaitRoom(ctx context.Context) {
	if u.runs.Load() < u.max {
		return
	}
	for u.runs.Load() >= u.max && ctx.Err() == nil {
		wait.Or(ctx, maxRetryDelay, u.fewer)
	}
	u.fewer.Send() // to the next who waits
}
