package fluentsource

import (
	"errors"
	"hash/maphash"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// maxRefused bounds how many refused chunks a source remembers.
const maxRefused = 4096

var errMistaken = errors.New("a chunk began like one that was refused, so it has to be sent again")

// refused remembers the chunks that broke off after some of their events were kept.
// Such a chunk is never acknowledged, so it comes again and again, and its start
// must not be kept each time.
//
// A chunk's id comes last, so it is known by its start, which another could share.
// But the same bytes always break off. One that ends well after events were passed
// over is therefore another: it is not acknowledged, and is kept when it comes again.
type refused struct {
	count atomic.Int64
	mu    sync.Mutex
	kept  map[chunkStart]int // events
}

type chunkStart struct {
	peer        netip.Addr
	size        int // bytes if it is packed, or else entries
	at          int64
	tag, record uint64
}

var seed = maphash.MakeSeed()

func (r *refused) keptOf(start chunkStart) int {
	if r.count.Load() == 0 {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.kept[start]
}

// set forgets the chunk if kept is 0.
func (r *refused) set(start chunkStart, kept int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.kept, start)
	if kept > 0 {
		for other := range r.kept {
			if len(r.kept) < maxRefused {
				break
			}
			delete(r.kept, other)
		}
		r.kept[start] = kept
	}
	r.count.Store(int64(len(r.kept)))
}

// chunk is how far the current message has come.
type chunk struct {
	start        chunkStart
	events, kept int // kept is by its earlier attempts
}

// isKept is asked of each record in turn, while that is in Scratch.
func (s *session) isKept(at time.Time) bool {
	if s.skipsAcks {
		return false
	}
	c := &s.chunk
	if c.events++; c.events == 1 {
		c.start.peer, c.start.at = s.Peer, at.UnixNano()
		c.start.tag, c.start.record = maphash.Bytes(seed, s.tag), maphash.Bytes(seed, s.Scratch)
		c.kept = s.refused.keptOf(c.start)
	}
	return c.events <= c.kept
}

// rememberChunk follows an error. It does nothing if that was the connection's or the node's.
func (s *session) rememberChunk() {
	if c := &s.chunk; c.events > c.kept && s.IsOpen() && s.Flush() == nil {
		s.refused.set(c.start, c.events)
	}
}

// endChunk follows a message that was read to its end.
func (s *session) endChunk() error {
	c := s.chunk
	if s.chunk = (chunk{}); c.kept > 0 {
		s.refused.set(c.start, 0)
		return errMistaken
	}
	return nil
}
