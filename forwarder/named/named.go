// Package named decides who is at fault when a destination refuses an index, or the
// like, that events have named for themselves.
//
// It may be the sender's typo, or the destination's setup: a token that has lost an
// index, or one indexer that lacks it. Held events soon fill the forwarder's window
// and stop all others, so neither may be held for ever. The evidence decides for how long.
package named

import (
	"hash/maphash"
	"iter"
	"sync"
	"time"
)

const (
	// typoGrace lets the other endpoints be tried.
	typoGrace = 5 * time.Second
	maxNames  = 4096
)

// Record is what one destination has accepted and refused since it was opened.
type Record struct {
	grace time.Duration
	seed  maphash.Seed

	mu           sync.Mutex
	accepted     map[uint64]bool
	refusedSince map[uint64]time.Time
}

// NewRecord takes the longest that events are held for a name.
func NewRecord(grace time.Duration) *Record {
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
