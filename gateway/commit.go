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

// Commit returns nil once every lane holds its events durably. A lack of room in
// any of them keeps nothing in any; after a disk error, part may have been kept.
func (b *Batch) Commit() error {
	writes, err := b.seal()
	if err != nil || b.events == 0 {
		return err
	}
	return b.commitToAll(writes)
}

// CommitWhenRoom is Commit, but waits for room until ctx ends. It is for protocols
// that acknowledge and have no way to say "later": after an error, the sender
// hears nothing and sends the events again.
func (b *Batch) CommitWhenRoom(ctx context.Context) error {
	writes, err := b.seal()
	if err != nil || b.events == 0 {
		return err
	}
	for delay := newRoomBackoff(); ; {
		if err := b.commitToAll(writes); !IsNoRoom(err) || !wait.For(ctx, delay.NextBackOff()) {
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

func (b *Batch) commitToAll(writes []write) error {
	rooms := make([]spool.Reservation, 0, len(writes))
	var refusal error
	for _, w := range writes {
		if err := w.lane.Exposure(); err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		room, err := w.lane.Reserve(w.bodies)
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
	commits := commitAll(writes, rooms)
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
	drop(commitEach(b.start(), (*spool.Lane).ReserveNow))
}

// CommitPatiently writes the events to each lane as soon as it has room and a
// working disk. It is for senders that will never send them again, and needs a
// patient hold. Once stopping ends, it overfills the lanes rather than lose the
// events, and reports that it did.
func (b *Batch) CommitPatiently(stopping context.Context) (overfilled bool) {
	writes, delay := b.start(), newRoomBackoff()
	for {
		if writes = commitEach(writes, (*spool.Lane).ReserveNow); len(writes) == 0 {
			return false
		}
		if !wait.For(stopping, delay.NextBackOff()) {
			b.intake.gateway.lostAtStop.Add(int64(drop(commitEach(writes, (*spool.Lane).Overfill))))
			return true
		}
	}
}

// start seals and counts a batch whose hold cannot fail.
func (b *Batch) start() []write {
	writes, err := b.seal()
	if err != nil {
		panic("BUG: this kind of commit needs a patient hold: " + err.Error())
	}
	b.count()
	return writes
}

func (b *Batch) count() {
	b.creditSender()
	b.intake.Events.Add(int64(b.events))
	b.intake.Bytes.Add(int64(b.bytes))
	if b.routed != nil {
		b.routed.router.Record()
	} else if b.plain != nil {
		b.plan.fanout.RecordPlain(b.events)
	}
}

// commitEach makes each write on its own, and returns those that failed.
func commitEach(writes []write, reserve func(*spool.Lane, []frame.Body) (spool.Reservation, error)) (failed []write) {
	var rooms []spool.Reservation
	var reserved []write
	for _, w := range writes {
		if room, err := reserve(w.lane, w.bodies); err == nil {
			rooms, reserved = append(rooms, room), append(reserved, w)
		} else {
			failed = append(failed, w)
		}
	}
	for i, commit := range commitAll(reserved, rooms) {
		if commit.Wait() != nil {
			failed = append(failed, reserved[i])
		}
	}
	return failed
}

// drop enters writes in their ledgers, and returns the most events that any had.
func drop(writes []write) (most int) {
	for _, w := range writes {
		w.queue.Drop(w.events)
		most = max(most, w.events)
	}
	return most
}

// commitAll lets the lanes sync side by side, and returns once all have ended.
func commitAll(writes []write, rooms []spool.Reservation) []*spool.Commit {
	commits := make([]*spool.Commit, len(rooms))
	for i, room := range rooms {
		commits[i] = room.Commit()
	}
	for i, commit := range commits {
		if w := writes[i]; commit.Wait() == nil && w.lane != w.queue { // the caller asks again
			w.queue.Bypass(rooms[i])
		}
	}
	return commits
}
