package spool

import (
	"context"
	"slices"
	"sync"

	"spillway/spool/bucket"
)

// reconcile compares the keys under this node's id with the lanes.
func (t *tier) reconcile(ctx context.Context) error {
	self, present := t.presence.id()
	if !present {
		return nil
	}
	// Only what was confirmed before the listing began must be in it.
	expected := map[*segment]*Lane{}
	for _, l := range t.spool.roster().lanes {
		l.mu.Lock()
		for _, s := range l.segments {
			if s.copy.confirmed && s.copy.owner == self {
				expected[s] = l
			}
		}
		l.mu.Unlock()
	}
	known := t.keysOf(self)
	strays := map[string]Backlog{}
	listing := t.group.Segments(self, bucket.Place{})
	for listed := range listing.All(ctx) {
		l, s := t.spool.lane(listed.Destination, laneKind(listed.Lane)), known.find(listed.Segment)
		if s == nil && l != nil {
			s = l.withKey(listed.Segment) // it may have been uploaded since the listing began
		}
		if l == nil {
			addBacklog(strays, listed, 1)
		} else if last, shelved := l.shelvedUpTo(listed.Seq); shelved {
			// They have no file to upload again, and are missed when their turn comes.
			listing.SkipTo(last + 1)
		} else if s == nil {
			if err := t.takeBack(ctx, l, listed); err != nil {
				return err
			}
		} else if l.foundInBucket(s, listed.Size) {
			delete(expected, s)
		}
	}
	if listing.Err != nil {
		return listing.Err
	}
	for s, l := range expected {
		l.notInBucket(s)
	}
	t.mu.Lock()
	t.strays = strays
	t.mu.Unlock()
	t.presence.unlisted.Store(false)
	t.wakeUploader.Send()
	return nil
}

// takeBack adds to l a key of ours that it has no record of.
func (t *tier) takeBack(ctx context.Context, l *Lane, listed bucket.Listed) (err error) {
	var note bucket.Note
	if listed.NoteETag != "" {
		if note, err = t.group.ReadNote(ctx, listed.Segment); err != nil {
			return err
		}
	}
	l.takeFromBucket(listed, note, false)
	l.shelveSurplus()
	return nil
}

// foundInBucket reports whether an object of that size is a whole copy of s.
func (l *Lane) foundInBucket(s *segment, size int64) bool {
	l.mu.Lock()
	whole, fileIsCut := size >= s.size, size > s.size
	if whole {
		s.copy.confirmed, s.copy.missing = true, false
		l.releaseSafeCommits()
	}
	l.mu.Unlock()
	if fileIsCut && l.removeFile(s, false) {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.size = size
	}
	return whole
}

// notInBucket has s uploaded again or, if there is nothing to upload, reports it as missing.
func (l *Lane) notInBucket(s *segment) (missing bool) {
	// The name's mutex keeps the file from being freed between the two.
	s.nameMu.Lock()
	defer s.nameMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.copy.missing = !s.local; s.local && s.copy.confirmed {
		s.copy.confirmed, s.copy.noted = false, 0
		if !slices.Contains(l.uncopied, s) {
			l.uncopied = append(l.uncopied, s)
		}
	}
	return s.copy.missing
}

// explainMissing lets go of segments that another node has finished, and raises
// the alarm for those that are missing for no known reason.
func (t *tier) explainMissing(ctx context.Context, self bucket.NodeID) {
	adoptedUpTo := sync.OnceValues(func() (int64, error) { return t.group.AdoptedUpTo(ctx, self) })
	for _, l := range t.spool.roster().lanes {
		for key, s := range l.missing() {
			var explained bool
			var err error
			if key.Owner == self {
				var newest int64
				newest, err = adoptedUpTo()
				explained = key.Seq <= newest
			} else {
				explained, err = t.lostClaim(ctx, l, key, self)
			}
			if err != nil {
				t.read(ctx, err)
				return
			}
			if explained {
				l.leaveToOthers(s)
				continue
			}
			l.mu.Lock()
			s.copy.alarming = true
			l.mu.Unlock()
			t.logMissing.Do(func() { l.log.Error(missingAlarm, "events", l.Stats().Missing, "key", key.Key()) })
		}
	}
}

// lostClaim reports whether another node may have finished an adopted segment
// that is gone. One that did has deleted its note too, but so might an expiry rule.
func (t *tier) lostClaim(ctx context.Context, l *Lane, key bucket.Segment, self bucket.NodeID) (bool, error) {
	note, err := t.group.ReadNote(ctx, key)
	if err == nil && note.Holder == (bucket.NodeID{}) {
		t.logMissing.Do(func() {
			l.log.Warn("an adopted segment has left the bucket: another node has delivered it, or an expiry rule has deleted it", "key", key.Key(), "events", key.Events)
		})
	}
	return note.Holder != self, err
}

// leaveToOthers lets go of what the reader has not had of s. Its key is not ours
// to delete any more, should it turn out to exist.
func (l *Lane) leaveToOthers(s *segment) {
	l.mu.Lock()
	s.copy.abandoned = true
	l.mu.Unlock()
	l.finishUntaken(s, span{0, s.events}, HandedOver)
}

const missingAlarm = "backlog is missing from the bucket and no node has adopted it; " +
	"check for an expiry rule, or a changed bucket.url or bucket.group"

// hasManyToExplain reports whether missing keys, which cannot be shelved yet, are piling up.
func (l *Lane) hasManyToExplain() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	unexplained := 0
	for _, s := range l.segments {
		if s.copy.missing && !s.copy.alarming {
			unexplained++
		}
	}
	return unexplained >= shelfSize
}

func (l *Lane) missing() map[bucket.Segment]*segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	missing := map[bucket.Segment]*segment{}
	for _, s := range l.segments {
		if s.copy.missing {
			missing[l.inBucket(s)] = s
		}
	}
	return missing
}
