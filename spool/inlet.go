package spool

import (
	"context"
	"fmt"
	"time"

	"spillway/internal/config"
	"spillway/internal/frame"
	"spillway/internal/wait"
)

// Fill is how far events from elsewhere may fill a lane.
type Fill int

const (
	// BelowMaxSize leaves a quarter of the lane to senders.
	BelowMaxSize Fill = iota
	// PastMaxSize is for dead letters, which may be what keeps the lane from
	// draining. A drop_oldest lane would pay for it with other events, so there it
	// counts as BelowMaxSize.
	PastMaxSize
)

// ReserveMoved is Reserve for events that a sender was acknowledged for earlier,
// which no policy drops. It waits for room until ctx ends, and calls waiting once
// if that takes long. A disk that stays below min_free_disk is an error.
func (l *Lane) ReserveMoved(ctx context.Context, bodies []frame.Body, fill Fill, waiting func()) (Reservation, error) {
	r := l.reservation(bodies).TakenOver()
	unlimited := fill == PastMaxSize && l.rules().whenFull != DropOldest
	for deadline, told := time.Now().Add(overflowWait), false; ; {
		hasDisk := l.spool.hasFreeSpace(r.bytes)
		l.mu.Lock()
		used := l.stats.DiskBytes + l.reserved
		fits := hasDisk && (unlimited || used == 0 || used+r.bytes <= l.rules().maxSize/4*3)
		if fits {
			l.claim(r.bytes)
		} else {
			l.askForRoom(r.bytes)
		}
		l.mu.Unlock()
		switch late := time.Now().After(deadline); {
		case fits:
			return r, nil
		case late && !hasDisk:
			return Reservation{}, fmt.Errorf("%w (%s)", ErrLowDisk, config.Size(l.spool.MinFreeDisk))
		case late && !told:
			told = true
			waiting()
		}
		if !wait.For(ctx, roomPoll/10) {
			return Reservation{}, ctx.Err()
		}
	}
}
