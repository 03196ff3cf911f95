package spool

import (
	"errors"
	"fmt"
	"time"

	"spillway/internal/config"
	"spillway/internal/frame"
)

var (
	// ErrFull means that the lane has no room now.
	ErrFull = errors.New("is full")
	// ErrTooLarge means that the frames would not fit the lane even if it were empty.
	ErrTooLarge = errors.New("could never hold this much at once")
	// ErrLowDisk means that the write would leave less than min_free_disk.
	ErrLowDisk = errors.New("the disk has less free space than min_free_disk")
	// ErrClosed means that the spool is closed.
	ErrClosed = errors.New("the spool is closed")
)

const (
	// overflowWait is how long a writer waits for the bucket to make room.
	overflowWait = 5 * time.Second
	roomPoll     = 100 * time.Millisecond
)

// Reservation is room in a lane for certain frames. It must be committed or
// cancelled, once.
type Reservation struct {
	lane    *Lane
	bodies  []frame.Body
	bytes   int64
	discard bool // drop_newest on a full lane
	moved   bool // the events come from another lane or an archive, and not from a sender
}

// Commit is a group of writes that share one sync.
type Commit struct {
	writes []Reservation
	done   chan struct{}
	err    error

	// In bucket mode only.
	written []written
	safe    chan struct{}
}

// Wait returns nil once the frames would survive a power cut. After an error,
// some of them may have been kept. Until it returns, their bytes are in use.
func (c *Commit) Wait() error {
	if c.done != nil {
		<-c.done
	}
	return c.err
}

func (l *Lane) reservation(bodies []frame.Body) Reservation {
	r := Reservation{lane: l, bodies: bodies}
	for _, body := range bodies {
		r.bytes += int64(prefixSize + body.FrameSize())
	}
	return r
}

// Reserve claims room for bodies, and changes nothing that Cancel cannot undo.
// Each body is compressed by the lane's codec or not at all; small uncompressed
// ones are merged with those of other writers and compressed together.
// It waits a while if the bucket is making room.
func (l *Lane) Reserve(bodies []frame.Body) (Reservation, error) { return l.reserve(bodies, true) }

// ReserveNow is Reserve, but returns ErrFull where that would wait.
func (l *Lane) ReserveNow(bodies []frame.Body) (Reservation, error) { return l.reserve(bodies, false) }

func (l *Lane) reserve(bodies []frame.Body, waits bool) (Reservation, error) {
	r := l.reservation(bodies)
	needed := r.bytes
	if l.kind == deadLane {
		// A dead letter has nowhere else to go, so an empty lane takes any.
		needed = min(needed, l.rules().maxSize)
	}
	if needed > l.rules().maxSize {
		return Reservation{}, l.sizeError(ErrTooLarge)
	}
	for deadline := time.Now().Add(overflowWait); ; {
		granted, roomFreed, err := l.tryReserve(r, needed, time.Now().Before(deadline))
		if roomFreed == nil {
			return granted, err
		} else if !waits {
			return Reservation{}, l.sizeError(ErrFull)
		}
		select {
		case <-roomFreed:
		case <-time.After(roomPoll):
		}
	}
}

// tryReserve returns a channel to wait on if the caller is patient and the bucket
// is making room. No policy drops anything while it is.
func (l *Lane) tryReserve(r Reservation, needed int64, patient bool) (Reservation, <-chan struct{}, error) {
	lowDisk := l.kind == queueLane && !l.spool.hasFreeSpace(r.bytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	patient = patient && l.spool.tier != nil && (l.canUpload() || l.hasCopiedFiles())
	used := l.reserved
	if l.rules().whenFull != DropOldest || patient {
		used += l.stats.DiskBytes
	}
	if !lowDisk && (used+needed <= l.rules().maxSize || l.rules().orphaned) {
		l.claim(r.bytes)
		l.lackedBytes = 0
		return r, nil, nil
	}
	l.askForRoom(needed)
	if patient && l.stats.DiskBytes+l.reserved > 0 {
		if l.roomFreed == nil {
			l.roomFreed = make(chan struct{})
		}
		return Reservation{}, l.roomFreed, nil
	}
	err := l.sizeError(ErrFull)
	if lowDisk {
		err = fmt.Errorf("%w (%s)", ErrLowDisk, config.Size(l.spool.MinFreeDisk))
	} else {
		l.fullAt, l.lackedBytes = time.Now(), needed
	}
	l.logFull.Do(func() { l.log.Warn("out of room", "cause", err, "when_full", l.rules().whenFull) })
	if !lowDisk && l.rules().whenFull == DropNewest {
		return Reservation{lane: l, bodies: r.bodies, discard: true}, nil, nil
	}
	return Reservation{}, nil, err
}

// Overfill is Reserve without limits, for events that are in memory when the
// node stops and that their sender will never send again. It never fails.
func (l *Lane) Overfill(bodies []frame.Body) (Reservation, error) {
	r := l.reservation(bodies)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claim(r.bytes)
	return r, nil
}

func (l *Lane) claim(bytes int64) {
	l.reserved += bytes
	l.spool.reserved.Add(bytes)
	if bytes < 0 {
		l.announceRoom()
	}
}

func (l *Lane) sizeError(cause error) error {
	what, key := "queue", "queue"
	if l.kind == deadLane {
		what, key = "dead-letter lane", "dead_letters"
	}
	return fmt.Errorf("the %s of destination %s %w (%s.max_size is %s)", what, l.destination, cause, key, config.Size(l.rules().maxSize))
}

// askForRoom has the writer give up its segment if that holds only finished
// events, and the bucket take what it can.
func (l *Lane) askForRoom(bytes int64) {
	l.needsRoom = true
	l.refusedBytes, l.refusedAt = max(l.wanted(), bytes), time.Now()
	l.wakeWriter.Send()
	if l.spool.tier != nil {
		l.spool.tier.wakeUploader.Send()
	}
}

func (l *Lane) announceRoom() {
	if l.roomFreed != nil {
		close(l.roomFreed)
		l.roomFreed = nil
	}
}

func (s *Spool) hasFreeSpace(bytes int64) bool {
	enough := func() bool { return s.free.Load()-s.reserved.Load()-bytes >= s.MinFreeDisk }
	if enough() {
		return true
	}
	s.lookAtFreeSpace()
	return enough()
}

// Discards reports whether Commit will drop the frames, by the lane's policy.
func (r Reservation) Discards() bool { return r.discard }

// TakenOver returns r for events that a sender was acknowledged for earlier.
func (r Reservation) TakenOver() Reservation {
	r.moved = true
	return r
}

func (r Reservation) events() (events int64) {
	for _, body := range r.bodies {
		events += int64(body.Events)
	}
	return events
}

// Cancel gives the room back.
func (r Reservation) Cancel() {
	r.lane.mu.Lock()
	defer r.lane.mu.Unlock()
	r.lane.claim(-r.bytes)
}

// Commit hands the frames to the lane's writer, behind all committed before.
func (r Reservation) Commit() *Commit {
	l := r.lane
	if r.discard {
		l.Drop(int(r.events()))
		return &Commit{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		l.claim(-r.bytes)
		return &Commit{err: ErrClosed}
	}
	if l.pending == nil {
		l.pending = &Commit{done: make(chan struct{})}
		l.wakeWriter.Send()
	}
	l.pending.writes = append(l.pending.writes, r)
	return l.pending
}

// Drop enters in the ledger events that were meant for the lane and not written.
func (l *Lane) Drop(events int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Accepted += int64(events)
	l.stats.Dropped += int64(events)
}
