package spool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"spillway/internal/wait"
	"spillway/spool/bucket"
)

// maxUndeleted is how far a sweep may run ahead of the deletion of keys.
const maxUndeleted = 16 * shelfSize

// Stock is a destination's queue, or its dead letters, as far as an operator can
// reach them from this node: its lane, and what gone nodes have left in the bucket.
type Stock struct {
	spool       *Spool
	destination string
	kind        laneKind
}

// Queue returns a stock, whether or not there is such a destination.
func (s *Spool) Queue(destination string) Stock { return Stock{s, destination, queueLane} }

// DeadLetters returns a stock, whether or not there is such a destination.
func (s *Spool) DeadLetters(destination string) Stock { return Stock{s, destination, deadLane} }

func (st Stock) String() string {
	if st.kind == deadLane {
		return "the dead letters of " + st.destination
	}
	return "the queue of " + st.destination
}

// HasLanes reports whether the config or this disk knows of a destination.
func (s *Spool) HasLanes(destination string) bool { return s.lane(destination, queueLane) != nil }

// Names returns the destinations that have a stock. With an error, those that only the bucket knows may be absent.
func (s *Spool) Names(ctx context.Context) ([]string, error) {
	names := map[string]bool{}
	for _, l := range s.roster().lanes {
		names[l.destination] = true
	}
	err := s.tier.leftovers(ctx, bucket.Place{}, func(listed bucket.Listed) bool {
		names[listed.Destination] = true
		return true
	})
	return slices.Sorted(maps.Keys(names)), err
}

// parcel is a segment in a sweep.
type parcel struct {
	segment *segment
	// size and events are the segment's when the sweep began.
	size, events int64
	// left is set for one that a gone node has left, which belongs to no lane.
	left *bucket.Listed

	// Set by the time that ready is closed.
	ready   chan struct{}
	content readerAtCloser
	err     error
	claimed bool

	chosen  spans
	doubted span // damaged events that are being read again, from the bucket
}

// cursor is the one way by which a sweep reaches a lane's segments: oldest first,
// as of its making, and a shelf's worth at a time. It counts itself among the
// visitors of each that it returns.
type cursor struct {
	*Lane
	// opensShelves puts their segments back in the lane, where they can be finished.
	opensShelves bool
	after        int64 // the last seq returned
	// Of this node's own, newest is the last seq to come. Open is the one being written.
	newest int64
	open   parcel
	before int64 // no seq from here on comes
}

func (l *Lane) newCursor(opensShelves bool, before int64) (c *cursor, events int64) {
	c = &cursor{Lane: l, opensShelves: opensShelves, after: -1, before: before}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if events += s.unfinished(); !s.copy.adopted {
			c.newest = s.seq
		}
		if !s.sealed {
			c.open = parcel{segment: s, size: s.size, events: s.events}
		}
	}
	for _, sh := range l.shelves {
		events, c.newest = events+sh.events, max(c.newest, sh.last)
	}
	return c, events
}

// next returns nothing at the end. It tells found of a shelf that it cannot read.
func (c *cursor) next(ctx context.Context, found func(Finding)) []*parcel {
	for ctx.Err() == nil {
		c.mu.Lock()
		sh, page := c.nextShelf(), []*parcel(nil)
		if sh == nil {
			page = c.page(c.before-1, nil)
		} else {
			page = c.page(sh.first-1, nil)
		}
		c.mu.Unlock()
		if len(page) == 0 && sh != nil {
			page = c.pageOf(ctx, sh, found)
		}
		if len(page) > 0 || sh == nil {
			return page
		}
	}
	return nil
}

// nextShelf needs the lane's mutex.
func (c *cursor) nextShelf() *shelf {
	if i := c.shelfAfter(c.after + 1); i < len(c.shelves) && c.shelves[i].first <= min(c.newest, c.before-1) {
		return c.shelves[i]
	}
	return nil
}

// page returns the lane's next segments up to that seq, among those of a shelf
// that stays closed. It needs the lane's mutex.
func (c *cursor) page(upTo int64, shelved []*segment) (page []*parcel) {
	segments := c.segments
	if shelved != nil {
		segments = slices.Concat(segments, shelved)
		slices.SortStableFunc(segments, func(a, b *segment) int { return cmp.Compare(a.seq, b.seq) })
	}
	from := c.after
	for _, s := range segments {
		if s.seq > min(upTo, c.before-1) || len(page) >= shelfSize && s.seq != c.after {
			break
		}
		if s.seq <= from || s.seq > c.newest && !s.copy.adopted {
			continue
		}
		p := parcel{segment: s, size: s.size, events: s.events}
		if s == c.open.segment {
			p = c.open
		}
		s.visitors++
		page, c.after = append(page, &p), s.seq
	}
	return page
}

func (c *cursor) pageOf(ctx context.Context, sh *shelf, found func(Finding)) []*parcel {
	if t := c.spool.tier; t != nil {
		c.awaitDeletions(ctx)
		if !wait.Until(ctx, time.Millisecond, t.keeping.TryLock) {
			return nil
		}
		defer t.keeping.Unlock()
	}
	c.mu.Lock()
	stands := c.nextShelf() == sh
	c.mu.Unlock()
	if !stands {
		return nil
	}
	shelved, err := c.readShelf(sh)
	if err == nil && len(shelved) == 0 {
		err = errChecksum
	}
	if err == nil && c.opensShelves {
		shelved = nil
		err = c.unshelve(sh)
	}
	if err != nil {
		found(Finding{Where: c.path(sh.name()), Events: sh.events, Problem: "this list of keys cannot be read: " + err.Error()})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	page := c.page(sh.last, shelved)
	if len(page) == 0 {
		c.after = sh.last
	}
	return page
}

// awaitDeletions keeps a quick sweep from filling memory with keys to delete, unless the bucket is stuck.
func (c *cursor) awaitDeletions(ctx context.Context) {
	for deadline := time.Now().Add(failingAfter); !c.spool.tier.isAway() && time.Now().Before(deadline); {
		c.mu.Lock()
		undeleted := len(c.doomed) + len(c.spent)
		c.mu.Unlock()
		if undeleted <= maxUndeleted || !wait.For(ctx, handOverPoll) {
			return
		}
	}
}

// leave ends a sweep's visit.
func (l *Lane) leave(parcels ...*parcel) {
	for _, p := range parcels {
		if p.left == nil {
			l.mu.Lock()
			p.segment.visitors--
			l.mu.Unlock()
		}
	}
}
