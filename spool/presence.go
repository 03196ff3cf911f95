package spool

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"spillway/internal/event"
	"spillway/internal/wait"
	"spillway/spool/bucket"
)

// presence is this node's record in the bucket. It exists only while the node
// has keys or claims there, so a node with no backlog writes nothing.
type presence struct {
	self atomic.Pointer[bucket.NodeID] // nil while there is no record
	// unlisted is set for an id from an earlier run, until its keys are listed.
	unlisted atomic.Bool
	// uses is read-locked by whoever is about to make a key or a claim under self.
	uses sync.RWMutex

	mu        sync.Mutex // held while the record is first written
	announced bool
	resumed   bool
}

func (p *presence) id() (id bucket.NodeID, ok bool) {
	if self := p.self.Load(); self != nil {
		return *self, true
	}
	return id, false
}

// The id is kept on disk, so that a restart carries on where a crash left off.
// If it is lost, the old keys are adopted like any silent node's.
func (t *tier) identityPath() string { return filepath.Join(t.spool.Dir, "node") }

func (t *tier) loadIdentity() {
	f, err := t.spool.FS.Open(t.identityPath())
	if err != nil {
		return
	}
	defer f.Close()
	text, _ := io.ReadAll(io.NewSectionReader(f, 0, 2*int64(len(bucket.NodeID{}))))
	if id, err := event.ParseID(string(text)); err == nil {
		t.presence.self.Store(&id)
		t.presence.unlisted.Store(true)
		t.presence.resumed = true
	}
}

func (t *tier) dropIdentity() {
	if t.spool.FS.Remove(t.identityPath()) == nil {
		_ = t.spool.FS.SyncDir(t.spool.Dir)
	}
	p := &t.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	p.self.Store(nil)
	p.announced, p.resumed = false, false
}

// asSelf calls use once the group knows of this node, which it then will until
// the lanes hold no key.
func (t *tier) asSelf(ctx context.Context, use func(self bucket.NodeID) error) error {
	t.presence.uses.RLock()
	defer t.presence.uses.RUnlock()
	self, err := t.announce(ctx)
	if err != nil {
		return err
	}
	return use(self)
}

func (t *tier) announce(ctx context.Context) (self bucket.NodeID, err error) {
	p := &t.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	self, exists := p.id()
	if !exists {
		self = event.NewID()
		p.self.Store(&self)
		// A full disk must not stop the uploads that free it.
		if t.spool.writeFile(t.identityPath(), strings.NewReader(self.String()+"\n")) == nil {
			_ = t.spool.FS.SyncDir(t.spool.Dir)
		}
	}
	switch {
	case p.announced:
	case p.resumed:
		err = t.group.Resume(ctx, self)
	default:
		err = t.group.Beat(ctx, self)
	}
	p.announced = err == nil
	return self, err
}

func (t *tier) runHeartbeat(ctx context.Context) {
	const maxInterval = 10 * time.Second
	for first := true; first || wait.For(ctx, min(t.AdoptAfter/5, maxInterval)); first = false {
		t.presence.uses.RLock()
		if _, present := t.presence.id(); present {
			self, err := t.announce(ctx)
			if err == nil {
				err = t.group.Beat(ctx, self)
			}
			// That a small write works says little of uploads, but it ends an alarm.
			if err != nil || t.spool.OnlyLocal().Bytes == 0 {
				t.wrote(ctx, err)
			}
		}
		t.presence.uses.RUnlock()
	}
}

// leaveIfIdle removes the record of a node that has nothing in the bucket.
func (t *tier) leaveIfIdle(ctx context.Context) error {
	if t.holdsKeys() || !t.presence.uses.TryLock() {
		return nil
	}
	defer t.presence.uses.Unlock()
	// An upload that was given up may have landed since.
	if err := t.reconcile(ctx); err != nil || t.holdsKeys() {
		return err
	}
	self, _ := t.presence.id()
	if err := t.group.Leave(ctx, self); err != nil {
		return err
	}
	t.dropIdentity()
	t.wrote(ctx, nil)
	return nil
}

func (t *tier) holdsKeys() bool {
	return len(t.strays) > 0 || slices.ContainsFunc(t.spool.roster().lanes, func(l *Lane) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.spent) > 0 || l.hasShelvedKeys() || slices.ContainsFunc(l.segments, (*segment).hasKey) || slices.ContainsFunc(l.doomed, (*segment).hasKey)
	})
}
