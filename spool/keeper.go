package spool

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"spillway/internal/wait"
	"spillway/spool/bucket"
)

const (
	// keeperPause gathers deletions into few requests.
	keeperPause = 100 * time.Millisecond
	// reconcileInterval bounds how long a key can vanish unnoticed.
	reconcileInterval = time.Minute
	// deadLetterWait is how long one round waits for dead letters to be uploaded.
	deadLetterWait = 5 * time.Second
)

// runKeeper looks after this node's keys.
func (t *tier) runKeeper(ctx context.Context) {
	var reconciled, noted, busy time.Time
	for first := true; first || wait.For(ctx, keeperPause) && wait.Or(ctx, t.pollInterval(), t.wakeKeeper); first = false {
		self, present := t.presence.id()
		if !present {
			reconciled, busy = time.Now(), time.Now()
			continue
		}
		t.keeping.Lock()
		if slices.ContainsFunc(t.spool.roster().lanes, (*Lane).hasManyToExplain) {
			t.explainMissing(ctx, self)
		}
		for _, l := range t.spool.roster().lanes {
			l.tendShelves()
		}
		if t.reconcileSoon.Swap(false) {
			reconciled = time.Time{}
		}
		if t.presence.unlisted.Load() || time.Since(reconciled) >= reconcileInterval {
			err := t.reconcile(ctx)
			if t.read(ctx, err); err == nil {
				reconciled = time.Now()
			}
		}
		withNotes := time.Since(noted) >= t.pollInterval()
		if withNotes {
			noted = time.Now()
			t.explainMissing(ctx, self)
		}
		err := t.recordProgress(ctx, self, withNotes)
		// The record stays a while, so that short backlogs do not each make one.
		if t.holdsKeys() {
			busy = time.Now()
		} else if time.Since(busy) >= t.pollInterval() {
			err = t.leaveIfIdle(ctx)
		}
		if err != nil {
			t.wrote(ctx, err)
		}
		t.keeping.Unlock()
	}
}

// pendingNote is progress in a segment that its note does not show yet.
type pendingNote struct {
	segment  *segment
	key      bucket.Segment
	progress []byte
	finished int64
}

// recordProgress deletes the keys of finished segments and, withNotes, notes the
// progress in the rest under holder. A zero holder gives up the claims.
func (t *tier) recordProgress(ctx context.Context, holder bucket.NodeID, withNotes bool) (err error) {
	for _, l := range t.spool.roster().lanes {
		spent, keys, notes := l.progressInBucket(holder, withNotes)
		if len(spent)+len(notes) == 0 {
			continue
		}
		// That progress may include events that are now dead letters on this disk.
		if l.kind == queueLane && !t.copyNow(ctx, t.spool.lane(l.destination, deadLane)) {
			continue
		}
		err = errors.Join(err, t.writeNotes(ctx, l, holder, notes), t.deleteSpent(ctx, l, spent, keys))
	}
	return err
}

func (l *Lane) progressInBucket(holder bucket.NodeID, withNotes bool) (spent []*segment, keys []bucket.Segment, notes []pendingNote) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.spent {
		if !s.copy.uploading {
			spent, keys = append(spent, s), append(keys, l.inBucket(s))
		}
	}
	if !withNotes {
		return spent, keys, nil
	}
	for _, s := range l.segments {
		released := s.copy.adopted && holder == bucket.NodeID{}
		if s.copy.confirmed && !s.copy.missing && (released || s.copy.noted != s.finished.count) {
			notes = append(notes, pendingNote{s, l.inBucket(s), encodeCheckpoint([]*segment{s}), s.finished.count})
		}
	}
	return spent, keys, notes
}

// copyNow uploads what l holds at this instant, and reports whether that worked.
func (t *tier) copyNow(ctx context.Context, l *Lane) bool {
	ctx, cancel := context.WithTimeout(ctx, deadLetterWait)
	defer cancel()
	l.mu.Lock()
	waiting := slices.Clone(l.segments)
	l.mu.Unlock()
	for {
		l.mu.Lock()
		waiting = slices.DeleteFunc(waiting, func(s *segment) bool { return !s.isOnlyLocal() })
		for _, s := range waiting {
			s.copy.urgent = true
		}
		l.mu.Unlock()
		if len(waiting) == 0 {
			return true
		}
		if t.wakeUploader.Send(); !wait.For(ctx, 10*time.Millisecond) {
			return false
		}
	}
}

func (t *tier) writeNotes(ctx context.Context, l *Lane, holder bucket.NodeID, notes []pendingNote) error {
	var writing errgroup.Group
	writing.SetLimit(maxUploads)
	for _, note := range notes {
		writing.Go(func() error {
			err := t.group.WriteNote(ctx, note.key, bucket.Note{Holder: holder, Progress: note.progress})
			if err == nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				note.segment.copy.noted = note.finished
			}
			return err
		})
	}
	return writing.Wait()
}

func (t *tier) deleteSpent(ctx context.Context, l *Lane, spent []*segment, keys []bucket.Segment) error {
	if len(spent) == 0 {
		return nil
	}
	// A stub that came back after a power cut would raise a false alarm.
	_ = t.spool.FS.SyncDir(l.dir)
	if err := t.group.Delete(ctx, keys); err != nil {
		return err
	}
	deleted := map[*segment]bool{}
	for _, s := range spent {
		deleted[s] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spent = slices.DeleteFunc(l.spent, func(s *segment) bool { return deleted[s] })
	l.progressed = true
	return nil
}
