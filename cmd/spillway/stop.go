package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"spillway/internal/httpserve"
	"spillway/internal/wait"
)

const (
	// With a bucket, a hung destination must not delay the hand-over: what it
	// does not confirm in this time is sent again by another node.
	lastSendsWithBucket = 2 * time.Second
	drainPoll           = 20 * time.Millisecond
)

// stop closes the node in the order that events flow, within the machine's time.
func (n *node) stop() error {
	n.stopping.Store(true)
	n.spool.SetAdopting(false)
	n.spool.SetHurried(true)
	shutdown, place := n.settings.Shutdown, n.machine
	n.log.Info("stopping", "within", place.timeLeft().Round(time.Second))
	if len(n.sources) > 0 {
		// Load balancers need time to notice, but never more than half of a short notice.
		delay, cancel := place.until(min(shutdown.Timeout.Std(), place.timeLeft()/2))
		wait.For(delay, shutdown.Delay.Std())
		cancel()
	}
	timeout := min(shutdown.Timeout.Std(), place.timeLeft())
	n.closeSources(timeout / 2)

	// Until the last third of the time, delivery goes on beside the upload.
	draining, cancel := place.until(timeout / 3)
	defer cancel()
	hasBucket, losesDisk := n.settings.Bucket != nil, place.isLeaving()
	if hasBucket {
		n.closeOperations() // or they could go on adding to what has to be uploaded
		n.spool.Flush(draining)
	}
	for !hasBucket && losesDisk && n.spool.OnlyLocal().Events > 0 && draining.Err() == nil {
		wait.For(draining, drainPoll)
	}

	// The last tenth is for the checkpoints.
	left := min(timeout, place.timeLeft()) - timeout/10
	var err error
	if hasBucket {
		handingOver, cancel := context.WithTimeout(context.Background(), left)
		defer cancel()
		n.closeDestinations(min(lastSendsWithBucket, left/3))
		err = n.spool.HandOver(handingOver)
	} else {
		n.closeDestinations(left)
		err = n.reportLeft(losesDisk)
	}
	handOver := err
	if lost := n.gateway.LostAtStop(); lost > 0 {
		err = errors.Join(err, fmt.Errorf("%d events were read but could not be written to disk, and are lost", lost))
	}
	n.leftNothing = n.spool.LeftBehind() == nil
	if closeErr := n.spool.Close(); closeErr != nil {
		err = errors.Join(err, fmt.Errorf("the next start may repeat delivered events: %w", closeErr))
	}
	n.closeWatch(handOver, n.leftNothing && (hasBucket || losesDisk))
	closeAdmin(n.admin)
	if err == nil {
		n.log.Info("stopped")
	}
	return err
}

// reportLeft tells what stays on a disk that has no bucket behind it.
func (n *node) reportLeft(losesDisk bool) error {
	if losesDisk {
		return n.spool.LeftBehind()
	}
	for name, d := range n.destinations {
		if queued := d.lanes.Queue.Stats().Queued; queued > 0 {
			n.log.Warn("events wait on this disk for the next start", "destination", name, "events", queued, "data_dir", n.settings.DataDir)
		}
	}
	if n.drains {
		return n.spool.Unreachable()
	}
	return nil
}

// abandon closes whatever a failed start has opened.
func (n *node) abandon() {
	n.closeSources(0)
	n.closeDestinations(0)
	if n.spool != nil {
		_ = n.spool.Close() // the start's error is the one to tell
	}
	closeAdmin(n.admin)
}

func (n *node) closeSources(timeout time.Duration) {
	closeAll(context.Background(), n.sources, timeout, source.Shutdown)
}

func (n *node) closeDestinations(timeout time.Duration) {
	began := time.Now()
	n.closeOperations()
	closeAll(context.Background(), n.destinations, timeout-time.Since(began), (*destination).stop)
	if n.broker != nil {
		n.broker.Close()
	}
}

func closeAll[T any](ctx context.Context, parts map[string]T, timeout time.Duration, closePart func(T, context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var closing sync.WaitGroup
	for _, part := range parts {
		closing.Go(func() { closePart(part, ctx) })
	}
	closing.Wait()
}

func closeAdmin(port *httpserve.Server) {
	if port != nil {
		brief, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		port.Shutdown(brief)
	}
}
