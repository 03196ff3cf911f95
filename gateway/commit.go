package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"spillway/internal/frame"
	"spillway/internal/wait"
	"spillway/spool"
)

// maxSafetyWait is how long a sender waits in bucket mode, beyond the sync.
const maxSafetyWait = 10 * time.Second

// Commit returns nil once every lane holds the events durably. A lack of room in
// any lane keeps nothing in any; after a disk error, part may have been kept.
func (b *Batch) Commit() error {
	if err := b.seal(); err != nil || b.events == 0 {
		return err
	}
	return b.commitToAll()
}

// CommitWhenRoom is Commit, but waits for room until ctx ends. It is for protocols
// that acknowledge and have no way to say "later": after an error, the sender
// hears nothing and sends the events again.
func (b *Batch) CommitWhenRoom(ctx context.Context) error {
	if err := b.seal(); err != nil || b.events == 0 {
		return err
	}
	for delay := newRoomBackoff(); ; {
		if err := b.commitToAll(); !IsNoRoom(err) || !wait.For(ctx, delay.NextBackOff()) {
			return err
		}
	}
}

// IsNoRoom reports whether a commit kept nothing, for a lack of room that will pass.
func IsNoRoom(err error) bool {
	return errors.Is(err, spool.ErrFull) || errors.Is(err, spool.ErrLowDisk) || errors.Is(err, spool.ErrExposed)
}

func newRoomBackoff() backoff.ExponentialBackOff {
	return backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 100 * time.Millisecond}
}

func (b *Batch) commitToAll() error {
	lanes := b.intake.gateway.options.Lanes
	rooms := make([]spool.Reservation, 0, len(lanes))
	var refusal error
	for _, lane := range lanes {
		if err := lane.Exposure(); err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		room, err := lane.Reserve(b.bodiesFor(lane))
		if err == nil {
			rooms = append(rooms, room)
		} else if refusal == nil || errors.Is(err, spool.ErrTooLarge) {
			refusal = err // a sender should not retry what can never pass
		}
	}
	if refusal != nil {
		for _, room := range rooms {
			room.Cancel()
		}
		return refusal
	}
	commits := commitAll(rooms)
	deadline := time.Now().Add(maxSafetyWait)
	for _, commit := range commits {
		if err := commit.WaitSafe(context.Background(), time.Until(deadline)); err != nil {
			return err
		}
	}
	b.count()
	return nil
}

// CommitOrDrop writes the events to each lane that has room, and enters them as
// dropped in the others. It is for senders that cannot be made to wait, and
// needs a patient hold.
func (b *Batch) CommitOrDrop() {
	if b.start() {
		b.dropIn(b.commitTo(b.intake.gateway.options.Lanes, (*spool.Lane).ReserveNow))
	}
}

// CommitPatiently writes the events to each lane as soon as it has room and a
// working disk. It is for senders that will never send them again, and needs a
// patient hold. Once stopping ends, it overfills the lanes rather than lose the
// events, and reports that it did.
func (b *Batch) CommitPatiently(stopping context.Context) (overfilled bool) {
	if !b.start() {
		return false
	}
	delay := newRoomBackoff()
	lanes := b.intake.gateway.options.Lanes
	for {
		if lanes = b.commitTo(lanes, (*spool.Lane).ReserveNow); len(lanes) == 0 {
			return false
		}
		if !wait.For(stopping, delay.NextBackOff()) {
			if lanes = b.commitTo(lanes, (*spool.Lane).Overfill); len(lanes) > 0 {
				b.dropIn(lanes)
				b.intake.gateway.lostAtStop.Add(int64(b.events))
			}
			return true
		}
	}
}

// start seals and counts a batch whose hold cannot fail, and reports whether it has events.
func (b *Batch) start() bool {
	if err := b.seal(); err != nil {
		panic("BUG: this kind of commit needs a patient hold: " + err.Error())
	}
	b.count()
	return b.events > 0
}

func (b *Batch) count() {
	b.intake.Events.Add(int64(b.events))
	b.intake.Bytes.Add(int64(b.bytes))
}

// commitTo writes to each of lanes on its own, and returns those that failed.
func (b *Batch) commitTo(lanes []*spool.Lane, reserve func(*spool.Lane, []frame.Body) (spool.Reservation, error)) (failed []*spool.Lane) {
	var rooms []spool.Reservation
	var reserved []*spool.Lane
	for _, lane := range lanes {
		if room, err := reserve(lane, b.bodiesFor(lane)); err == nil {
			rooms, reserved = append(rooms, room), append(reserved, lane)
		} else {
			failed = append(failed, lane)
		}
	}
	for i, commit := range commitAll(rooms) {
		if commit.Wait() != nil {
			failed = append(failed, reserved[i])
		}
	}
	return failed
}

func (b *Batch) dropIn(lanes []*spool.Lane) {
	for _, lane := range lanes {
		lane.Drop(b.events)
	}
}

// commitAll lets the lanes sync side by side, and returns once all have ended.
func commitAll(rooms []spool.Reservation) []*spool.Commit {
	commits := make([]*spool.Commit, len(rooms))
	for i, room := range rooms {
		commits[i] = room.Commit()
	}
	for _, commit := range commits {
		_ = commit.Wait() // the caller asks again
	}
	return commits
}
