package spool

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"spillway/internal/frame"
	"spillway/internal/latency"
	"spillway/internal/wait"
)

const (
	logInterval = 30 * time.Second
	// fullFor bridges the moments in which a full lane that drains slowly lets a writer in.
	fullFor = 3 * time.Second
)

type laneKind string

const (
	queueLane laneKind = "queue"
	deadLane  laneKind = "dead"
)

// rules are a lane's settings. A reload replaces them whole.
type rules struct {
	maxSize   int64
	whenFull  Policy
	mode      Mode
	codec     frame.Codec
	order     Order
	drainRate int
	// orphaned lets in the writers that began before the destination left the
	// config. Nothing would ever make room for them.
	orphaned bool
}

func (l *Lane) rules() *rules { return l.currentRules.Load() }

// Lane is one backlog. Any number of goroutines may write to it and finish its
// events; one may read it, and one more its tail.
type Lane struct {
	currentRules atomic.Pointer[rules]
	spool        *Spool
	destination  string
	kind         laneKind
	dir          string
	log          *slog.Logger
	earlier      progress // the last run's checkpoint

	wakeWriter, wakeJanitor, wakeReader, wakeTail wait.Signal
	stop                                          context.CancelFunc
	running                                       sync.WaitGroup
	logFull, logFault, logDamage, logBucketFull   rate.Sometimes

	checkpointing sync.Mutex // held while the checkpoint is replaced

	// Sweeps share adoption, and the adopter needs it alone: a key that passed from
	// the bucket to the lane during a sweep would be met twice, or not at all.
	adoption sync.RWMutex

	mu       sync.Mutex
	segments []*segment // oldest first; at most one is unsealed
	shelves  []*shelf   // oldest first
	marks    []mark     // of a paced lane, oldest first
	doomed   []*segment // out of the lane, still on disk
	spent    []*segment // out of the lane, perhaps still in the bucket
	unread   []*segment // not in the lane yet, since the disk would not return them
	uncopied []*segment // all that the bucket lacks, and some that no longer matter
	unsafe   []*Commit  // in bucket mode, those that are only on this disk
	pending  *Commit    // what the writer takes next
	closed   bool
	loan     int // counts rewinds, each of which voids what was lent before
	shortcut Shortcut
	reserved int64
	// evictedLent counts events that drop_oldest took from the disk while the
	// reader had them. They stay queued until their fate is reported.
	evictedLent int64
	needsRoom   bool  // a writer was refused since the last tidying
	progressed  bool  // the checkpoint is out of date
	fault       error // of the last write
	stats       Stats
	fullAt      time.Time // when max_size last turned a writer away or dropped events
	lackedBytes int64     // what that writer wanted, if none has got in since

	// What the writers and the bucket tier tell each other.
	refusedAt    time.Time
	refusedBytes int64
	roomFreed    chan struct{} // closed when there is more room, if anyone waits
	sealWanted   *segment
	bucketFull   bool
	exposedSince time.Time // when the oldest event that is only on this disk arrived
}

// Stats is a lane's ledger for this run, in events, and its state:
//
//	Accepted + TakenOver = Delivered + Queued + DeadLettered + HandedOver + Dropped + Damaged
type Stats struct {
	Accepted     int64
	TakenOver    int64
	Delivered    int64
	Queued       int64
	DeadLettered int64
	HandedOver   int64 // to a cluster, or to other nodes through the bucket
	Dropped      int64 // by policy, or for a sender that cannot wait
	Damaged      int64 // found unreadable on disk

	Moved            int64 // part of HandedOver: to a queue, by an operator
	Cleared, Expired int64 // parts of Dropped: by an operator, and by dead_letters.max_age

	DamagedFrames int64 // stretches that were set aside; each held at least one
	DiskBytes     int64
	MaxBytes      int64
	BucketBytes   int64
	// Parts of Queued: events that only this disk has, and that nothing seems to have.
	OnlyLocal, Missing int64
	OnlyLocalBytes     int64
	// Unread is the number of files whose events could not even be counted.
	Unread int
	Syncs  latency.Histogram
	// WrittenBytes is all that this run has put on disk.
	WrittenBytes int64
	// Oldest is when the oldest queued event entered the lane.
	Oldest time.Time
	// Full means that writers are being turned away, or events dropped, at max_size.
	Full bool
}

// Outcome is what became of events that were read.
type Outcome int

// The outcomes.
const (
	Delivered Outcome = iota
	DeadLettered
	Dropped
	HandedOver
	damaged
)

func (s *Spool) newLane(destination string, kind laneKind) *Lane {
	return &Lane{
		spool: s, destination: destination, kind: kind,
		dir:        filepath.Join(s.lanesDir(), destination, string(kind)),
		log:        s.Log.With("destination", destination, "lane", string(kind)),
		wakeWriter: wait.NewSignal(), wakeJanitor: wait.NewSignal(), wakeReader: wait.NewSignal(), wakeTail: wait.NewSignal(),
		logFull: rate.Sometimes{Interval: logInterval}, logFault: rate.Sometimes{Interval: logInterval},
		logBucketFull: rate.Sometimes{Interval: logInterval},
		logDamage:     rate.Sometimes{First: 10, Interval: logInterval},
	}
}

func (l *Lane) start() {
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	w := &writer{Lane: l}
	if n := len(l.segments); n > 0 {
		w.lastSeq = l.segments[n-1].seq
	}
	if n := len(l.shelves); n > 0 {
		w.lastSeq = max(w.lastSeq, l.shelves[n-1].last)
	}
	l.running.Go(func() { w.run(ctx) })
	l.running.Go(func() { l.runJanitor(ctx) })
}

func (l *Lane) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.stop()
	l.running.Wait()
	l.removeDoomed()
	return l.checkpoint()
}

// Codec is how the lane compresses frames.
func (l *Lane) Codec() frame.Codec { return l.rules().codec }

// WhenFull is what the lane does at its MaxSize.
func (l *Lane) WhenFull() Policy { return l.rules().whenFull }

// MaxSize is the lane's limit in bytes on disk.
func (l *Lane) MaxSize() int64 { return l.rules().maxSize }

// Stats returns the ledger at one instant. Queued is counted from the segments
// and not derived from the rest, so an unbalanced ledger would show.
func (l *Lane) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.stats
	stats.MaxBytes, stats.Unread = l.rules().maxSize, len(l.unread)
	stats.Queued, stats.Oldest = l.evictedLent, l.oldest()
	// Until a writer gets in again, the lane is full for as long as the last one would not fit.
	stats.Full = time.Since(l.fullAt) < fullFor || l.lackedBytes > 0 && stats.DiskBytes+l.lackedBytes > l.rules().maxSize
	for _, s := range l.segments {
		stats.Queued += s.unfinished()
		switch {
		case s.isOnlyLocal():
			stats.OnlyLocal += s.unfinished()
			stats.OnlyLocalBytes += s.size
		case s.copy.missing:
			stats.Missing += s.unfinished()
		case s.copy.confirmed:
			stats.BucketBytes += s.size
		}
	}
	for _, sh := range l.shelves {
		if stats.Queued += sh.events; sh.missing {
			stats.Missing += sh.events
		} else {
			stats.BucketBytes += sh.bytes
		}
	}
	return stats
}

func (l *Lane) finish(s *segment, events span, outcome Outcome) {
	n := s.finished.add(events)
	switch outcome {
	case Delivered:
		l.stats.Delivered += n
	case DeadLettered:
		l.stats.DeadLettered += n
	case Dropped:
		l.stats.Dropped += n
	case HandedOver:
		l.stats.HandedOver += n
	case damaged:
		l.stats.Damaged += n
	}
	if s.gone {
		l.evictedLent -= n
		return
	}
	l.progressed = true
	l.retireIfFinished(s)
	if len(l.unsafe) > 0 && l.unsafe[0].isSafe() {
		l.releaseSafeCommits()
	}
}

// finishUntaken finishes those of the events that the reader does not have.
func (l *Lane) finishUntaken(s *segment, events span, outcome Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for gap, ok := s.taken.firstGap(events); ok && !s.gone; gap, ok = s.taken.firstGap(events) {
		s.taken.add(gap)
		l.finish(s, gap, outcome)
	}
}

// evict drops a sealed segment, by the drop_oldest policy.
func (l *Lane) evict(s *segment) {
	l.stats.Dropped += s.events - s.taken.count
	l.evictedLent += s.taken.count - s.finished.count
	l.retire(s)
	l.fullAt = time.Now()
	l.releaseSafeCommits()
	l.logFull.Do(func() { l.log.Warn("out of room", "cause", l.sizeError(ErrFull), "when_full", l.rules().whenFull) })
}

// insert puts s in its place by age.
func (l *Lane) insert(s *segment) {
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].seq > s.seq })
	l.segments = slices.Insert(l.segments, i, s)
	if s.local && l.spool.tier != nil {
		l.uncopied = append(l.uncopied, s)
	}
}

func (l *Lane) retireIfFinished(s *segment) {
	if s.sealed && s.unfinished() == 0 {
		l.retire(s)
	}
}

// retire takes s out of the lane. Its bytes count until the file is removed.
func (l *Lane) retire(s *segment) {
	s.gone = true
	l.segments = slices.DeleteFunc(l.segments, func(other *segment) bool { return other == s })
	l.doomed = append(l.doomed, s)
	l.wakeJanitor.Send()
	if s.copy.adopted {
		l.spool.tier.wakeAdopter.Send()
	}
}
