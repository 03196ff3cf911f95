package spool

import (
	"sort"
	"time"
)

const (
	// Arrivals are timed as finely as the uploader looks at them, and in a backlog
	// to this part of its age, so that a long outage keeps few.
	finestArrival = 10 * time.Millisecond
	arrivalParts  = 64
)

// arrival says when the events of a segment from an index on were synced.
type arrival struct {
	index int64
	at    time.Time
}

func (l *Lane) noteArrival(s *segment) {
	resolution := finestArrival
	if oldest := l.oldest(); !oldest.IsZero() {
		resolution = max(resolution, time.Since(oldest)/arrivalParts)
	} else {
		s.arrivals = s.arrivals[:0]
	}
	if n := len(s.arrivals); n == 0 || time.Since(s.arrivals[n-1].at) >= resolution {
		s.arrivals = append(s.arrivals, arrival{s.events, time.Now()})
	}
}

// waitingSince is when s's oldest unfinished event arrived: zero if before this run.
func (s *segment) waitingSince() time.Time {
	oldest, _ := s.finished.firstGap(span{0, s.events})
	i := sort.Search(len(s.arrivals), func(i int) bool { return s.arrivals[i].index > oldest.from })
	if i == 0 {
		return time.Time{}
	}
	s.arrivals = s.arrivals[i-1:]
	return s.arrivals[0].at
}

// oldest is when the oldest unfinished event entered the lane, or zero if there is
// none. One from an earlier run or another node counts from its segment's making.
func (l *Lane) oldest() (at time.Time) {
	if len(l.shelves) > 0 {
		at = time.UnixMilli(l.shelves[0].first)
	}
	for _, s := range l.segments {
		if s.unfinished() == 0 {
			continue
		}
		since := s.waitingSince()
		if since.IsZero() {
			since = time.UnixMilli(s.seq)
		}
		if at.IsZero() || since.Before(at) {
			return since
		}
		break
	}
	return at
}
