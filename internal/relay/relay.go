// Package relay publishes a lane's frames to its stream, a window at a time, and
// releases from the lane those that are safe.
//
// With the embedded broker that is when the forwarder reports them finished.
// With a cluster it is at each frame's own PubAck, which says nothing of earlier
// frames. A stream's ack floor never releases anything.
package relay

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"spillway/internal/broker"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/wait"
	"spillway/spool"
)

// Relay joins one lane to one stream.
type Relay struct {
	lanes  spool.Lanes
	stream *broker.Stream
	log    *slog.Logger

	admitted           chan piece
	recalls            atomic.Int64
	logRetry, logLarge rate.Sometimes
	offering           atomic.Bool // the shortcut is publishing

	// No publish starts after stopping ends, and none is awaited after aborting does.
	stopping, aborting context.Context
	stop, abort        context.CancelFunc
	reading, running   sync.WaitGroup

	mu      sync.Mutex
	claims  map[event.ID]*claim
	window  broker.Window
	backlog int           // events in the window that are a paced lane's backlog
	freed   chan struct{} // closed when there is more room, if anyone waits
	fault   error
}

// claim is a frame in the window.
type claim struct {
	relay   *Relay
	header  frame.Header
	ref     spool.Ref
	ahead   bool
	recalls int64 // the relay's, when it was read

	// Guarded by the relay's mutex.
	slot       broker.Slot
	unfinished int
	backlog    bool // it counts in the relay's
}

// Start begins relaying the queue of lanes.
func Start(lanes spool.Lanes, stream *broker.Stream, log *slog.Logger) *Relay {
	const logInterval = 30 * time.Second
	r := &Relay{
		lanes: lanes, stream: stream, log: log, claims: map[event.ID]*claim{},
		admitted: make(chan piece, broker.MaxFrames),
		logRetry: rate.Sometimes{Interval: logInterval}, logLarge: rate.Sometimes{Interval: logInterval},
	}
	r.aborting, r.abort = context.WithCancel(context.Background())
	r.stopping, r.stop = context.WithCancel(r.aborting)
	r.reading.Go(func() { r.read(lanes.Queue.NewReader()) })
	if lanes.Queue.Order() == spool.LiveFirst {
		r.reading.Go(func() { r.read(lanes.Queue.NewTail()) })
	}
	r.running.Go(r.publish)
	if stream.Durable() {
		lanes.Queue.SetShortcut(r.shortcut)
	}
	return r
}

// Stop ends publishing, and waits for the answers to what is under way until ctx
// ends. Frames in the window can still be finished.
func (r *Relay) Stop(ctx context.Context) {
	r.lanes.Queue.SetShortcut(nil)
	r.stop()
	wait.Within(ctx, func() { r.reading.Wait(); r.running.Wait() })
	r.abort()
}

// Rewind follows Stop, and leaves all that is unfinished to the lane's next relay.
func (r *Relay) Rewind() {
	r.reading.Wait()
	r.lanes.Queue.Rewind()
}

// Fault returns why the stream is not taking frames, or nil.
func (r *Relay) Fault() error {
	if r.stream.Durable() {
		if fault := r.stream.Status().Fault; fault != nil {
			return fault
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fault
}

// Claim implements broker.Owner.
func (r *Relay) Claim(id event.ID) broker.OwnClaim {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ok := r.claims[id]; ok {
		return c
	}
	return nil
}

func (c *claim) Finish(from, to int, outcome spool.Outcome) {
	c.relay.lanes.Queue.Finish(c.ref, from, to, outcome)
	c.forget(to - from)
}

func (c *claim) Defer(from, to int) func(delivered bool) {
	queue, ref := c.relay.lanes.Queue, c.ref
	settle := func(delivered bool) {
		if delivered {
			queue.Finish(ref, from, to, spool.Delivered)
		} else {
			queue.Return(ref, from, to)
		}
	}
	if c.relay.isStrict() && c.recalls != c.relay.recalls.Load() {
		// The reader takes an empty window to mean that all that was recalled is back.
		return func(delivered bool) {
			settle(delivered)
			c.forget(to - from)
		}
	}
	c.forget(to - from)
	return settle
}

// forget takes that many events out of the window, whatever the lane knows of them.
func (c *claim) forget(events int) {
	r := c.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.unfinished -= events; c.unfinished > 0 {
		return
	}
	delete(r.claims, c.header.ID)
	r.window.Leave(&c.slot)
	c.endBacklog()
}

func (c *claim) Park() {
	r := c.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	r.window.Park(&c.slot)
	c.endBacklog()
}

// endBacklog follows any change that makes room, with the relay's mutex held.
func (c *claim) endBacklog() {
	if c.backlog {
		c.backlog, c.relay.backlog = false, c.relay.backlog-c.header.Events
	}
	c.relay.announceRoom()
}

// Ahead implements broker.OwnClaim.
func (c *claim) Ahead() bool { return c.ahead }

func (c *claim) Withdrawn() bool { return c.relay.isWithdrawn(c.ref, c.recalls) }

// WindowBytes is the inflated size of the frames that are published and not yet released.
func (r *Relay) WindowBytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(r.window.Bytes)
}
