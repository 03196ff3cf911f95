package spool

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"sort"
	"time"

	"spillway/spool/bucket"
)

// Shelving bounds a lane's memory whatever the number of its keys. Only the keeper
// does it, with the tier's keeping held, so a listing never meets a segment on its
// way to or from a shelf.
//
// A shelf and a segment's own file may both stand for a moment, and never neither.
// Losing a shelf loses no event: a listing finds its keys again.
const (
	shelfSize = 256
	// frontSize is how many segments stay at hand for the reader.
	frontSize = 2 * shelfSize
)

// tendShelves puts away what is far from the front of the lane, and takes out what is near.
func (l *Lane) tendShelves() {
	for sh := l.dueShelf(); sh != nil; sh = l.dueShelf() {
		_ = l.unshelve(sh) // a shelf that fails is not due for a while
	}
	l.shelveSurplus()
}

func (l *Lane) shelveSurplus() {
	for l.shelve() {
	}
}

func (s *segment) isUnread() bool { return s.taken.count < s.events && !s.copy.missing }

// isShelvable needs the lane's mutex.
func (s *segment) isShelvable() bool {
	// A missing key stays at hand until it is known whether an adopter has had it.
	settled := s.copy.missing && s.copy.alarming || !s.copy.missing && s.copy.noted == s.finished.count
	return settled && s.copy.confirmed && s.hasKey() && !s.gone && !s.copy.abandoned && s.visitors == 0 && s.taken.count == s.finished.count
}

// shelfAfter returns the index of the first shelf that ends at or after seq.
func (l *Lane) shelfAfter(seq int64) int {
	return sort.Search(len(l.shelves), func(i int) bool { return l.shelves[i].last >= seq })
}

// surplus returns a run to shelve: neighbours with no other key of ours between
// them, so that a listing can skip the run's range.
func (l *Lane) surplus() (run []*segment) {
	// A large disk is not emptied to save a little memory.
	unread, missing := frontSize+l.rules().maxSize/maxSegmentSize, frontSize
	for _, s := range l.segments {
		switch {
		case s.copy.adopted:
			continue
		case s.copy.missing:
			missing--
		case s.isUnread():
			unread--
		}
		if len(run) > 0 && l.shelfAfter(run[0].seq) != l.shelfAfter(s.seq) {
			return run // it can grow no longer
		}
		fits := s.isShelvable() && (s.copy.missing && missing < 0 || !s.copy.missing && unread < 0)
		if !fits || len(run) > 0 && s.copy.missing != run[0].copy.missing {
			run = run[:0]
		}
		if fits {
			run = append(run, s)
		}
		if len(run) == shelfSize {
			return run
		}
	}
	return nil
}

// shelve reports whether it has put a run away.
func (l *Lane) shelve() bool {
	l.mu.Lock()
	run := l.surplus()
	if run == nil {
		l.mu.Unlock()
		return false
	}
	sh, content := shelfOf(run)
	l.mu.Unlock()
	err := l.spool.writeFile(l.path(sh.name()), bytes.NewReader(content))
	if err == nil {
		err = l.spool.FS.SyncDir(l.dir)
	}
	if err != nil || !l.replaceWithShelf(run, sh) {
		_ = l.spool.FS.Remove(l.path(sh.name())) // a start sees through one that stays
		return false
	}
	for _, s := range run {
		l.removeFile(s, false)
	}
	return true
}

// replaceWithShelf refuses a run that has changed while its shelf was written.
func (l *Lane) replaceWithShelf(run []*segment, sh *shelf) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now, _ := shelfOf(run); *now != *sh || slices.ContainsFunc(run, func(s *segment) bool { return !s.isShelvable() }) {
		return false
	}
	if sh.missing {
		sh.retryAt = time.Now().Add(missingDelay)
	}
	for _, s := range run {
		s.gone = true
	}
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool { return s.gone })
	l.shelves = slices.Insert(l.shelves, l.shelfAfter(sh.first), sh)
	return true
}

// dueShelf returns the shelf to read next, if the reader is running short.
func (l *Lane) dueShelf() (next *shelf) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Missing keys are looked for in turn, once there is nothing else to read.
	for _, sh := range l.shelves {
		if sh.owner == (bucket.NodeID{}) || time.Now().Before(sh.retryAt) {
			continue
		}
		if next == nil || next.missing && (!sh.missing || sh.retryAt.Before(next.retryAt)) {
			next = sh
		}
	}
	if next == nil {
		return nil
	}
	ahead := 0
	for _, s := range l.segments {
		if s.seq < next.first && s.isUnread() {
			ahead++
		}
	}
	if ahead > frontSize-shelfSize {
		return nil
	}
	return next
}

// readShelf returns no segments and no error for a shelf that is damaged or gone.
func (l *Lane) readShelf(sh *shelf) ([]*segment, error) {
	content, err := l.readFile(sh.name())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	run, err := sh.parse(content)
	if err != nil {
		l.log.Warn("a list of keys is damaged; they will be looked for in the bucket", "file", sh.name())
		run = nil
	}
	return run, nil
}

// unshelve puts a shelf's segments back in the lane.
func (l *Lane) unshelve(sh *shelf) error {
	run, err := l.openShelf(sh, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.wakeReader.Send()
	if err != nil {
		l.warnUnreadable(err)
		sh.retryAt = time.Now().Add(rereadDelay)
		return err
	}
	l.shelves = slices.DeleteFunc(l.shelves, func(other *shelf) bool { return other == sh })
	if len(run) == 0 {
		// They are taken over again as a listing finds them.
		l.stats.HandedOver += sh.events
		l.spool.tier.presence.unlisted.Store(true)
	}
	for _, s := range run {
		l.insert(s)
		l.progressed = l.progressed || s.finished.count > 0
	}
	return nil
}

// openShelf replaces a shelf's file with stubs, but for segments that are already there.
func (l *Lane) openShelf(sh *shelf, there []*segment) ([]*segment, error) {
	run, err := l.readShelf(sh)
	if err != nil {
		return nil, err
	}
	run = slices.DeleteFunc(run, func(s *segment) bool {
		return slices.ContainsFunc(there, func(other *segment) bool { return other.id == s.id })
	})
	for _, s := range run {
		s.name = l.makeStub(s)
	}
	_ = l.spool.FS.SyncDir(l.dir) // a stub only serves to raise an alarm
	if err := l.spool.FS.Remove(l.path(sh.name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return run, nil
}

// recoverShelves returns segments, with those of any shelf that a crash caught half made or half opened.
func (l *Lane) recoverShelves(shelves []*shelf, segments []*segment) ([]*segment, error) {
	for _, sh := range shelves {
		if t := l.spool.tier; t != nil {
			sh.owner, _ = t.presence.id()
		}
		sh.missing = sh.owner == bucket.NodeID{}
		if slices.ContainsFunc(segments, func(s *segment) bool { return sh.covers(s.seq) }) {
			run, err := l.openShelf(sh, segments)
			if err != nil {
				return nil, err
			}
			segments = append(segments, run...)
			continue
		}
		l.shelves = append(l.shelves, sh)
		l.stats.TakenOver += sh.events
	}
	return segments, nil
}

// shelvedUpTo returns the end of the stretch of shelves that covers seq, if any does.
func (l *Lane) shelvedUpTo(seq int64) (last int64, shelved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.shelfAfter(seq)
	if i == len(l.shelves) || !l.shelves[i].covers(seq) || l.shelves[i].owner == (bucket.NodeID{}) {
		return 0, false
	}
	j := slices.IndexFunc(l.segments, func(s *segment) bool { return s.seq > seq && !s.copy.adopted })
	if j < 0 {
		return l.shelves[len(l.shelves)-1].last, true
	}
	return l.shelves[max(i, l.shelfAfter(l.segments[j].seq)-1)].last, true
}

// isBehindShelf reports whether a shelf that is about to be opened comes before s.
func (l *Lane) isBehindShelf(s *segment) bool {
	for _, sh := range l.shelves[:l.shelfAfter(s.seq)] {
		if !sh.missing && (sh.retryAt.IsZero() || l.rules().order == Strict) {
			return true
		}
	}
	return false
}

// holds reports whether the lane still has a segment that was read from a shelf's file.
func (l *Lane) holds(s *segment) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.shelfAfter(s.seq)
	return i < len(l.shelves) && l.shelves[i].covers(s.seq) || slices.ContainsFunc(l.segments, func(other *segment) bool { return other.id == s.id })
}

// hasShelvedKeys needs the lane's mutex.
func (l *Lane) hasShelvedKeys() bool {
	return slices.ContainsFunc(l.shelves, func(sh *shelf) bool { return sh.owner != bucket.NodeID{} })
}
