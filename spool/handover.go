package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"spillway/internal/config"
	"spillway/internal/wait"
	"spillway/spool/bucket"
)

const (
	handOverPoll     = 10 * time.Millisecond
	handOverRetry    = 200 * time.Millisecond
	progressInterval = 2 * time.Second
)

// OnlyLocal is what losing this disk would lose, over all lanes.
func (s *Spool) OnlyLocal() (backlog Backlog) {
	for _, l := range s.roster().lanes {
		stats := l.Stats()
		if backlog.Bytes += stats.OnlyLocalBytes; l.kind == queueLane {
			backlog.Events += stats.OnlyLocal
		} else {
			backlog.DeadLetters += stats.OnlyLocal
		}
	}
	return backlog
}

// Flush uploads everything from now on, past bucket.max_size, and returns once
// nothing is only on this disk or ctx ends. Delivery may go on meanwhile.
func (s *Spool) Flush(ctx context.Context) {
	t := s.tier
	t.adopting.Store(false)
	t.flushing.Store(true)
	logged := time.Now()
	// The pause spares a healthy node the upload of what is just being delivered.
	for left := s.OnlyLocal(); left.Bytes > 0 && wait.For(ctx, handOverPoll); left = s.OnlyLocal() {
		if t.wakeUploader.Send(); time.Since(logged) >= progressInterval {
			logged = time.Now()
			s.Log.Info("uploading the backlog", "events_left", left.Events+left.DeadLetters, "size_left", config.Size(left.Bytes))
		}
	}
}

// HandOver leaves the backlog to the other nodes of the group, and deletes the
// local copies of what a listing shows to be in the bucket. Nothing may write to
// the lanes or finish their events any more. After an error, whatever was only
// on this disk still is.
func (s *Spool) HandOver(ctx context.Context) error {
	t := s.tier
	uploading := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		uploading, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	// A listing can show that a key has vanished, which must then be uploaded again.
	verified := false
	for !verified && uploading.Err() == nil {
		s.Flush(uploading)
		verified = t.verify(uploading) && s.OnlyLocal().Bytes == 0
	}
	t.close()
	if self, present := t.presence.id(); present && (verified || t.verify(ctx)) {
		t.depart(ctx, self)
	} else if present {
		s.Log.Warn("cannot list the bucket, so the local copies are kept; what is uploaded will be adopted after adopt_after")
	}
	return s.LeftBehind()
}

func (t *tier) verify(ctx context.Context) bool {
	return persist(ctx, func() error {
		// The keeper may be stuck in a request for longer than there is.
		if !wait.Until(ctx, handOverPoll, t.keeping.TryLock) {
			return ctx.Err()
		}
		defer t.keeping.Unlock()
		return t.reconcile(ctx)
	}) == nil
}

// persist tries until it works or ctx ends.
func persist(ctx context.Context, try func() error) error {
	err := try()
	for err != nil && wait.For(ctx, handOverRetry) {
		err = try()
	}
	return err
}

// depart runs once every goroutine of the tier has ended. Each step may fail, or
// be cut short by a kill, at the cost of duplicates or a later adoption.
func (t *tier) depart(ctx context.Context, self bucket.NodeID) {
	for _, l := range t.spool.roster().lanes {
		l.removeDoomed()
	}
	t.explainMissing(ctx, self)
	forNotes, cancel := context.WithTimeout(ctx, deadLetterWait)
	defer cancel()
	if err := persist(forNotes, func() error { return t.recordProgress(forNotes, bucket.NodeID{}, true) }); err != nil {
		t.spool.Log.Warn("cannot record progress in the bucket, so some events will be sent again", "error", err)
	}
	leavesKeys := len(t.strays) > 0 || len(t.keysOf(self)) > 0 || slices.ContainsFunc(t.spool.roster().lanes, func(l *Lane) bool { return len(l.shelves) > 0 })
	// The stubs go before the word to adopt, or a restart would find their keys
	// missing. The files go after it, since deleting gigabytes takes a while.
	var copied []func()
	for _, l := range t.spool.roster().lanes {
		copied = append(copied, l.letGo())
	}
	if !slices.ContainsFunc(t.spool.roster().lanes, func(l *Lane) bool { return l.Stats().Missing > 0 }) {
		t.dropIdentity()
	}
	err := persist(ctx, func() error {
		if leavesKeys {
			return t.group.Stop(ctx, self)
		}
		return t.group.Leave(ctx, self)
	})
	if err != nil {
		t.spool.Log.Warn("cannot tell the group of this stop, so the backlog will be adopted only after adopt_after", "error", err)
	}
	for _, removeFiles := range copied {
		removeFiles()
	}
}

// letGo enters the segments that are in the bucket as handed over, and removes
// their stubs. It returns the removal of their files.
func (l *Lane) letGo() (removeFiles func()) {
	l.mu.Lock()
	var leaving []*segment
	var events int64
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if s.copy.confirmed && !s.copy.missing {
			events += s.finished.add(span{0, s.events})
			s.gone, leaving = true, append(leaving, s)
		}
		return s.gone
	})
	var shelves []*shelf
	l.shelves = slices.DeleteFunc(l.shelves, func(sh *shelf) bool {
		if !sh.missing {
			events, shelves = events+sh.events, append(shelves, sh)
		}
		return !sh.missing
	})
	l.progressed = true
	l.stats.HandedOver += events
	l.mu.Unlock()
	for _, sh := range shelves {
		_ = l.spool.FS.Remove(l.path(sh.name())) // one that stays raises a false alarm at worst
	}
	for _, s := range leaving {
		if !s.local {
			l.removeFile(s, false)
		}
	}
	_ = l.spool.FS.SyncDir(l.dir)
	return func() {
		for _, s := range leaving {
			l.removeFile(s, false)
		}
		if events > 0 {
			l.log.Info("handed over", "events", events)
		}
	}
}

// LeftBehind says what is only on this disk, or nowhere, or returns nil.
func (s *Spool) LeftBehind() (err error) {
	if left := s.OnlyLocal(); left.Bytes > 0 {
		err = fmt.Errorf("%d events and %d dead letters (%s) exist only on this disk, in %s",
			left.Events, left.DeadLetters, config.Size(left.Bytes), s.lanesDir())
		if status := s.Bucket(); status != nil && status.Error != "" {
			err = fmt.Errorf("%w; the bucket: %s", err, status.Error)
		}
	}
	return errors.Join(err, s.Unreachable())
}

// Unreachable says what is neither readable on this disk nor in the bucket, or returns nil.
func (s *Spool) Unreachable() (err error) {
	for _, l := range s.roster().lanes {
		stats := l.Stats()
		if stats.Missing > 0 {
			err = errors.Join(err, fmt.Errorf("%d events for %s: %s", stats.Missing, l.destination, missingAlarm))
		}
		if stats.Unread > 0 {
			err = errors.Join(err, fmt.Errorf("%d files in %s cannot be read", stats.Unread, l.dir))
		}
	}
	return err
}
