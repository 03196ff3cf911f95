package spool

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"spillway/internal/dial"
	"spillway/internal/event"
	"spillway/internal/wait"
	"spillway/spool/bucket"
)

// BucketOptions describe the second tier of every lane.
type BucketOptions struct {
	Store       bucket.Store
	MaxSize     int64 // of this node's copies; 0 is no limit
	UploadAfter time.Duration
	AdoptAfter  time.Duration
	// CountLiveNodes also lists what nodes hold that are not gone yet.
	CountLiveNodes bool
}

// failingAfter is how long writes must fail before the bucket counts as away.
// Until then a full lane waits for it.
const failingAfter = 5 * time.Second

// tier keeps the bucket in step with the lanes. Its invariants:
//   - A local file is freed only after its upload was confirmed.
//   - A key is deleted only when its events are finished, and the dead letters
//     that they became are in the bucket too.
//   - A key that is missing finishes nothing, unless an adopter has been there.
type tier struct {
	BucketOptions
	spool *Spool
	group *bucket.Group

	wakeUploader, wakeKeeper, wakeAdopter wait.Signal
	stop                                  context.CancelFunc
	running                               sync.WaitGroup
	logWrite, logRead, logMissing         rate.Sometimes

	hurried, flushing, adopting atomic.Bool
	uploads, uploadedBytes      atomic.Int64

	relist        atomic.Bool // an operator has changed what other nodes left
	reconcileSoon atomic.Bool
	presence      presence
	// keeping is held while keys of ours are listed, noted or deleted.
	keeping sync.Mutex

	mu           sync.Mutex
	writeFault   error
	readFault    error
	failingSince time.Time
	others       Others
	// strays are keys of ours whose lane is not on this disk. Writing it takes keeping too.
	strays map[string]Backlog
}

// BucketStatus is the state of the bucket tier.
type BucketStatus struct {
	Error         string `json:"error,omitempty"`
	Uploads       int64  `json:"uploads"`
	UploadedBytes int64  `json:"uploaded_bytes"`
	MaxBytes      int64  `json:"max_bytes,omitempty"`
	// Node is this node's id, while it has anything in the bucket.
	Node string `json:"node,omitempty"`
	Others
}

// Others is what other nodes have in the bucket and this one has not taken.
type Others struct {
	// ListedAt is when the last complete look at the bucket began.
	ListedAt time.Time `json:"listed_at,omitzero"`
	// Waiting is by destination.
	Waiting map[string]Backlog `json:"waiting"`
	// Nodes are the other nodes of the group that have anything in the bucket.
	Nodes []bucket.Peer `json:"nodes"`
}

// Backlog is events that are kept for a destination.
type Backlog struct {
	Events      int64 `json:"events"`
	DeadLetters int64 `json:"dead_letters"`
	Bytes       int64 `json:"bytes"`
}

// Plus returns the sum of two backlogs.
func (b Backlog) Plus(other Backlog) Backlog {
	return Backlog{b.Events + other.Events, b.DeadLetters + other.DeadLetters, b.Bytes + other.Bytes}
}

// addBacklog adds a segment to its destination's backlog, that many times.
func addBacklog(backlogs map[string]Backlog, s bucket.Listed, times int64) {
	change := Backlog{Events: times * s.Events, Bytes: times * s.Size}
	if s.Lane == string(deadLane) {
		change.Events, change.DeadLetters = 0, change.Events
	}
	backlogs[s.Destination] = backlogs[s.Destination].Plus(change)
}

func newTier(s *Spool, options BucketOptions) *tier {
	t := &tier{
		BucketOptions: options, spool: s, group: bucket.NewGroup(options.Store, options.AdoptAfter),
		wakeUploader: wait.NewSignal(), wakeKeeper: wait.NewSignal(), wakeAdopter: wait.NewSignal(),
	}
	t.logWrite.Interval, t.logRead.Interval, t.logMissing.Interval = logInterval, logInterval, logInterval
	t.loadIdentity()
	return t
}

func (t *tier) start() {
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.running.Go(func() { (&uploader{tier: t}).run(ctx) })
	t.running.Go(func() { t.runKeeper(ctx) })
	t.running.Go(func() { t.runHeartbeat(ctx) })
	t.running.Go(func() { (&adopter{tier: t, owners: map[bucket.NodeID]*owner{}}).run(ctx) })
}

func (t *tier) close() {
	t.stop()
	t.running.Wait()
}

// pollInterval is how often the tier looks at the bucket, and tells of itself.
func (t *tier) pollInterval() time.Duration { return min(t.AdoptAfter/5, 2*time.Second) }

// wrote records the outcome of a write to the bucket, unless ctx cut it short.
func (t *tier) wrote(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writeFault == nil {
		t.failingSince = time.Now()
	}
	if t.writeFault = err; err != nil {
		t.logWrite.Do(func() {
			t.spool.Log.Error("cannot write to the bucket; the backlog stays on this disk meanwhile", "error", err)
		})
	}
}

// read is wrote for reads.
func (t *tier) read(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readFault = err; err != nil {
		t.logRead.Do(func() { t.spool.Log.Error("cannot read the bucket", "error", err) })
	}
}

func (t *tier) isAway() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.writeFault != nil && time.Since(t.failingSince) >= failingAfter
}

// Bucket returns the state of the bucket tier, or nil if there is none.
func (s *Spool) Bucket() *BucketStatus {
	t := s.tier
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	status := &BucketStatus{Uploads: t.uploads.Load(), UploadedBytes: t.uploadedBytes.Load(), MaxBytes: t.MaxSize, Others: t.others}
	if self, present := t.presence.id(); present {
		status.Node = self.String()
	}
	status.Waiting = map[string]Backlog{}
	for _, backlogs := range []map[string]Backlog{t.others.Waiting, t.strays} {
		for name, backlog := range backlogs {
			status.Waiting[name] = status.Waiting[name].Plus(backlog)
		}
	}
	if t.presence.unlisted.Load() {
		status.ListedAt = time.Time{}
	}
	if fault := cmp.Or(t.writeFault, t.readFault); fault != nil {
		status.Error = dial.Explain(fault)
	}
	return status
}

// SetAdopting says whether to take over what other nodes have left. It starts off.
func (s *Spool) SetAdopting(on bool) {
	if t := s.tier; t != nil {
		t.adopting.Store(on)
		t.wakeAdopter.Send()
	}
}

// SetHurried has backlog copied within a second, for a machine that may soon be taken away.
func (s *Spool) SetHurried(on bool) {
	if t := s.tier; t != nil {
		t.hurried.Store(on)
		t.wakeUploader.Send()
	}
}

// bucketCopy is what is known of a segment in the bucket. The lane's mutex guards it.
type bucketCopy struct {
	// owner is zero if the segment has no key. It is set before an upload, since
	// one that fails may have taken effect.
	owner     bucket.NodeID
	confirmed bool
	adopted   bool

	uploading bool
	urgent    bool
	retryAt   time.Time
	noted     int64 // finished events that its note shows
	abandoned bool  // finished here, but not by us
	missing   bool  // the only copy is not where it should be
	alarming  bool  // and no adopter has been there
}

func (s *segment) hasKey() bool { return s.copy.owner != bucket.NodeID{} }

// inBucket names s's key. The lane's mutex must be held.
func (l *Lane) inBucket(s *segment) bucket.Segment {
	return bucket.Segment{Owner: s.copy.owner, Destination: l.destination, Lane: string(l.kind), Seq: s.seq, ID: s.id, Events: s.events}
}

// confirmedKey returns s's key, and whether the bucket is known to have taken it.
func (l *Lane) confirmedKey(s *segment) (bucket.Segment, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inBucket(s), s.copy.confirmed && s.hasKey()
}

// keyIndex finds segments by their keys, with less memory than whole keys would take.
type keyIndex map[event.ID]*segment

// keysOf returns the segments that may have a key under owner, finished ones included.
func (t *tier) keysOf(owner bucket.NodeID) keyIndex {
	index := keyIndex{}
	for _, l := range t.spool.roster().lanes {
		l.mu.Lock()
		for _, segments := range [][]*segment{l.segments, l.doomed, l.spent} {
			for _, s := range segments {
				if s.copy.owner == owner {
					index[s.id] = s
				}
			}
		}
		l.mu.Unlock()
	}
	return index
}

// find returns nil if no lane has that key. A segment with a key is sealed, so its count is fixed.
func (index keyIndex) find(key bucket.Segment) *segment {
	if s := index[key.ID]; s != nil && s.events == key.Events {
		return s
	}
	return nil
}

// withKey is keysOf and find, for one key.
func (l *Lane) withKey(key bucket.Segment) *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, segments := range [][]*segment{l.segments, l.doomed, l.spent} {
		if i := slices.IndexFunc(segments, func(s *segment) bool { return s.id == key.ID && l.inBucket(s) == key }); i >= 0 {
			return segments[i]
		}
	}
	return nil
}

func segmentOf(listed bucket.Listed) *segment {
	return &segment{seq: listed.Seq, id: listed.ID, size: listed.Size, events: listed.Events, sealed: true}
}

func finishedIn(note bucket.Note, s *segment) []span {
	finished, _ := parseCheckpoint(note.Progress) // a note that is absent or damaged spares nothing
	return finished[s.id]
}

// takeFromBucket adds a segment that is only in the bucket, in its place by age.
func (l *Lane) takeFromBucket(listed bucket.Listed, note bucket.Note, adopted bool) {
	s := segmentOf(listed)
	s.copy = bucketCopy{owner: listed.Owner, confirmed: true, adopted: adopted}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.takeOver(s, finishedIn(note, s))
	s.copy.noted = s.finished.count
	l.wakeReader.Send()
}
