// Package forwarder delivers a destination's frames. Each destination protocol
// is a package below this one, and only encodes events and sends bytes.
//
// An event is finished when the destination has accepted it or its dead letter
// is durable. A failure of the destination holds its events for ever; only a
// fault in an event condemns that event.
package forwarder

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"spillway/internal/broker"
	"spillway/internal/frame"
	"spillway/internal/wait"
	"spillway/spool"
)

// Options describe a forwarder.
type Options struct {
	Env
	Destination Destination
	// Ahead, if any, are taken before Deliveries.
	Ahead, Deliveries <-chan *broker.Delivery
	DeadLetters       *spool.Lane
	// Stalled, if set, is told whenever what the forwarder holds has been kept
	// waiting by an outage or a pause.
	Stalled     func()
	StartPaused bool
	// Tap, if set, is shown each frame that is taken up.
	Tap func(...frame.Body)
}

// Forwarder is the workers of one destination.
type Forwarder struct {
	Options
	limits        BatchSettings
	output        Output
	balancer      *balancer
	pace          *rate.Limiter // nil without a rate limit
	suspects      suspects
	held          held
	allowance     allowance
	unsettled     unsettled
	gate          gate
	prepared      sync.Once
	logDeadLetter rate.Sometimes

	// With strict order, whoever delivers holds onlyTurn.
	strict   bool
	onlyTurn sync.Mutex

	// No send starts after stopping ends, and none goes on after aborting does.
	stopping, aborting context.Context
	stop, abort        context.CancelFunc
	running, watching  sync.WaitGroup
}

const (
	// pacedBatches is the number of batches that a second's rate_limit is cut into.
	pacedBatches = 10
	// lastWord is how long a stop that is out of time waits for sends that it has cut off.
	lastWord = 200 * time.Millisecond
)

// Start begins delivering.
func Start(o Options) (*Forwarder, error) {
	output, err := o.Destination.Open(o.Env)
	if err != nil {
		return nil, err
	}
	if o.Stalled == nil {
		o.Stalled = func() {}
	}
	settings := o.Destination.Shared()
	f := &Forwarder{Options: o, limits: settings.Batch, output: output, strict: settings.Lanes.Queue.Order == spool.Strict}
	if f.strict {
		f.output.Workers = 1
	}
	if settings.RateLimit > 0 {
		f.limits.MaxEvents = min(f.limits.MaxEvents, max(settings.RateLimit/pacedBatches, 1))
		// Room for a second batch makes up for a late wake-up.
		f.pace = rate.NewLimiter(rate.Limit(settings.RateLimit), min(2*f.limits.MaxEvents, settings.RateLimit))
	}
	f.SetPaused(o.StartPaused)
	f.suspects.wake, f.held.wake, f.unsettled.fewer = wait.NewSignal(), wait.NewSignal(), wait.NewSignal()
	f.unsettled.max = maxUnsettled
	f.logDeadLetter.Interval = 10 * time.Second
	f.stopping, f.stop = context.WithCancel(context.Background())
	f.aborting, f.abort = context.WithCancel(context.Background())
	f.balancer = newBalancer(f.aborting, f.output, o.Log)
	f.allowance.freed = wait.NewSignal()
	forwarders.Store(f, nil)
	for range f.output.Workers {
		f.running.Go((&worker{Forwarder: f, encode: f.output.NewEncoder(), growth: 1}).run)
	}
	f.running.Go(f.retrySuspects)
	f.running.Go(f.retryHeld)
	f.watching.Go(func() { output.Pool.Watch(f.stopping, f.update) })
	return f, nil
}

func (f *Forwarder) update(targets []Target) {
	f.noteOutage() // which this may end, if the pool was empty
	f.balancer.update(targets)
}

// Stop lets sends under way finish, and senders collect their confirmations, until
// ctx ends. What is unconfirmed then stays queued, and is all that the next run can repeat.
func (f *Forwarder) Stop(ctx context.Context) {
	f.stop()
	defer f.abort()
	forwarders.Delete(f)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.watching.Wait()
		f.balancer.close(ctx)
		f.running.Wait()
	}()
	select {
	case <-stopped:
	case <-ctx.Done():
		f.Log.Warn("gave up waiting for the destination; its unconfirmed events will be sent again")
		f.abort()
		// A write to a full pipe cannot be interrupted, so it may be left behind.
		wait.Or(context.Background(), lastWord, stopped)
	}
}
