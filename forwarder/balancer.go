package forwarder

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"spillway/internal/wait"
)

// probeSize bounds what an endpoint is tried with while others are in service, so
// that few events wait if it hangs.
const probeSize = 1 << 10

// balancer shares batches among the endpoints that are in service, and probes
// those that are benched. This file chooses; health.go judges what came of a
// choice, slowness.go compares endpoints, and members.go follows the pool.
type balancer struct {
	log     *slog.Logger
	output  Output
	history time.Duration
	epoch   time.Time
	// alive ends all sends, and the closing of endpoints that have left.
	alive   context.Context
	leavers sync.WaitGroup

	mu        sync.Mutex
	reported  bool
	closed    bool
	endpoints []*endpoint
	serving   []*endpoint   // those that share the traffic
	benched   []*endpoint   // those that would, and are probed
	turn      float64       // the tag of the endpoint that was picked last
	changed   chan struct{} // nil unless someone waits for an endpoint
	report    Report
}

// attempt is one send to one endpoint. One verdict of the balancer's ends it.
type attempt struct {
	endpoint     *endpoint
	began        time.Time
	lastAccepted time.Time // the endpoint's, at that time
	// maxSize bounds the send, which still takes one event of any size.
	maxSize int
	// trial marks a probe that no other events need wait for.
	trial bool

	charge  float64 // what it added to the endpoint's tag
	overdue bool
}

func newBalancer(alive context.Context, output Output, log *slog.Logger) *balancer {
	b := &balancer{log: log, output: output, history: output.Pool.History, epoch: time.Now(), alive: alive}
	if b.history == 0 {
		b.history = defaultHistory
	}
	return b
}

// pick waits for an endpoint that may be tried, and fails only when ctx ends.
// Events that an endpoint has failed already are wary, and serve as no trial.
func (b *balancer) pick(ctx context.Context, size int, wary bool) (*attempt, bool) {
	for ctx.Err() == nil {
		b.mu.Lock()
		try, delay := b.next(time.Now(), size, wary)
		if try != nil {
			b.mu.Unlock()
			return try, true
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mu.Unlock()
		wait.Or(ctx, delay, changed)
	}
	return nil, false
}

// next returns an attempt, or how long it is until a probe is due.
func (b *balancer) next(now time.Time, size int, wary bool) (*attempt, time.Duration) {
	delay := maxRequestedDelay
	if !wary || len(b.serving) == 0 {
		for _, e := range b.benched {
			if left := e.benchedUntil.Sub(now); left > 0 {
				delay = min(delay, left)
			} else if e.inFlight < b.output.Workers {
				return b.probe(e, now), 0
			}
		}
	}
	var best *endpoint
	for _, e := range b.serving {
		if e.inFlight < b.output.Workers && (best == nil || e.tag < best.tag) {
			best = e
		}
	}
	if best == nil {
		return nil, delay
	}
	try := best.begin(now)
	try.charge = b.charge(best, min(size, try.maxSize), now)
	return try, 0
}

func (b *balancer) probe(e *endpoint, now time.Time) *attempt {
	try := e.begin(now)
	// If this one hangs, the next is due at the latest then.
	e.benchedUntil = now.Add(maxRetryDelay)
	if len(b.serving) > 0 {
		try.trial, try.maxSize = true, min(try.maxSize, probeSize)
		// Trials that fall due together take their events from one frame, and pin only that.
		e.benchedUntil = b.epoch.Add(e.benchedUntil.Sub(b.epoch).Truncate(maxRetryDelay))
	}
	return try
}

func (e *endpoint) begin(now time.Time) *attempt {
	e.inFlight++
	try := &attempt{endpoint: e, began: now, lastAccepted: e.lastAccepted, maxSize: math.MaxInt}
	if now.Before(e.limitedUntil) {
		try.maxSize = e.sizeLimit
	}
	return try
}

func (b *balancer) end(try *attempt) {
	e := try.endpoint
	if e.inFlight--; try.overdue {
		e.overdue--
	}
	if e.inFlight == 0 && e.idle != nil {
		close(e.idle)
	}
	b.wake()
}

func (b *balancer) wake() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// regroup follows every change of who is fit for service.
func (b *balancer) regroup() {
	if b.closed {
		return
	}
	fit := func(backup bool) bool {
		return slices.ContainsFunc(b.endpoints, func(e *endpoint) bool { return e.Backup == backup && e.Weight > 0 && e.fit() })
	}
	onBackup := false
	for _, backup := range []bool{false, true} {
		if !fit(backup) {
			// Slow is better than nothing, as long as it answers.
			for _, e := range b.endpoints {
				e.slow = e.slow && (e.Backup != backup || e.overdue > 0)
			}
		}
		if fit(backup) {
			break
		}
		onBackup = true
	}
	b.serving, b.benched = b.serving[:0], b.benched[:0]
	for _, e := range b.endpoints {
		switch {
		case e.Weight == 0 || e.Backup && !onBackup:
		case !e.fit():
			b.benched = append(b.benched, e)
		case e.Backup == onBackup:
			b.serving = append(b.serving, e)
		}
	}
	b.reweigh()
	b.wake()
}
