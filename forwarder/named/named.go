// Package named decides who is at fault when a destination refuses an index, or the
// like, that events have named for themselves.
//
// It may be the sender's typo, or the destination's setup: a token that has lost an
// index, or one indexer that lacks it. A failure of the destination holds events for
// ever, but held events soon fill the forwarder's window and stop all others. So a name
// is condemned if it has never worked while others have, or if the operator set a limit.
package named

import (
	"hash/maphash"
	"iter"
	"math"
	"sync"
	"time"

	"spillway/internal/config"
	"spillway/internal/event"
)

const (
	// typoGrace lets the other endpoints be tried.
	typoGrace               = 5 * time.Second
	forEver   time.Duration = math.MaxInt64
	maxNames                = 4096
)

// Record is what one destination has accepted and refused since it was opened.
type Record struct {
	grace time.Duration
	seed  maphash.Seed

	mu           sync.Mutex
	accepted     map[uint64]bool
	refusedSince map[uint64]time.Time
}

// Index returns the index that an event goes to in system, by the setting
// use_event_index, or nil for the destination's own.
func Index(m *event.Meta, use string, system []byte) []byte {
	switch use {
	case "true":
		return m.Index
	case "auto":
		return m.IndexFor(system)
	}
	return nil
}

// NewRecord takes the longest that events are held for a name, or nil for no limit.
func NewRecord(limit *config.Duration) *Record {
	grace := forEver
	if limit != nil {
		grace = limit.Std()
	}
	return &Record{grace: grace, seed: maphash.MakeSeed(), accepted: map[uint64]bool{}, refusedSince: map[uint64]time.Time{}}
}

// Accepted notes the names of events that an endpoint has taken.
func (r *Record) Accepted(names iter.Seq[[]byte]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range names {
		key := maphash.Bytes(r.seed, name)
		if len(r.accepted) >= maxNames && !r.accepted[key] {
			clear(r.accepted)
		}
		r.accepted[key] = true
		delete(r.refusedSince, key)
	}
}

// Condemns notes a refusal of name, and reports whether its events have been held
// long enough. That is the whole grace if the name has worked before, or if nothing
// has worked yet, and a moment if it looks like a typo.
func (r *Record) Condemns(name []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	key, grace := maphash.Bytes(r.seed, name), r.grace
	if len(r.accepted) > 0 && !r.accepted[key] {
		grace = min(grace, typoGrace)
	}
	if grace == forEver {
		return false
	}
	since, known := r.refusedSince[key]
	if !known {
		if len(r.refusedSince) >= maxNames && !r.accepted[key] {
			return true // no setup has so many names
		}
		since = time.Now()
		r.refusedSince[key] = since
	}
	return time.Since(since) >= grace
}
