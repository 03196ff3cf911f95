package spool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"spillway/internal/event"
	"spillway/internal/wait"
	"spillway/spool/bucket"
)

const (
	// A lane claims only what it is about to read, which leaves the rest to others.
	maxClaimedBytes    = 3 * maxSegmentSize / 2
	maxClaimedSegments = 32
	maxClaimRounds     = 32

	// idleRelist is for a node that has left nothing that this one delivers.
	idleRelist  = time.Minute
	keysPerPage = 1000
	// maxNotesRead bounds what it costs to leave finished events out of an owner's count.
	maxNotesRead = 256
)

// adopter takes over the backlogs of nodes that are gone.
type adopter struct {
	*tier
	owners map[bucket.NodeID]*owner
}

func (a *adopter) run(ctx context.Context) {
	for lookAt := time.Now(); ctx.Err() == nil; wait.Or(ctx, time.Until(lookAt), a.wakeAdopter) {
		began := time.Now()
		looks := !began.Before(lookAt)
		var err error
		if looks {
			lookAt = began.Add(a.pollInterval())
			err = a.look(ctx)
			a.read(ctx, err)
		}
		for name, lanes := range a.spool.roster().destinations {
			if err := a.claimFor(ctx, name, lanes.Queue); err != nil {
				a.wrote(ctx, err)
			}
		}
		waiting := a.waiting()
		a.mu.Lock()
		if a.others.Waiting = waiting; looks && err == nil {
			a.others.ListedAt = began
		}
		a.mu.Unlock()
	}
}

func (a *adopter) look(ctx context.Context) error {
	nodes, err := a.group.Look(ctx)
	if err != nil {
		return err
	}
	self, _ := a.presence.id()
	owners, relist := map[bucket.NodeID]*owner{}, a.relist.Swap(false)
	for _, id := range nodes {
		gone := a.group.IsGone(id)
		if id == self || !gone && !a.CountLiveNodes {
			continue
		}
		o := a.owners[id]
		if o == nil || o.gone != gone {
			o = &owner{gone: gone}
		}
		if owners[id] = o; relist || time.Now().After(o.relistAt) {
			err = errors.Join(err, a.list(ctx, id, o))
		}
	}
	a.owners = owners
	peers := a.group.Peers(slices.DeleteFunc(nodes, func(id bucket.NodeID) bool { return id == self }))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.others.Nodes = peers
	return err
}

// list counts all of an owner's keys, and keeps the oldest as candidates.
func (a *adopter) list(ctx context.Context, id bucket.NodeID, o *owner) error {
	ours, chosen := a.keysOf(id), newChoice(o)
	waiting, keys, wanted := map[string]Backlog{}, 0, false
	var withNotes []bucket.Listed
	listing := a.group.Segments(id, bucket.Place{})
	for listed := range listing.All(ctx) {
		_, delivered := a.spool.roster().destinations[listed.Destination]
		queued := listed.Lane == string(queueLane)
		keys, wanted = keys+1, wanted || queued && (delivered || a.CountLiveNodes)
		if o.newest = max(o.newest, listed.Seq); ours.find(listed.Segment) != nil {
			continue
		}
		if addBacklog(waiting, listed, 1); queued && delivered && o.gone {
			chosen.offer(listed)
		}
		if listed.NoteETag != "" && o.gone && len(withNotes) < maxNotesRead {
			withNotes = append(withNotes, listed)
		}
	}
	if listing.Err != nil {
		return listing.Err
	}
	if keys == 0 && o.gone {
		if err := a.group.Bury(ctx, id); err != nil {
			return err
		}
	}
	o.noted = a.readNotes(ctx, withNotes, o.noted)
	for _, listed := range withNotes {
		addBacklog(waiting, listed, -1)
		addBacklog(waiting, o.unfinished(listed), 1)
	}
	o.waiting, o.candidates, o.more, o.relistAt = waiting, chosen.candidates, chosen.more, time.Now().Add(idleRelist)
	if wanted {
		o.relistAt = time.Now().Add(a.pollInterval() * time.Duration(keys/keysPerPage))
	}
	if !o.gone {
		o.relistAt = time.Time{}
	} else if !o.announced {
		o.announced = true
		a.announceBacklog(id, o)
	}
	return nil
}

// readNotes reads those that have changed. One that it cannot read spares nothing until the next listing.
func (a *adopter) readNotes(ctx context.Context, segments []bucket.Listed, known map[event.ID]noted) map[event.ID]noted {
	notes := make([]noted, len(segments))
	var reading errgroup.Group
	reading.SetLimit(parcelsAhead)
	for i, listed := range segments {
		if notes[i] = known[listed.ID]; notes[i].etag == listed.NoteETag {
			continue
		}
		reading.Go(func() error {
			note, err := a.group.ReadNote(ctx, listed.Segment)
			if err == nil {
				s := segmentOf(listed)
				s.resume(finishedIn(note, s))
				notes[i] = noted{listed.NoteETag, s.finished.count}
			}
			return err
		})
	}
	_ = reading.Wait() // they only serve a count
	byID := make(map[event.ID]noted, len(segments))
	for i, listed := range segments {
		byID[listed.ID] = notes[i]
	}
	return byID
}

// refill lists only as far as it takes to have candidates for a destination again.
func (a *adopter) refill(ctx context.Context, id bucket.NodeID, o *owner, destination string) error {
	ours, chosen := a.keysOf(id), newChoice(o)
	listing := a.group.Segments(id, bucket.Place{Destination: destination, Lane: string(queueLane)})
	for listed := range listing.All(ctx) {
		if o.newest = max(o.newest, listed.Seq); ours.find(listed.Segment) == nil && !chosen.offer(listed) {
			break
		}
	}
	if listing.Err == nil {
		o.candidates[destination], o.more[destination] = chosen.candidates[destination], chosen.more[destination]
	}
	return listing.Err
}

func (a *adopter) announceBacklog(id bucket.NodeID, o *owner) {
	for name, backlog := range o.waiting {
		log := a.spool.Log.With("node", id.String(), "destination", name, "events", backlog.Events, "dead_letters", backlog.DeadLetters)
		if _, delivered := a.spool.roster().destinations[name]; delivered {
			log.Info("a node that is gone has left a backlog in the bucket")
		} else {
			log.Warn("the bucket keeps a backlog for a destination that is not in this node's config")
		}
	}
}

func (a *adopter) waiting() map[string]Backlog {
	waiting := map[string]Backlog{}
	for _, o := range a.owners {
		for name, backlog := range o.waiting {
			if backlog != (Backlog{}) {
				waiting[name] = waiting[name].Plus(backlog)
			}
		}
	}
	return waiting
}

// claimFor tops up l with the oldest segments that nobody holds.
func (a *adopter) claimFor(ctx context.Context, destination string, l *Lane) error {
	if !l.adoption.TryLock() {
		return nil
	}
	defer l.adoption.Unlock()
	// Each round takes its candidates or learns their holders, unless notes come and go.
	for range maxClaimRounds {
		free, err := a.oldestFree(ctx, destination)
		if len(free) == 0 {
			return err
		}
		segments, bytes := l.roomForClaims()
		n := 0
		for ; n < min(len(free), segments, maxUploads) && bytes > 0; n++ {
			bytes -= free[n].Size
		}
		if n == 0 || !a.adopting.Load() {
			return nil
		}
		if err := a.asSelf(ctx, func(self bucket.NodeID) error { return a.claim(ctx, l, free[:n], self) }); err != nil {
			return err
		}
	}
	return nil
}

// oldestFree returns a few candidates of each owner, oldest first.
func (a *adopter) oldestFree(ctx context.Context, destination string) (free []*candidate, err error) {
	for id, o := range a.owners {
		found := a.freeOf(o, destination)
		if len(found) == 0 && o.more[destination] {
			err = errors.Join(err, a.refill(ctx, id, o, destination))
			found = a.freeOf(o, destination)
		}
		free = append(free, found...)
	}
	slices.SortFunc(free, func(a, b *candidate) int { return cmp.Compare(a.Seq, b.Seq) })
	return free, err
}

func (a *adopter) freeOf(o *owner, destination string) (free []*candidate) {
	self, _ := a.presence.id()
	for _, c := range o.candidates[destination] {
		if !c.taken && (c.holder == bucket.NodeID{} || c.holder == self || a.group.IsGone(c.holder)) {
			if free = append(free, c); len(free) == maxUploads {
				break
			}
		}
	}
	return free
}

func (a *adopter) claim(ctx context.Context, l *Lane, candidates []*candidate, self bucket.NodeID) (err error) {
	for _, c := range candidates {
		if err := a.group.MarkAdopted(ctx, c.Owner, c.owner.newest); err != nil {
			return err
		}
	}
	notes, errs := make([]bucket.Note, len(candidates)), make([]error, len(candidates))
	var claiming sync.WaitGroup
	for i, c := range candidates {
		claiming.Go(func() { notes[i], errs[i] = a.group.Claim(ctx, c.Listed, self) })
	}
	claiming.Wait()
	for i, c := range candidates {
		switch {
		case errors.Is(errs[i], bucket.ErrNotFound):
			c.take()
		case errs[i] != nil:
			err = errs[i]
		case notes[i].Holder == self:
			c.take()
			l.takeFromBucket(c.Listed, notes[i], true)
		default:
			c.holder = notes[i].Holder
		}
	}
	return err
}

func (l *Lane) roomForClaims() (segments int, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	segments, bytes = maxClaimedSegments, maxClaimedBytes
	for _, s := range l.segments {
		if s.copy.adopted && !s.copy.missing {
			segments, bytes = segments-1, bytes-s.size
		}
	}
	return segments, bytes
}
