package spool

import "spillway/internal/frame"

// Ref names the events of a frame that was read.
type Ref struct {
	segment *segment
	events  span
	record  position
	loan    int
}

// part is e's events from index from up to, but not including, to.
func (e Ref) part(from, to int) span {
	return span{e.events.from + int64(from), e.events.from + int64(to)}
}

// Slice names e's events from index from up to, but not including, to.
func (e Ref) Slice(from, to int) Ref { return Ref{e.segment, e.part(from, to), e.record, e.loan} }

// lend fails if somebody has taken or finished any of the events since they were looked at.
func (l *Lane) lend(s *segment, rec record, events span, f frame.Frame) (Entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if gap, _ := s.taken.firstGap(events); s.gone || gap != events {
		return Entry{}, false
	}
	s.taken.add(events)
	s.copy.missing = false
	return Entry{Frame: f, Ref: Ref{s, events, position{rec.offset, rec.events.from}, l.loan}, Live: l.isLive(s, rec.offset)}, true
}

// Finish records the outcome of e's events from index from up to, but not
// including, to. The lane may then delete them. Whoever is first decides.
func (l *Lane) Finish(e Ref, from, to int, outcome Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.loan == l.loan {
		l.finish(e.segment, e.part(from, to), outcome)
	}
}

// Return has the reader yield lent events again, unless they have left the lane.
func (l *Lane) Return(e Ref, from, to int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := e.segment
	if e.loan != l.loan {
		return
	}
	if s.gone {
		l.finish(s, e.part(from, to), Dropped)
		return
	}
	for _, unfinished := range s.finished.gaps(e.part(from, to)) {
		s.taken.remove(unfinished)
		if s.returned == nil || e.record.index < s.returned.index {
			s.returned = &position{e.record.offset, e.record.index}
		}
	}
	l.wakeReader.Send()
}

// Rewind takes back all that is lent, for a new reader. The last one, and its tail,
// must be closed. Whatever is reported of their entries later is ignored.
func (l *Lane) Rewind() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loan++
	l.stats.Dropped, l.evictedLent = l.stats.Dropped+l.evictedLent, 0
	for _, s := range l.segments {
		s.taken, s.returned, s.pass = s.finished.clone(), nil, pass{fromBucket: s.pass.fromBucket}
	}
}

// Withdrawn reports whether e's events have left the lane since they were read,
// by drop_oldest or an operator's hand. Whoever holds them should return them.
func (l *Lane) Withdrawn(e Ref) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, unfinished := e.segment.finished.firstGap(e.events)
	return e.segment.gone || !unfinished
}

// remove finishes events whether or not the reader has them. The lane's mutex must be held.
func (l *Lane) remove(s *segment, events span, outcome Outcome) {
	if !s.gone {
		s.taken.add(events)
		l.finish(s, events, outcome)
	}
}
