package gateway

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// Whoever sends more than one in this many events is sure to be noticed.
	watchedSenders = 32
	topSenders     = 10
	senderPeriod   = 30 * time.Second
)

// Sender is one address that a source hears from.
type Sender struct {
	Address netip.Addr `json:"address"`
	// EventsPerSecond is over the last 30 to 60 s. Among very many senders it is a lower bound.
	EventsPerSecond float64 `json:"events_per_second"`
}

// Senders finds a source's busiest senders in fixed memory, by the Space-Saving
// algorithm. The zero value is ready.
type Senders struct {
	mu            sync.Mutex
	current, last senderCounts
}

type senderCounts struct {
	since  time.Time
	counts [watchedSenders]senderCount
}

type senderCount struct {
	address netip.Addr
	// rank includes the events of the senders that had this place before.
	rank, events int64
}

func (s *Senders) add(address netip.Addr, events int, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn(now)
	place := &s.current.counts[0]
	for i := range s.current.counts {
		if c := &s.current.counts[i]; c.address == address {
			place = c
			break
		} else if c.rank < place.rank {
			place = c
		}
	}
	if place.address != address {
		place.address, place.events = address, 0
	}
	place.rank += int64(events)
	place.events += int64(events)
}

func (s *Senders) turn(now time.Time) {
	switch age := now.Sub(s.current.since); {
	case age >= 2*senderPeriod:
		s.current, s.last = senderCounts{since: now}, senderCounts{since: now}
	case age >= senderPeriod:
		s.current, s.last = senderCounts{since: now}, s.current
	}
}

// Top returns the busiest first.
func (s *Senders) Top() []Sender {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn(time.Now())
	seconds := max(time.Since(s.last.since).Seconds(), 1)
	top := []Sender{}
	for _, c := range slices.Concat(s.current.counts[:], s.last.counts[:]) {
		if i := slices.IndexFunc(top, func(other Sender) bool { return other.Address == c.address }); i >= 0 {
			top[i].EventsPerSecond += float64(c.events) / seconds
		} else if c.address.IsValid() {
			top = append(top, Sender{c.address, float64(c.events) / seconds})
		}
	}
	slices.SortFunc(top, func(a, b Sender) int {
		return cmp.Or(cmp.Compare(b.EventsPerSecond, a.EventsPerSecond), a.Address.Compare(b.Address))
	})
	return top[:min(len(top), topSenders)]
}
