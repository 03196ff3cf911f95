package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"spillway/internal/event"
)

const (
	// S3 refuses requests from a clock that is further off than this, so a record
	// that is older by that much more than adopt_after needs no watching.
	maxClockSkew = 15 * time.Minute
	// adoptedMarkLife is how long a silent node has to return and find its mark.
	adoptedMarkLife = 30 * 24 * time.Hour
	forgetAfter     = time.Hour
)

// Group is one node's view of the nodes that share its bucket.
type Group struct {
	store      Store
	adoptAfter time.Duration

	mu       sync.Mutex
	nodes    map[NodeID]*sighting
	pausedAt time.Time // when looks began to fail
	lookedAt time.Time // when the last good look began, or the first failed
}

// sighting is what has been seen of a node. Silence is timed by our own clock
// alone, from when its record last changed before our eyes.
type sighting struct {
	etag          string
	changed, seen time.Time
	stopped       bool
	markedUpTo    int64
}

// NewGroup returns a view that has seen nothing yet.
func NewGroup(store Store, adoptAfter time.Duration) *Group {
	return &Group{store: store, adoptAfter: adoptAfter, nodes: map[NodeID]*sighting{}}
}

func (g *Group) put(ctx context.Context, key string, content []byte, condition Condition) error {
	return g.store.Put(ctx, key, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), condition)
}

// putFresh writes a key with new content, since an ETag follows the content.
func (g *Group) putFresh(ctx context.Context, key string) error {
	return g.put(ctx, key, []byte(time.Now().UTC().Format(time.RFC3339)+" "+event.NewID().String()+"\n"), Condition{})
}

// Beat tells the group that self is alive.
func (g *Group) Beat(ctx context.Context, self NodeID) error { return g.putFresh(ctx, recordKey(self)) }

// Resume is Beat for an id from an earlier run, which may have said that it stopped.
func (g *Group) Resume(ctx context.Context, self NodeID) error {
	if err := g.Beat(ctx, self); err != nil {
		return err
	}
	return g.store.Delete(ctx, recordKey(self)+stoppedSuffix)
}

// Stop lets others adopt what self leaves, at once.
func (g *Group) Stop(ctx context.Context, self NodeID) error {
	return g.putFresh(ctx, recordKey(self)+stoppedSuffix)
}

// Leave removes the traces of self, which has nothing in the bucket.
func (g *Group) Leave(ctx context.Context, self NodeID) error {
	key := recordKey(self)
	if err := g.store.Delete(ctx, key, key+stoppedSuffix, key+adoptedSuffix); err != nil {
		return err
	}
	// A claim whose reply was lost may still stand under that id.
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sighting(self).stopped = true
	return nil
}

// AdoptedUpTo returns the newest Seq of self's that another node may have taken, or -1.
func (g *Group) AdoptedUpTo(ctx context.Context, self NodeID) (int64, error) {
	content, _, err := g.store.Get(ctx, recordKey(self)+adoptedSuffix)
	if errors.Is(err, ErrNotFound) {
		return -1, nil
	}
	seq, parseErr := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64)
	if parseErr != nil {
		seq = -1
	}
	return seq, err
}

// Look returns the nodes that have a record or any data in the bucket.
func (g *Group) Look(ctx context.Context) ([]NodeID, error) {
	began := time.Now()
	// Data is listed first: a node writes its record before its data.
	owners, err := g.store.Folders(ctx, dataPrefix)
	var records []Object
	if err == nil {
		err = g.store.List(ctx, nodesPrefix, "", func(record Object) bool {
			records = append(records, record)
			return true
		})
	}
	if err != nil {
		g.pauseSilence(began)
		return nil, err
	}
	present, expired := g.update(began, owners, records)
	if len(expired) > 0 {
		err = g.store.Delete(ctx, expired...)
	}
	return present, err
}

// pauseSilence stops the timers: if we cannot reach the bucket, perhaps nobody can.
func (g *Group) pauseSilence(at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pausedAt, g.lookedAt = cmp.Or(g.pausedAt, at), cmp.Or(g.lookedAt, at)
}

func (g *Group) update(began time.Time, owners []string, records []Object) (present []NodeID, expired []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, node := range g.nodes {
		if !g.pausedAt.IsZero() {
			node.changed = node.changed.Add(began.Sub(g.pausedAt))
		}
		if g.pausedAt.IsZero() && time.Since(node.seen) > forgetAfter {
			delete(g.nodes, id)
		}
	}
	g.pausedAt = time.Time{}
	found := map[NodeID]bool{}
	for _, name := range owners {
		if id, err := event.ParseID(name); err == nil {
			found[id] = true
			g.sighting(id)
		}
	}
	for _, record := range records {
		parts := nodeKey.FindStringSubmatch(record.Key)
		if parts == nil {
			continue
		}
		id, _ := event.ParseID(parts[1]) // the pattern admits only what parses
		node := g.sighting(id)
		switch age := time.Since(record.Modified); parts[2] {
		case adoptedSuffix:
			if age > adoptedMarkLife && !found[id] {
				expired = append(expired, record.Key)
			}
		case stoppedSuffix:
			found[id], node.stopped = true, true
		default:
			// This key sorts before the other two.
			if found[id] = true; node.etag != record.ETag {
				node.etag, node.changed = record.ETag, time.Now()
			}
			if node.stopped = false; g.lookedAt.IsZero() && age > g.adoptAfter+maxClockSkew {
				node.changed = began.Add(-g.adoptAfter)
			}
		}
	}
	g.lookedAt = began
	return slices.Collect(maps.Keys(found)), expired
}

func (g *Group) sighting(id NodeID) *sighting {
	node := g.nodes[id]
	if node == nil {
		node = &sighting{changed: time.Now()}
		g.nodes[id] = node
	}
	node.seen = time.Now()
	return node
}

// isSilent goes by the last look and not by the present, so that a pause of our
// own does not make everyone else silent.
func (g *Group) isSilent(node *sighting) bool { return g.lookedAt.Sub(node.changed) >= g.adoptAfter }

// IsGone reports whether a node has stopped, or been silent for adopt_after. One
// that was never seen is silent from the first time that this is asked.
func (g *Group) IsGone(id NodeID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	node := g.sighting(id)
	return node.stopped || g.isSilent(node)
}

// Peer is what an operator sees of another node.
type Peer struct {
	ID string `json:"id"`
	// State is alive, stopped or silent. What the last two have left is being adopted.
	State string `json:"state"`
	// Heard is when this node last saw its record change, or first saw it.
	Heard time.Time `json:"heard"`
}

// Peers describes nodes that Look has returned, in the order of their ids.
func (g *Group) Peers(ids []NodeID) []Peer {
	g.mu.Lock()
	defer g.mu.Unlock()
	peers := make([]Peer, len(ids))
	for i, id := range ids {
		node := g.sighting(id)
		peers[i] = Peer{id.String(), "alive", node.changed.UTC()}
		if node.stopped {
			peers[i].State = "stopped"
		} else if g.isSilent(node) {
			peers[i].State = "silent"
		}
	}
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
	return peers
}

// Bury removes the record of a node that is gone and has no data left.
func (g *Group) Bury(ctx context.Context, id NodeID) error {
	return g.store.Delete(ctx, recordKey(id), recordKey(id)+stoppedSuffix)
}

// MarkAdopted must precede claims. It tells a silent owner, should it return, why
// its keys up to that Seq may be missing.
func (g *Group) MarkAdopted(ctx context.Context, owner NodeID, newest int64) error {
	g.mu.Lock()
	node := g.sighting(owner)
	needed := !node.stopped && node.markedUpTo < newest
	g.mu.Unlock()
	if !needed {
		return nil
	}
	// The mark never goes back: whoever made it may have deleted newer keys than are left.
	marked, err := g.AdoptedUpTo(ctx, owner)
	if err == nil && marked < newest {
		err = g.put(ctx, recordKey(owner)+adoptedSuffix, fmt.Appendln(nil, newest), Condition{})
	}
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	node.markedUpTo = newest
	return nil
}
