package spool

import (
	"slices"
	"time"
)

const maxWaitingSegments = 8 * maxUploads

// isOnlyLocal reports whether losing the disk would lose events of s.
func (s *segment) isOnlyLocal() bool {
	return s.local && !s.copy.confirmed && !s.gone && s.unfinished() > 0
}

// wanted is the room that a writer was just refused.
func (l *Lane) wanted() int64 {
	if time.Since(l.refusedAt) > 2*roomPoll {
		return 0
	}
	return l.refusedBytes
}

// demand is the room that the lane needs for what it holds and for its writers.
func (l *Lane) demand() int64 { return l.stats.DiskBytes + l.reserved + l.wanted() }

// isPressed reports whether copying should start, whatever the events' age, so
// that there is something to free before the lane is full.
func (l *Lane) isPressed() bool { return l.demand() > l.rules().maxSize/2 }

// isOutOfRoom reports whether a writer waits for room that nothing under way will make.
func (l *Lane) isOutOfRoom() bool {
	return l.demand() > l.rules().maxSize &&
		!slices.ContainsFunc(l.segments, func(s *segment) bool { return s.local && (s.copy.uploading || s.copy.confirmed) })
}

// copiedBytes is the size of this node's copies, those under way included.
func (l *Lane) copiedBytes() (bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if s.copy.uploading || s.copy.confirmed && !s.copy.adopted {
			bytes += s.size
		}
	}
	for _, sh := range l.shelves {
		bytes += sh.bytes
	}
	return bytes
}

// dueForUpload returns the oldest few segments to copy now. If the segment being
// written is due, it has that sealed.
func (l *Lane) dueForUpload(after time.Duration, lowDisk bool) (due []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, pressed := time.Now(), lowDisk || l.isPressed()
	l.exposedSince = now
	l.uncopied = slices.DeleteFunc(l.uncopied, func(s *segment) bool { return s.gone || s.copy.confirmed })
	for _, s := range l.uncopied {
		if !s.isOnlyLocal() {
			continue
		}
		since := s.waitingSince()
		if since.Before(l.exposedSince) {
			l.exposedSince = since
		}
		switch old := s.copy.urgent || now.Sub(since) >= after; {
		case !s.sealed:
			// Small segments would only pile up behind those that the bucket is not taking.
			if old && len(l.uncopied) <= maxWaitingSegments || l.wanted() > l.rules().maxSize/2 || lowDisk && l.wanted() > 0 {
				l.sealWanted = s
				l.wakeWriter.Send()
			}
		case (old || pressed) && !s.copy.uploading && now.After(s.copy.retryAt) && len(due) < maxUploads:
			due = append(due, s)
		}
	}
	if len(due) == 0 {
		l.bucketFull = false
	}
	return due
}

// freeCopied removes the files of copied segments until a quarter of the lane is
// free. The newest go first, since the oldest are read next.
func (l *Lane) freeCopied(lowDisk bool) {
	l.mu.Lock()
	var freeing []*segment
	excess := l.demand() - l.rules().maxSize/4*3
	for _, s := range slices.Backward(l.segments) {
		if excess <= 0 && !lowDisk {
			break
		}
		if s.local && s.copy.confirmed {
			freeing, excess = append(freeing, s), excess-s.size
		}
	}
	l.mu.Unlock()
	for _, s := range freeing {
		l.removeFile(s, true)
	}
	if len(freeing) > 0 {
		l.spool.lookAtFreeSpace()
	}
}

// hasCopiedFiles reports whether there is room to be had with no upload.
func (l *Lane) hasCopiedFiles() bool {
	return slices.ContainsFunc(l.segments, func(s *segment) bool { return s.local && s.copy.confirmed })
}

// canUpload reports whether the bucket takes more. The lane's mutex must be held.
func (l *Lane) canUpload() bool {
	return l.spool.tier != nil && !l.bucketFull && !l.spool.tier.isAway()
}
