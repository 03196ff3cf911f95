package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"spillway/internal/wait"
)

var (
	// ErrNotSafe means that events are on this disk and nowhere else yet.
	ErrNotSafe = errors.New("neither the destination nor the bucket took the events in time")
	// ErrExposed means that new events would only wait and end in ErrNotSafe.
	ErrExposed = errors.New("neither the destination nor the bucket is taking events")
)

// written is events that a commit put in a segment.
type written struct {
	segment *segment
	events  span
}

// WaitSafe is Wait, and in bucket mode goes on until the events would survive
// the loss of the disk: they are finished, or their segment is uploaded.
func (c *Commit) WaitSafe(ctx context.Context, patience time.Duration) error {
	if err := c.Wait(); err != nil || c.safe == nil {
		return err
	}
	if wait.Or(ctx, patience, c.safe); !wait.IsClosed(c.safe) {
		return ErrNotSafe
	}
	return nil
}

func (c *Commit) isSafe() bool {
	return !slices.ContainsFunc(c.written, func(w written) bool {
		_, unfinished := w.segment.finished.firstGap(w.events)
		return unfinished && w.segment.isOnlyLocal()
	})
}

// watchSafety starts the wait of a commit in bucket mode. The lane's mutex must be held.
func (l *Lane) watchSafety(c *Commit) {
	if !c.isSafe() {
		c.safe = make(chan struct{})
		l.unsafe = append(l.unsafe, c)
	}
}

// releaseSafeCommits ends the waits that are over. The lane's mutex must be held.
func (l *Lane) releaseSafeCommits() {
	l.unsafe = slices.DeleteFunc(l.unsafe, func(c *Commit) bool {
		safe := c.isSafe()
		if safe {
			close(c.safe)
		}
		return safe
	})
}

// Exposure returns ErrExposed if a lane in bucket mode could not make new events
// safe, so that a sender can be refused before anything is kept.
func (l *Lane) Exposure() error {
	if l.rules().mode != Bucket {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.canUpload() && time.Since(l.exposedSince) > time.Second {
		return fmt.Errorf("destination %s is in bucket mode, and %w", l.destination, ErrExposed)
	}
	return nil
}
